"""From a command's name and arguments to its report. An error becomes a report too."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from swarmd.control.reports import MessageReport
from swarmd.core.notifier import Notifier
from swarmd.errors import ConfigError, SwarmdError
from swarmd.runtime.logs import log
from swarmd.runtime.reports import Report, failure
from swarmd.runtime.secrets import redact
from swarmd.runtime.supervisor import Supervisor


@dataclass(frozen=True)
class Commands:
    by_name: Mapping[str, Callable[..., Awaitable[Report]]]
    skipped: list[str] | None = None  # on a dry run: each write and run that was not made

    async def perform(self, command: str, arguments: Mapping[str, object]) -> Report:
        try:
            if command not in self.by_name:
                raise ConfigError(f"this daemon has no command {command}; restart it to run the installed version")
            return self.with_skipped(await self.by_name[command](**arguments))
        except (SwarmdError, OSError) as error:
            return failure(error)
        except Exception as error:
            log.error("command.crashed", message=f"The command {command} crashed: {error!r}", exc_info=error)
            return {"exit": 1, "error": redact(f"the command crashed: {error!r}")}

    def with_skipped(self, report: Report) -> Report:
        return report if self.skipped is None else {**report, "dry_run": self.skipped}


@dataclass(frozen=True)
class Acknowledger:
    supervisor: Supervisor
    notifier: Notifier

    def __call__(self, event: str, message: str) -> MessageReport:
        """Answers a command that has changed the facts. A running daemon also logs it, and looks again."""
        if self.supervisor.arms:
            log.info(event, message=message)
        self.notifier.wake_arms()
        return {"message": message}
