# Needs only Python 3.11 or later. Everything else goes into .venv and .work.
PYTHON ?= python3
TF ?= 2.4
BIN := .venv/bin
READY := .venv/.ready

.PHONY: create test lint test-quick test-real test-windows test-slow matrix pins bench requirements clean

create: $(READY)
	$(BIN)/provision create --tf '$(TF)'
	@echo 'In this checkout the command is $(BIN)/provision'

test: lint test-quick test-real

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --platform win32

test-quick: $(READY)
	tools/system-packages linux
	$(BIN)/pytest -q --numprocesses auto --dist loadfile

test-real: $(READY)
	tools/system-packages linux
	$(BIN)/pytest -q -m real

test-windows: $(READY)
	tools/system-packages linux wine
	$(BIN)/pytest -q -m wine

test-slow: $(READY)
	tools/system-packages linux wine arm slurm
	$(BIN)/pytest -q -m slow

# CASES narrows them, as in: make matrix CASES="'linux-64_2.4_*'"
matrix: $(READY)
	tools/system-packages linux wine
	$(BIN)/python -m tools.matrix $(CASES)

pins: $(READY)
	tools/system-packages linux wine
	$(BIN)/python -m tools.matrix --repin $(CASES)

bench: $(READY)
	tools/system-packages linux
	$(BIN)/python -m tools.bench $(PARTS)

requirements: $(READY)
	$(BIN)/uv pip compile --quiet pyproject.toml --group dev --universal --python-version 3.11 \
		--generate-hashes --no-header --no-annotate --output-file requirements-dev.txt

clean:
	rm -rf .venv .work

$(READY): requirements-dev.txt pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=..." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --require-hashes --requirement requirements-dev.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
