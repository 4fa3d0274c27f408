PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin

.PHONY: build test lint dev

build: .venv/.installed
	"$(BIN)/dagster" asset materialize --select blocks512

dev: .venv/.installed
	PATH="$(BIN):$$PATH" dagster dev

test: .venv/.installed-dev
	"$(BIN)/pytest" -n 3 --dist worksteal

lint: .venv/.installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml setup.py | .venv/bin/pip
	"$(BIN)/pip" install --quiet -e .
	touch $@

.venv/.installed-dev: pyproject.toml setup.py | .venv/bin/pip
	"$(BIN)/pip" install --quiet -e '.[dev]'
	touch .venv/.installed $@
