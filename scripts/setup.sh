#!/usr/bin/env bash
# Makes .venv and installs the programs that are missing into .tools. With --test, the tests' programs too.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools
lean_version=4.33.0
mkdir -p "$tools/bin"
PATH=$tools/bin:$PATH

# Runs the program, since elan puts a `lean` on the path even when it has no toolchain.
have() { "$1" --version >/dev/null 2>&1; }
stop() { echo "setup: $1" >&2; exit 1; }
conda=$(command -v micromamba mamba conda | head -n 1 || true)

# from_conda PACKAGE PROGRAM...: installs the package unless its first program is already there.
from_conda() {
    local package=$1 prefix=$tools/${1%%[=>]*}
    shift
    have "$1" && return
    [ -n "$conda" ] || stop "install $1, or micromamba so that I can install it"
    echo "setup: installing $package from conda-forge"
    rm -rf "$prefix"
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge "$package" >/dev/null
    for program; do ln -sf "$prefix/bin/$program" "$tools/bin/"; done
}

have git || stop "install git"

if ! have uv; then
    python3 -m venv "$tools/uv" || stop "install uv, or Python 3.11 or later with its venv module"
    "$tools/uv/bin/pip" install --quiet --disable-pip-version-check uv
    ln -sf "$tools/uv/bin/uv" "$tools/bin/"
fi
uv sync --quiet --locked --compile-bytecode

if [ -z "$conda" ] && have elan && ! have lean; then
    pin=leanprover/lean4:v$lean_version
    prefix=$(elan run --install "$pin" lean --print-prefix)
    ln -sf "$prefix/bin/lean" "$prefix/bin/lake" "$tools/bin/"
fi
from_conda "lean4=$lean_version" lean lake
from_conda bubblewrap bwrap

[ "${1:-}" = --test ] || exit 0

from_conda gitea gitea
from_conda postgresql initdb postgres pg_ctl
from_conda nodejs npm node
if ! cmp -s tests/package.json "$tools/node/installed.json"; then
    echo "setup: installing the agent CLIs and GitHub's API description from npm"
    mkdir -p "$tools/node"
    cp tests/package.json "$tools/node/"
    npm install --prefix "$tools/node" --silent --no-package-lock
    cp tests/package.json "$tools/node/installed.json"
fi
