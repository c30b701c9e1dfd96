"""Commands that run in this process: the daemon itself, and one-shot commands when no daemon is there."""

import pkgutil
import signal
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import anyio

from swarmd.errors import ConfigError, Outage
from swarmd.runtime.logs import log, logging_to_host
from swarmd.runtime.process import dismiss_guardian
from swarmd.runtime.reports import Report
from swarmd.runtime.tasks import alongside

T = TypeVar("T")

# Imported by name, so that each loads only its own libraries.
WITHOUT_DAEMON = ("init", "verify", "doctor", "store_move")


class Signalled(Outage):
    pass


def execute(command: str, arguments: dict[str, Any], config: str | None, *, dry_run: bool, verbose: bool) -> Report:
    file, hangups = Path(config) if config else None, list[Callable[[], None]]()
    perform: Callable[[], Awaitable[Report]]
    if command in WITHOUT_DAEMON:
        perform = partial(pkgutil.resolve_name(f"swarmd.commands.{command}:{command}"), file, **arguments)
    else:
        from swarmd.cli.session import session

        assert file
        perform = partial(session, file, command, arguments, dry_run, hangups.append)
    try:
        return on_the_loop(perform, hangups, verbose)
    except Signalled:
        if command != "run":
            raise
        return {}


def on_the_loop(
    perform: Callable[[], Awaitable[T]], hangups: list[Callable[[], None]] = [], verbose: bool = False
) -> T:
    """With logging, until a signal stops it. SIGHUP calls the first of `hangups` instead, once there is one."""

    async def until_signalled() -> T:
        async def listen() -> None:
            async for number in signals:
                if number == signal.SIGHUP and hangups:
                    try:
                        hangups[0]()
                    except ConfigError as error:
                        log.error("daemon.reload_refused", message=f"Keeping the old configuration: {error}")
                else:
                    log.info("daemon.stopping", message=f"Stopping on {signal.Signals(number).name}.")
                    group.cancel_scope.cancel()

        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            async with alongside(listen) as group:
                return await perform()
        raise Signalled("stopped by a signal")

    try:
        with logging_to_host(verbose):
            return anyio.run(until_signalled)
    finally:
        dismiss_guardian()
