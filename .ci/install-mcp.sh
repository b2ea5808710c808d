#!/usr/bin/env bash
# Installs the outside MCP servers and the conformance suite into .tools/, where the tests look.
# Needs micromamba and python3. Does nothing if these versions are already there.
set -euo pipefail

NODE="nodejs=22"
NPM=(@modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/conformance@0.1.16)
PYPI=(mcp-server-time==2026.10.19 mcp-server-git==2026.10.19 mcp==2.4.1)

tools="$(cd "$(dirname "$0")/.." && pwd)/.tools"
# The path counts because scripts in a virtual environment do not survive a move.
wanted="$tools $NODE ${NPM[*]} ${PYPI[*]}"
[[ "$(cat "$tools/mcp-installed" 2>/dev/null)" == "$wanted" ]] && exit 0

mkdir -p "$tools"
echo '*' >"$tools/.gitignore"
rm -rf "$tools/mcp-installed" "$tools/node" "$tools/npm" "$tools/mcp-servers"

micromamba create --quiet --yes --prefix "$tools/node" --channel conda-forge "$NODE"
PATH="$tools/node/bin:$PATH" npm install --prefix "$tools/npm" \
    --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel error "${NPM[@]}"

python3 -m venv "$tools/mcp-servers"
"$tools/mcp-servers/bin/pip" install --quiet --disable-pip-version-check "${PYPI[@]}"

echo "$wanted" >"$tools/mcp-installed"
