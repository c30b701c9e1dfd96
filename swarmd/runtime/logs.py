"""Logging. An event has a stable name and a `message` that reads as a sentence:

    log.info("goal.proved", message=f"Proved {goal} with {provider}.", provider=provider)

It goes natively to journald under systemd, as a readable line to a terminal, and as JSON otherwise.
"""

import contextlib
import itertools
import json
import logging
import os
import queue
import re
import socket
import struct
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator

import anyio
import structlog
from structlog.typing import EventDict, WrappedLogger

from swarmd.runtime.secrets import redact
from swarmd.runtime.tasks import alongside

JOURNAL = "/run/systemd/journal/socket"
PRIORITY = {"debug": 7, "info": 6, "warning": 4, "error": 3, "critical": 2}
COLOUR = {"warning": "33", "error": "31"}
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]+")
MAX_FIELD = 8000

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


def _one_line(text: str) -> str:
    """Other people's text cannot start a line of its own or steer a terminal."""
    return CONTROL.sub(" ", text)


def as_json(event: EventDict) -> bytes:
    return json.dumps(event, ensure_ascii=False).encode(errors="replace") + b"\n"


def as_terminal(event: EventDict) -> bytes:
    colour = COLOUR.get(event["level"], "0")
    line = f"\x1b[2m{time.strftime('%H:%M:%S')}\x1b[0m \x1b[{colour}m{event['message']}\x1b[0m\n"
    return (line + str(event.get("exception", ""))).encode(errors="replace")


def as_journal(event: EventDict) -> bytes:
    fields = {
        "MESSAGE": event.pop("message"),
        "PRIORITY": PRIORITY[event.pop("level")],
        "SYSLOG_IDENTIFIER": "swarmd",
    }
    fields |= {f"SWARMD_{key.upper()}": value for key, value in event.items() if key != "timestamp"}
    encoded = {key.encode(): str(value).encode(errors="replace") for key, value in fields.items()}
    return b"".join(key + b"\n" + struct.pack("<Q", len(value)) + value + b"\n" for key, value in encoded.items())


def stderr_is_journal() -> bool:
    stream = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def to_journal(entry: bytes) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.sendto(entry, JOURNAL)


def to_stderr(entry: bytes) -> None:
    while entry:
        entry = entry[os.write(sys.stderr.fileno(), entry) :]


class Sink:
    """Writes from its own thread and drops what does not fit, so a stalled reader stalls nothing else."""

    def __init__(self, render: Callable[[EventDict], bytes], write: Callable[[bytes], None]) -> None:
        self.render = render
        self.write = write
        self.entries: queue.Queue[bytes | None] = queue.Queue(10_000)
        self.dropped = 0
        self.thread = threading.Thread(target=self._drain, name="log", daemon=True)

    def __call__(self, _logger: WrappedLogger, _method: str, event: EventDict) -> EventDict:
        plain = {
            key: value if isinstance(value, int | float) else redact(str(value))[:MAX_FIELD]
            for key, value in event.items()
            if value is not None
        }
        plain["message"] = _one_line(str(plain.get("message", plain["event"])))
        if self.dropped:
            plain["dropped_before"] = self.dropped
        try:
            self.entries.put_nowait(self.render(plain))
            self.dropped = 0
        except queue.Full:
            self.dropped += 1
        raise structlog.DropEvent

    def _drain(self) -> None:
        for entry in iter(self.entries.get, None):
            with contextlib.suppress(OSError):
                self.write(entry)

    def close(self) -> None:
        with contextlib.suppress(queue.Full):
            self.entries.put_nowait(None)
        self.thread.join(0.5)


@contextlib.asynccontextmanager
async def long_step(event: str, doing: str) -> AsyncIterator[None]:
    """Says what is being done and, ever less often, that it still is."""

    async def remind() -> None:
        for seconds in itertools.chain((10, 20, 30), itertools.repeat(60, 9), itertools.repeat(300)):
            await anyio.sleep(seconds)
            log.info("step.progress", message=f"{doing}: {time.monotonic() - started:.0f} s so far.", step=event)

    started = time.monotonic()
    log.info(event, message=f"{doing}.")
    async with alongside(remind):
        yield


@contextlib.contextmanager
def logging_to_host(verbose: bool = False) -> Iterator[None]:
    if stderr_is_journal():
        sink = Sink(as_journal, to_journal)
    else:
        sink = Sink(as_terminal if sys.stderr.isatty() else as_json, to_stderr)
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            sink,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.DEBUG if verbose else logging.INFO),
    )
    sink.thread.start()
    try:
        yield
    finally:
        sink.close()
