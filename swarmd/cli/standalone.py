"""Commands that run in this process: the daemon itself, and one-shot commands when no daemon is there."""

import signal
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import anyio

from swarmd.errors import ConfigError, Outage, SwarmdError
from swarmd.runtime.logs import log, logging_to_host
from swarmd.runtime.process import dismiss_guardian
from swarmd.runtime.secrets import redact
from swarmd.runtime.tasks import alongside

Report = dict[str, Any]


def execute(command: str, arguments: dict[str, Any], config: str | None, *, dry_run: bool, verbose: bool) -> Report:
    hangups: list[Callable[[], None]] = []

    async def perform() -> Report:
        if command == "init":
            from swarmd.cli.init import init

            return await init(Path(arguments.pop("folder")), **arguments)
        if command == "verify":
            from swarmd.cli.verify import verify

            return await verify(**arguments, config=Path(config) if config else None)
        assert config
        if command == "doctor":
            from swarmd.cli.doctor import doctor

            return await doctor(Path(config))
        if command == "store_move":
            from swarmd.cli.store import move

            return await move(Path(config))
        from swarmd.cli.session import session

        return await session(Path(config), command, arguments, dry_run, hangups.append)

    stopped: Report = {} if command == "run" else {"exit": Outage.exit_code, "error": "stopped by a signal"}
    try:
        with logging_to_host(verbose):
            return anyio.run(_until_signalled, perform, hangups, stopped)
    except SwarmdError as error:
        return {"exit": error.exit_code, "error": redact(str(error))}
    finally:
        dismiss_guardian()


async def _until_signalled(
    perform: Callable[[], Awaitable[Report]], hangups: list[Callable[[], None]], stopped: Report
) -> Report:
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
    return stopped
