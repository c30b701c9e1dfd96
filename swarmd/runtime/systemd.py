"""The sd_notify protocol. Outside systemd every call does nothing."""

import contextlib
import os
import socket


def notify(**fields: str | int) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        message = "\n".join(f"{key}={' '.join(str(value).split())}" for key, value in fields.items())
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, contextlib.suppress(OSError):
            target = "\0" + address[1:] if address.startswith("@") else address
            channel.sendto(message.encode(), socket.MSG_DONTWAIT, target)


def watchdog_seconds() -> float | None:
    microseconds = os.environ.get("WATCHDOG_USEC")
    return int(microseconds) / 1e6 if microseconds else None
