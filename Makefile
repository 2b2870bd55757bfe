PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# One more than the cores, since many tests wait for other processes.
JOBS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)
AGENT_PROGRAMS ?= @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4

.PHONY: demo test lint bench soak landing night generate snapshots install

demo: $(VENV)/.installed
	$(BIN)/taskctl demo

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n $(JOBS) --dist worksteal $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

soak: $(VENV)/.installed-dev
	$(BIN)/python -m tests.soak $(ARGS)

night: $(VENV)/.installed-dev .night/.installed
	WHOLE_NIGHT=1 $(BIN)/python -m pytest -v tests/night $(ARGS)

landing: $(VENV)/.installed-dev
	$(BIN)/python -m tests.landing_proof $(ARGS)

generate: $(VENV)/.installed-dev
	$(BIN)/python -m scripts.generate

snapshots: $(VENV)/.installed-dev
	UPDATE_SNAPSHOTS=1 $(BIN)/python -m pytest -q tests/tui/test_snapshots.py
	PYTHONPATH=. $(BIN)/python docs/images/board.py

install: $(VENV)/.installed

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(PIP) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	touch $@ $(VENV)/.installed

# The real agent programs, for tests/night.
.night/.installed: Makefile
	npm install --prefix .night --no-package-lock --no-audit --no-fund --loglevel error $(AGENT_PROGRAMS)
	touch $@
