PYTHON ?= python$(shell cat .python-version)
VENV := .venv
BIN := $(VENV)/bin
LOWEST := build/lowest

.PHONY: install demo test test-lowest lint benchmarks

install: $(VENV)/installed

demo: install
	$(BIN)/odlib demo

test: $(VENV)/installed-test
	$(BIN)/pytest -q -n 2 --dist loadfile

# Runs the tests with each dependency at the lowest version that pyproject.toml allows, in an environment of its own.
# They are lowered in a second step, since parts of moto that no test uses ask for later ones.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	sed -n '/^dependencies/,/^test =/p' pyproject.toml | grep -oE '[a-z0-9-]+>=[0-9.]+' | sed 's/>/=/' >$(LOWEST)/pins
	$(LOWEST)/bin/pip install -q -c constraints.txt -e ".[test]"
	$(LOWEST)/bin/pip install -q --no-warn-conflicts -r $(LOWEST)/pins
	$(LOWEST)/bin/pytest -q -n 2 --dist loadfile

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
