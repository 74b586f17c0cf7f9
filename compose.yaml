# docker compose up -d                     one process that listens and works
# docker compose up -d --scale worker=3    and three workers beside it
x-twiceshy: &twiceshy
  build: .
  env_file: .env
  environment:
    REDIS_URL: redis://redis:6379/0
  depends_on:
    redis:
      condition: service_healthy
  init: true
  restart: unless-stopped
  stop_grace_period: 30s

services:
  bot:
    <<: *twiceshy

  worker:
    <<: *twiceshy
    command: twiceshy worker
    scale: 0

  redis:
    image: redis:7-alpine
    command: redis-server --appendonly yes --appendfsync everysec --maxmemory-policy noeviction
    volumes:
      - redis:/data
    healthcheck:
      test: redis-cli ping | grep PONG
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  redis:
