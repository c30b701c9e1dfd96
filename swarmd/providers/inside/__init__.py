"""Small programs that run inside a provider's sandbox, on the daemon's own Python and its standard library alone."""

import sys
from pathlib import Path


def command(name: str) -> tuple[list[str | Path], list[Path]]:
    """The command that starts one of them, and what the sandbox must show for it."""
    python = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    script = Path(__file__).with_name(f"{name}.py")
    return [python, "-I", "-S", script], [python, python.parents[1] / sys.platlibdir, script]
