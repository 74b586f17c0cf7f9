# This file keeps to what GNU Make 3.81 knows, which is the make of macOS.
ifeq ($(OS),Windows_NT)
$(error Twiceshy does not run on Windows itself. Use WSL or Docker)
endif

# The first of these that fits makes .venv. To choose one: make run PYTHON=python3.12
PYTHON ?= python3 python3.14 python3.13 python3.12 python3.11 \
	$(wildcard $(HOME)/.pyenv/versions/3.*/bin/python3 /opt/homebrew/bin/python3.1[1-4])
FITS := import sys, ensurepip; sys.exit(not (3, 11) <= sys.version_info < (3, 15))
BIN := .venv/bin
INSTALLED := .venv/.installed
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: run test lint docs pictures catalogues constraints

run: $(INSTALLED)
	@$(BIN)/twiceshy $(ARGS)

# The tests start many processes, and each would compile the source again if it could not be cached.
test: $(INSTALLED)-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 5 --dist loadfile $(ARGS)

lint: $(INSTALLED)-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python scripts/reference.py

pictures: $(INSTALLED)-dev
	$(BIN)/python -m scripts.pictures $(ARGS)

catalogues: $(INSTALLED)
	$(BIN)/python scripts/catalogues.py

# It needs no installed project, so it works also when the old versions no longer fit pyproject.toml.
constraints: | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	$(BIN)/python scripts/constraints.py $(ARGS)

# Setting up writes to stderr only, so that `make run` can be piped.
$(BIN)/pip:
	@for python in $(PYTHON); do \
		if "$$python" -c '$(FITS)' 2>/dev/null; then exec "$$python" -m venv .venv >&2; fi; \
	done; \
	echo "Twiceshy needs Python 3.11 to 3.14, with venv (on Debian, python3-venv), and none was found." \
		"Install one, or name it: make $(or $(MAKECMDGOALS),run) PYTHON=/path/to/python3.13" >&2; \
	exit 1

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv. The first time takes a few minutes." >&2
	@$(INSTALL) '.[local]' >&2
	@touch $@

$(INSTALLED)-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv, with the test tools. The first time takes a few minutes." >&2
	@$(INSTALL) '.[dev]' >&2
	@touch $@ $(INSTALLED)
