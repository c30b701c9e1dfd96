"""What every command's answer has in common. The command line imports this, so it must stay light."""

from collections.abc import Mapping

from swarmd.errors import Outage, SwarmdError
from swarmd.runtime.secrets import redact

# One of the shapes in `control/reports.py`. It has the key "exit" where the exit code is not 0.
Report = Mapping[str, object]


def failure(error: SwarmdError | OSError) -> Report:
    code = error.exit_code if isinstance(error, SwarmdError) else Outage.exit_code
    return {"exit": code, "error": redact(str(error))}


def duration(seconds: float) -> str:
    whole = max(0, round(seconds))
    if whole < 120:
        return f"{whole} s"
    if whole < 7200:
        return f"{whole // 60} min"
    return f"{whole // 3600} h {whole % 3600 // 60:02} min"
