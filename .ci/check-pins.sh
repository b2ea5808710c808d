#!/usr/bin/env bash
# Installs the package under the versions that a hosted notebook pins, and runs the kernel tests
# and the lessons.
# Usage: check-pins.sh HOST [PYTEST ARGUMENT...]. HOST names a file in pins/. Needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

pins=".ci/pins/${1:?Name a host: colab, sagemaker or databricks}.txt"
python="$(sed -n 's/^# Python //p' "$pins")"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

micromamba create --quiet --yes --prefix "$work/conda" --channel conda-forge "python=$python" uv
uv="$work/conda/bin/uv"
"$uv" venv --quiet --python "$work/conda/bin/python" "$work/venv"
"$uv" pip install --quiet --python "$work/venv" --requirement "$pins" --editable ".[dev]"

# The tests start many kernels, and each would otherwise compile the libraries anew.
unset PYTHONDONTWRITEBYTECODE
"$work/venv/bin/pytest" --quiet --disable-warnings -n logical --maxprocesses 4 --dist loadfile \
    -m "not (engine or browser or slow)" tests/notebook "${@:2}"
"$work/venv/bin/pytest" --quiet --disable-warnings tests/adapters/llm/engine/test_weights.py \
    -k "shows_progress or no_network or gets_one_line"
"$work/venv/bin/pytest" --quiet --disable-warnings -n 2 tests/test_notebooks.py -k solutions_then_work
