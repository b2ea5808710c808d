#!/usr/bin/env bash
# Installs the package into a clean environment outside the checkout, and replays the quickstart.
# Then opens that lesson as Colab does, alone and without the package, which it must fetch itself.
# Usage: check-install.sh [SOURCE]. SOURCE is a wheel's absolute path or a git+ URL; by default, a
# wheel is built from this checkout. PYTHON chooses the interpreter.
# pip needs a host in a local URL: git+file://localhost/PATH.
set -euo pipefail

repository="$(cd "$(dirname "$0")/.." && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"

"${PYTHON:-python3}" -m venv venv
export PATH="$work/venv/bin:$PATH"
unset PYTHONPATH

source="${1:-}"
if [[ -z "$source" ]]; then
    pip wheel --quiet --no-deps --wheel-dir dist "$repository"
    source="$(echo "$work"/dist/*.whl)"
fi
[[ "$source" == /* ]] && source="file://$source"
pip install --quiet --no-compile "paladin_nb[lab] @ $source" nbval
pip check

cp -R "$repository/notebooks" .
PALADIN_APPROVE=auto PALADIN_REPLAY=strict pytest --quiet --nbval notebooks/01_quickstart.ipynb

pip uninstall --quiet --yes paladin_nb
mkdir alone
cd alone
sed "s|ADDRESS = \\\\\".*\\\\\"|ADDRESS = 'file://$repository'|" ../notebooks/01_quickstart.ipynb > lesson.ipynb
PALADIN_APPROVE=auto PALADIN_REPLAY=strict jupyter execute lesson.ipynb
