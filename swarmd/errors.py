"""Who is to blame. Each error's text is written for the operator, and its class picks the exit code."""


class SwarmdError(Exception):
    exit_code = 1


class WorkError(SwarmdError):
    """The work itself is at fault. Only this counts against a goal or a job."""


class Guarded(WorkError):
    """A guard has stopped a write."""


class DryRunStop(SwarmdError):
    """This piece of work has gone as far as a dry run can take it."""


class ConfigError(SwarmdError):
    """The operator must change something; waiting will not help."""

    exit_code = 2


class Outage(SwarmdError):
    """Infrastructure failed. It is waited out, until `retry_at` (epoch seconds) when that is known."""

    exit_code = 3

    def __init__(self, message: str, retry_at: float | None = None) -> None:
        super().__init__(message)
        self.retry_at = retry_at


class Denied(Outage):
    """The forge or the origin says that swarmd lacks a right. If it goes on saying so, only a person can help."""


def retry_time(error: Exception) -> float | None:
    """When the outage behind this error is known to end, if it is one and that is known."""
    return error.retry_at if isinstance(error, Outage) else None
