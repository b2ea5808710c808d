# Everything is installed into .venv, and only when pyproject.toml has changed.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# The tests start many kernels, and each would otherwise compile the package anew.
unexport PYTHONDONTWRITEBYTECODE
# JupyterLab refuses to start as root, as in most containers, unless it is told to.
LAB_FLAGS ?= $(if $(filter 0,$(shell id -u)),--allow-root)
GROUPED := --dist loadgroup --no-loadscope-reorder

.PHONY: lab test quick lint record

# JupyterLab strips the styles and scripts from a saved output unless its notebook is signed.
lab: .venv/.lab
	"$(BIN)/jupyter" trust notebooks/[0-9][0-9]_*.ipynb
	"$(BIN)/jupyter" lab $(LAB_FLAGS) notebooks/01_quickstart.ipynb

test: lint
	"$(BIN)/pytest" -n logical --maxprocesses 4 $(GROUPED)

# These tests often wait, so more workers than cores finish sooner.
quick: .venv/.dev
	"$(BIN)/pytest" -n 4 $(GROUPED) -m "not (engine or browser or slow)"

lint: .venv/.dev
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

record: .venv/.dev
	"$(BIN)/python" -m scripts.record_notebooks $(NOTEBOOKS)

.venv/.%: pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --editable ".[$*]"
	touch $@
