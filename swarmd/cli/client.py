"""Finds the configuration and asks the running daemon, with nothing but the standard library."""

import json
import os
import socket
import tomllib
from typing import Any

from swarmd.errors import ConfigError, Outage
from swarmd.runtime.reports import Report
from swarmd.runtime.sockets import SOCKET, short_address

# os.path, since importing pathlib would cost `swarmd status` a tenth of its time.
# ruff: noqa: PTH100, PTH110, PTH111, PTH118, PTH120, PTH123

SYSTEM_CONFIG = "/etc/swarmd/config.toml"


def config_file(given: str | None) -> str:
    named = given or os.environ.get("SWARMD_CONFIG")
    found = named or next(filter(os.path.exists, ("config.toml", SYSTEM_CONFIG)), None)
    if found is None:
        raise ConfigError(f"there is no ./config.toml or {SYSTEM_CONFIG}; give --config, or run `swarmd init DIR`")
    return found


def state_dir(config: str) -> str:
    try:
        with open(config, encoding="utf-8-sig") as file:
            text = file.read()
        try:
            return _state_dir_in(text, config)
        except ValueError:  # a slip further down must not keep the operator from a running daemon
            state = _state_dir_in(f"\n{text}".partition("\n[")[0][1:], config)
            if os.path.exists(f"{state}/{SOCKET}"):
                return state
            raise
    except OSError as error:
        raise ConfigError(f"{config}: {error.strerror}; `swarmd init DIR` writes a configuration") from None
    except ValueError as error:
        raise ConfigError(f"{config}: {error}") from None


def _state_dir_in(text: str, config: str) -> str:
    named = tomllib.loads(text).get("state_dir", "state")
    named = os.path.expanduser(os.environ.get("SWARMD_STATE_DIR") or str(named))
    return os.path.normpath(os.path.join(os.path.dirname(os.path.abspath(config)), named))


def ask(state: str, command: str, arguments: dict[str, Any], seconds: float | None = None) -> Report | None:
    """None when no daemon is running."""
    with socket.socket(socket.AF_UNIX) as channel:
        channel.settimeout(seconds)
        try:
            with short_address(f"{state}/{SOCKET}") as address:
                channel.connect(address)
            channel.sendall(json.dumps({"command": command, "arguments": arguments}).encode() + b"\n")
            line = channel.makefile("rb").readline()
        except FileNotFoundError, ConnectionRefusedError, NotADirectoryError:
            return None
        except PermissionError:
            raise ConfigError(f"only the daemon's user and group may use {state}/{SOCKET}") from None
        except TimeoutError, BlockingIOError:
            raise Outage(f"the daemon did not answer within {seconds:g} s") from None
        except OSError:
            line = b""
    if not line.endswith(b"\n"):
        raise Outage("the daemon stopped before it answered")
    return dict(json.loads(line))
