"""Talking to systemd. Without it every call does nothing."""

import contextlib
import os
import re
import socket
from collections.abc import Sequence
from pathlib import Path

from swarmd.runtime.process import Command, Limits, Result, run
from swarmd.runtime.programs import SYSTEM_PATH

# A unit's settings that are about the daemon's life rather than its surroundings.
LIFE_CYCLE = ("Type", "Exec", "Restart", "Watchdog", "Notify", "RuntimeDirectory", "WorkingDirectory", "Standard")


def notify(**fields: str | int) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        message = "\n".join(f"{key}={' '.join(str(value).split())}" for key, value in fields.items())
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, contextlib.suppress(OSError):
            target = "\0" + address[1:] if address.startswith("@") else address
            channel.sendto(message.encode(), socket.MSG_DONTWAIT, target)


def watchdog_seconds() -> float | None:
    microseconds = os.environ.get("WATCHDOG_USEC")
    return int(microseconds) / 1e6 if microseconds else None


async def run_as_service(config: Path, argv: Sequence[str]) -> Result | None:
    """With the user, credentials, variables and confinement of the service that reads `config`.

    None where there is no such service, or where this is not root or is inside the service already.
    """
    place = re.fullmatch(r"/etc/swarmd/(?:([\w.-]+)/)?config\.toml", os.path.abspath(config))  # noqa: PTH100
    if not place or os.geteuid() or "STATE_DIRECTORY" in os.environ or not Path("/run/systemd/system").exists():
        return None
    instance, env = place[1] or "", {"PATH": SYSTEM_PATH}
    unit = await run(Command(["systemctl", "cat", f"swarmd@{instance}" if instance else "swarmd"], env), Limits(60))
    if not unit.ok:
        return None
    text = unit.stdout.decode().replace("\\\n", " ").replace("%i", instance)
    service = "".join(re.findall(r"(?ms)^\[Service\](.*?)(?=^\[|\Z)", text))
    settings = re.findall(r"(?m)^\s*(\w+)\s*=[ \t]*(.*\S|)", service)
    properties = [f"--property={key}={value}" for key, value in settings if not key.startswith(LIFE_CYCLE)]
    return await run(Command(["systemd-run", "--quiet", "--pipe", "--collect", *properties, *argv], env), Limits(7200))
