"""What a command answers. The command line imports this, so it must stay light."""

from typing import Any

from swarmd.errors import Outage, SwarmdError
from swarmd.runtime.secrets import redact

Report = dict[str, Any]  # with the key "exit" where the exit code is not 0


def failure(error: SwarmdError | OSError) -> Report:
    return {"exit": getattr(error, "exit_code", Outage.exit_code), "error": redact(str(error))}


def duration(seconds: float) -> str:
    whole = max(0, round(seconds))
    if whole < 120:
        return f"{whole} s"
    return f"{whole // 60} min" if whole < 7200 else f"{whole // 3600} h {whole % 3600 // 60:02} min"
