PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: setup demo test test-slow test-oldest fuzz bench bench-quick lint

setup: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev,landmarks,ray]"
	touch $@

demo: setup
	$(BIN)/shoal demo

test: setup
	$(BIN)/pytest -m "not slow"

test-slow: setup
	$(BIN)/pytest -m slow

# The quick tests, with every dependency at its lower bound.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | grep -v hatchling | sed 's/>=/==/' > .venv-oldest/bounds.txt
	.venv-oldest/bin/python -m pip install --quiet --constraint .venv-oldest/bounds.txt --editable ".[landmarks,ray]" \
		hypothesis openpyxl pytest
	.venv-oldest/bin/pytest -m "not slow"

fuzz: setup
	SHOAL_FUZZ_SECONDS=180 $(BIN)/pytest tests/test_fuzz.py -o faulthandler_timeout=300

bench: setup
	$(BIN)/python benchmarks/features.py
	$(BIN)/python benchmarks/networks.py

bench-quick: setup
	$(BIN)/python benchmarks/features.py quick

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
