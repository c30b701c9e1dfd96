"""Commands that run in this process: the daemon itself, and one-shot commands when no daemon is there."""

import gc
import pkgutil
import signal
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from swarmd.errors import ConfigError, Outage
from swarmd.runtime.logs import log, logging_to_host
from swarmd.runtime.process import dismiss_guardian
from swarmd.runtime.reports import Report
from swarmd.runtime.tasks import alongside
lazy from swarmd.cli.session import session

# Imported by name, so that each loads only its own libraries.
WITHOUT_DAEMON = ("init", "verify", "doctor", "store_move")


def execute(command: str, arguments: dict[str, Any], config: str | None, *, dry_run: bool, verbose: bool) -> Report:
    file = Path(config) if config else None
    signals = SignalHandler()
    perform: Callable[[], Awaitable[Report]]
    if command in WITHOUT_DAEMON:
        perform = partial(pkgutil.resolve_name(f"swarmd.control.{command}:{command}"), file, **arguments)
    else:
        assert file
        perform = partial(session, file, command, arguments, dry_run, signals.reload_on_hangup)
    gc.freeze()  # all that is loaded by now lasts
    gc.enable()
    try:
        with logging_to_host(verbose):
            report = anyio.run(signals.run_until_stopped, perform)
    finally:
        dismiss_guardian()
    if report is None and command != "run":
        raise Outage("stopped by a signal")
    return report or {}


class SignalHandler:
    """SIGTERM, SIGINT and SIGHUP stop the command. Once a daemon is running, SIGHUP reloads it instead."""

    def __init__(self) -> None:
        self._reload: Callable[[], Awaitable[object]] | None = None

    def reload_on_hangup(self, reload: Callable[[], Awaitable[object]]) -> None:
        self._reload = reload

    async def run_until_stopped(self, perform: Callable[[], Awaitable[Report]]) -> Report | None:
        """The command's report, or None where a signal has stopped it."""

        async def listen() -> None:
            async for number in received:
                if number == signal.SIGHUP and self._reload:
                    await _try_to(self._reload)
                else:
                    log.info("daemon.stopping", message=f"Stopping on {signal.Signals(number).name}.")
                    group.cancel_scope.cancel()

        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as received:
            async with alongside(listen) as group:
                return await perform()
        return None


async def _try_to(reload: Callable[[], Awaitable[object]]) -> None:
    try:
        await reload()
    except ConfigError as error:
        log.error("daemon.reload_refused", message=f"Keeping the old configuration: {error}")
