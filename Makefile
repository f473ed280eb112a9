PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/installed
	$(BIN)/mottrack compare demo

test: $(VENV)/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# mypy cannot follow the mapping of plugins/ to mottrack_plugins, so it gets a link.
	mkdir -p $(VENV)/mypy && ln -sfn "$(CURDIR)/plugins" $(VENV)/mypy/mottrack_plugins
	MYPYPATH=$(VENV)/mypy $(BIN)/mypy -p mottrack -p mottrack_plugins

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	@# Compiling every module of every library takes longer than installing them, and few are ever imported.
	$(BIN)/pip install --no-compile -e .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".[dev]"
	touch $@ $(VENV)/installed
