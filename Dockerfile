FROM python:3.11-slim
ENV PYTHONUNBUFFERED=1 BOT_DATA_DIR=/data

COPY pyproject.toml README.md LICENSE /src/
COPY bots /src/bots
COPY memory /src/memory
RUN pip install --no-cache-dir /src \
    && useradd --create-home --uid 1000 twiceshy \
    && install -d -o twiceshy -g twiceshy -m 700 /data

USER 1000
ENV HOME=/home/twiceshy
WORKDIR /home/twiceshy
# Fetches the embedder now, so that a container needs no download.
RUN python -c "from memory.index import Index; Index().embed(['ready'])"

VOLUME /data
CMD ["twiceshy"]
