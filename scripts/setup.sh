#!/usr/bin/env bash
# Makes .venv and installs the programs that are missing into .tools.
# --test adds the tests' programs, and --guest those of `make test-systemd`.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools
lean_version=4.33.1  # the first whose kernel has none of the published bugs
mkdir -p "$tools/bin"
PATH=$tools/bin:$PATH

# Runs the program, since elan puts a `lean` on the path even when it has no toolchain.
have() { "$1" --version >/dev/null 2>&1; }
stop() { echo "setup: $1" >&2; exit 1; }
conda=$(command -v micromamba mamba conda | head -n 1 || true)

# from_conda PACKAGE PROGRAM...
from_conda() {
    local package=$1 prefix=$tools/${1%%[=>]*}
    shift
    [ -n "$conda" ] || stop "install ${package%%=*}, or micromamba so that I can install it"
    echo "setup: installing $package from conda-forge"
    rm -rf "$prefix"
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge "$package" >/dev/null
    for program; do ln -sf "$prefix/bin/$program" "$tools/bin/"; done
    hash -r
}

conda_has() {
    "$conda" create --dry-run --yes --quiet --prefix "$tools/trial" --override-channels -c conda-forge "$1" >/dev/null 2>&1
}

# from_debian PROGRAM PACKAGE: where it cannot be installed, the tests that need it say so.
from_debian() {
    if command -v "$1" >/dev/null || [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then return; fi
    echo "setup: installing $2 with apt"
    # One unreachable source fails the update, though the others are enough.
    [ -n "${updated:-}" ] || apt-get update -qq || true
    updated=yes
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$2" >/dev/null
}

# Client packages ship an initdb with no server behind it. The server refuses root, hence the namespace.
postgres_starts() {
    local found
    found=$(command -v initdb postgres pg_ctl | xargs -r realpath) || return
    [ -n "$found" ] && [ "$found" = "$(cat "$tools/postgres-tried" 2>/dev/null)" ] && return
    bwrap --dev-bind / / --tmpfs /dev/shm --unshare-all --uid 65534 --die-with-parent sh -c '
        export PGDATA=/dev/shm/data
        postgres --version && initdb --no-sync -U trial && pg_ctl start -o "-h 127.0.0.1 -k /dev/shm" &&
            pg_ctl stop -m immediate
    ' >/dev/null 2>&1 && echo "$found" >"$tools/postgres-tried"
}

have git || stop "install git"

if ! have uv; then
    python3 -m venv "$tools/uv" || stop "install uv, or Python 3.15 or later with its venv module"
    "$tools/uv/bin/pip" install --quiet --disable-pip-version-check uv
    ln -sf "$tools/uv/bin/uv" "$tools/bin/"
fi
uv sync --quiet --locked --compile-bytecode

if [ -z "$conda" ] && ! have lean; then
    have elan || stop "install micromamba or elan, so that I can install Lean $lean_version"
    pin=leanprover/lean4:v$lean_version
    prefix=$(elan run --install "$pin" lean --print-prefix)
    ln -sf "$prefix/bin/lean" "$prefix/bin/lake" "$tools/bin/"
    hash -r
fi
if ! have lean; then
    for lean in "lean4=$lean_version" "lean4>=$lean_version" lean4=4.33.0; do
        ! conda_has "$lean" || break
    done
    from_conda "$lean" lean lake
    [ "$lean" != lean4=4.33.0 ] || echo "setup: conda-forge has no later Lean; docs/security.md has this one's known bugs"
fi
have bwrap || from_conda bubblewrap bwrap

[ -n "${1:-}" ] || exit 0

from_debian chromium chromium
from_debian systemd-analyze systemd
if [ "$1" = --guest ]; then
    from_debian debootstrap debootstrap
    from_debian qemu-system-x86_64 qemu-system-x86
    from_debian mke2fs e2fsprogs
fi
have gitea || from_conda gitea gitea
postgres_starts || from_conda postgresql initdb postgres pg_ctl
postgres_starts || stop "PostgreSQL does not start inside bubblewrap; allow user namespaces"
have npm || from_conda "nodejs>=26" npm node
if ! cmp -s tests/package.json "$tools/node/installed.json"; then
    echo "setup: installing the agent CLIs and GitHub's API description from npm"
    mkdir -p "$tools/node"
    cp tests/package.json "$tools/node/"
    npm install --prefix "$tools/node" --silent --no-package-lock
    cp tests/package.json "$tools/node/installed.json"
fi
