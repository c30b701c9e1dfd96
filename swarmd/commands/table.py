"""From a command's name and arguments to its report. An error becomes a report too."""

from collections.abc import Awaitable, Callable
from typing import Any

from swarmd.commands import jobs, new_goals, proving, reporting, steering
from swarmd.daemon import Daemon
from swarmd.errors import ConfigError, SwarmdError
from swarmd.runtime.logs import log
from swarmd.runtime.reports import Report, failure
from swarmd.runtime.secrets import redact

_ALL: list[Callable[..., Awaitable[Report]]] = [
    *(reporting.status, reporting.goals, reporting.explain, reporting.runs),
    *(new_goals.goals_add, new_goals.source, proving.prove),
    *(jobs.job_add, jobs.job_list, jobs.job_show, jobs.job_cancel),
    *(steering.pause, steering.resume, steering.retry, steering.drain, steering.reload),
]
COMMANDS = {command.__name__: command for command in _ALL}


async def perform(daemon: Daemon, command: str, arguments: dict[str, Any]) -> Report:
    try:
        if command not in COMMANDS:
            raise ConfigError(f"this daemon has no command {command}; restart it to run the installed version")
        return daemon.parts.door.with_rehearsal(await COMMANDS[command](daemon, **arguments))
    except (SwarmdError, OSError) as error:
        return failure(error)
    except Exception as error:
        log.error("command.crashed", message=f"The command {command} crashed: {error!r}", exc_info=error)
        return {"exit": 1, "error": redact(f"the command crashed: {error!r}")}
