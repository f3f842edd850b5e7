PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: install demo test lint benchmarks

install: $(VENV)/installed

demo: install
	$(BIN)/odlib demo

test: $(VENV)/installed-test
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy odlib
	$(BIN)/lint-imports --no-logo

# Installs the peers that the scripts in benchmarks/ compare with.
benchmarks: $(VENV)/installed-benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e ".[$*]"
	touch $@ $(VENV)/installed
