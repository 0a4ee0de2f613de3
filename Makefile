PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
AUDITOR_VENV ?= .venv-auditor
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

.PHONY: evidence test acceptance lint gpu develop auditor

evidence: $(VENV)/.installed
	$(BIN)/pytest --safety-requirements

test: develop
	$(PYTEST) -m "not slow"

acceptance: develop
	$(PYTEST) -m slow

lint: develop
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu: develop
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'torch sees no GPU'"
	$(BIN)/pytest -m gpu
	$(BIN)/python benchmarks/speed.py --device cuda

auditor:
	$(PYTHON) -m venv $(AUDITOR_VENV)
	$(AUDITOR_VENV)/bin/python -m pip install -r auditor-requirements.txt
	$(AUDITOR_VENV)/bin/python -m pip install --no-deps .

develop: $(VENV)/.developing

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[onnx]"
	touch $@

$(VENV)/.developing: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@ $(VENV)/.installed
