PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo dev test lint golden fuzz sweep onnx-cases docs gpu gpu-check

demo: .venv/installed
	$(BIN)/python -m sdfgjit.demo

dev: .venv/installed-dev

test: .venv/installed-dev
	$(BIN)/python -m pytest -n auto --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the printed IR that tests compare with. Read `git diff` afterwards.
golden: .venv/installed-dev
	$(BIN)/python -m pytest tests/golden tests/*/test_golden_passes.py tests/test_walkthrough.py --update-golden

docs: .venv/installed
	$(BIN)/python -m docs.list_functions

# For example: make fuzz FUZZ=--border
MINUTES ?= 20
SEED ?= 1000
fuzz: .venv/installed-dev
	$(BIN)/python -m tests.fuzz --minutes $(MINUTES) --seed $(SEED) $(FUZZ)

SETTINGS ?= 10
sweep: .venv/installed-dev
	PYTHONPATH=.:tests $(BIN)/python tests/frontend/numpy/sweep_checking.py --settings $(SETTINGS) --seed $(SEED)

# All of the onnx package's node test cases, compiled. `make test` compiles a sample.
onnx-cases: .venv/installed-dev
	$(BIN)/python -m tests.onnx.node_cases

# For example: make gpu GPU='--npbench ../npbench'
gpu: .venv/installed-gpu
	$(BIN)/python -m benchmarks gpu $(GPU)

gpu-check: .venv/installed-dev
	$(BIN)/python -m benchmarks check cuda $(GPU)

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sdfgjit needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	$(BIN)/python -m compileall -q sdfgjit*/
	@touch $@

.venv/installed-dev: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	$(BIN)/python -m compileall -q sdfgjit*/
	@touch $@ .venv/installed

# These are gigabytes, so first see that there is a GPU. Without JAX, the benchmark reports it as missing.
.venv/installed-gpu: .venv/installed-dev
	$(BIN)/python -m benchmarks gpu --probe
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[cuda]'
	-$(BIN)/python -m pip install --quiet --disable-pip-version-check 'jax[cuda13]'
	@touch $@
