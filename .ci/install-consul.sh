#!/usr/bin/env bash
# Installs Consul into .tools/, where the tests look.
# Needs micromamba. Does nothing if this version is already there.
set -euo pipefail

CONSUL="consul=1.7.3"

tools="$(cd "$(dirname "$0")/.." && pwd)/.tools"
[[ -x "$tools/consul/bin/consul" && "$(cat "$tools/consul-installed" 2>/dev/null)" == "$CONSUL" ]] && exit 0

mkdir -p "$tools"
echo '*' >"$tools/.gitignore"
rm -rf "$tools/consul-installed" "$tools/consul"

micromamba create --quiet --yes --prefix "$tools/consul" --override-channels --channel conda-forge "$CONSUL"

echo "$CONSUL" >"$tools/consul-installed"
