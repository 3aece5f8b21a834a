PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
NBVAL := $(BIN)/pytest --nbval-lax --nbval-current-env --nbval-cell-timeout=300
export PATH := $(BIN):$(PATH)

.PHONY: run cpu-only test test-lowest lab study study-tables crossover bench planted notebooks

# The recorded study's tables and figures, then the demo profile through all six notebooks.
run: .venv/installed
	$(BIN)/kshseek tables
	$(BIN)/kshseek run demo

# Before any other target, on Linux with no GPU: torch without its 2.5 GB of CUDA libraries.
cpu-only: .venv/bin/uv
	$(BIN)/uv pip install --python $(BIN)/python --torch-backend cpu --constraint constraints.txt torch

# Notebooks 1 and 3 train nothing, so they are compared at full size. The others train tiny models.
test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=worksteal
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	export KSHSEEK_OUT=$$scratch/figures KSHSEEK_STORE=$$scratch/store && \
	KSHSEEK_PROFILE=demo $(NBVAL) notebooks/0[13]_*.ipynb && \
	KSHSEEK_PROFILE=test $(NBVAL) notebooks/0[2456]_*.ipynb

# The tests with the lowest version of each dependency that pyproject.toml allows.
test-lowest: .venv/bin/uv
	$(BIN)/uv venv --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --python .venv/lowest --resolution lowest-direct --editable ".[test]"
	PATH=$(CURDIR)/.venv/lowest/bin:$$PATH pytest

lab: .venv/installed
	$(BIN)/jupyter lab --LabApp.default_url=/lab/tree/notebooks/01_data.ipynb

# These three fetch the real data, unless $KSHSEEK_DATA names a directory that holds it. Without a GPU, a study takes days.
STUDY ?= study
study: .venv/installed
	$(BIN)/python -c "from nltk.corpus import wordnet; wordnet.ensure_loaded()" 2>/dev/null || $(BIN)/python -m nltk.downloader wordnet
	$(BIN)/kshseek record $(STUDY)
	$(BIN)/kshseek run $(STUDY)

crossover: .venv/installed
	$(BIN)/kshseek crossover crossover

bench: .venv/bench-installed
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/scale.py

# A sanity check on synthetic data: which detectors find the demo's injected rows, and which pruners remove them.
planted: .venv/installed
	$(BIN)/kshseek run demo
	cat figures/demo/table_floors.md figures/demo/table_methods.md

study-tables: .venv/installed
	$(BIN)/kshseek tables

# Refresh the outputs that are committed with the notebooks.
notebooks: .venv/installed
	$(BIN)/kshseek run demo
	KSHSEEK_TERMINAL=/dev/null jupyter nbconvert --log-level=ERROR --execute --inplace \
		--ExecutePreprocessor.record_timing=False notebooks/*.ipynb

.venv/installed: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(PIP) --editable ".[test]"
	touch $@

.venv/bin/uv:
	test -d .venv || $(PYTHON) -m venv .venv
	$(PIP) uv

.venv/bench-installed: .venv/installed
	$(PIP) --editable ".[bench]"
	touch $@
