#!/usr/bin/env bash
# Sets this checkout up as the host's service: the command, the units, the user and the folders. It starts nothing.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022
stop() { echo "install: $1" >&2; exit 1; }

[ "$(id -u)" = 0 ] || stop "run this as root"
case $(pwd -P) in
    /home/* | /root/* | /tmp/* | /var/tmp/*) stop "the service cannot see $PWD; clone to /opt/swarmd instead" ;;
esac

# The service sees no home folder, so a Python or a Lean in one counts as missing. The installers may be anywhere.
installers=$(mktemp -d)
trap 'rm -rf "$installers"' EXIT
for installer in $(command -v uv micromamba mamba conda elan); do ln -s "$installer" "$installers/"; done
PATH=$installers:/usr/local/bin:/usr/bin:/bin UV_NO_DEV=1 UV_PYTHON_INSTALL_DIR=$PWD/.tools/python \
    ELAN_HOME=$PWD/.tools/elan scripts/setup.sh
.venv/bin/python -m compileall -q swarmd

install -D -m 644 deploy/systemd/swarmd.sysusers /etc/sysusers.d/swarmd.conf
systemd-sysusers swarmd.conf
setpriv --reuid swarmd --regid swarmd --clear-groups .venv/bin/swarmd --version ||
    stop "the user swarmd cannot run $PWD/.venv/bin/swarmd; remove .venv and .tools, and check the folder's mode"
ln -sf "$PWD/.venv/bin/swarmd" /usr/local/bin/swarmd
install -m 644 deploy/systemd/*.service /etc/systemd/system/
install -d -m 755 /etc/swarmd
install -d -m 700 /etc/swarmd/credentials
[ ! -d /run/systemd/system ] || systemctl daemon-reload
echo "Installed. Next: swarmd init /etc/swarmd --repo URL"
