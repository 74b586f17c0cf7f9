PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run test lint docs

run: $(INSTALLED)
	@$(BIN)/twiceshy $(ARGS)

test: $(INSTALLED)-dev
	$(BIN)/pytest -n 3 --dist loadfile $(ARGS)

lint: $(INSTALLED)-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python scripts/reference.py

# Setting up writes to stderr only, so that `make run` can be piped.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "Twiceshy needs Python 3.11 or newer, and $(PYTHON) is older or missing." >&2; \
		echo "Install one and name it: make $(or $(MAKECMDGOALS),run) PYTHON=python3.12" >&2; exit 1; }
	@$(PYTHON) -m venv .venv >&2

$(INSTALLED): pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv. The first time takes a few minutes." >&2
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable . >&2
	@touch $@

$(INSTALLED)-dev: pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv, with the test tools. The first time takes a few minutes." >&2
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]' >&2
	@touch $@ $(INSTALLED)
