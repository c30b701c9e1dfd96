"""What the last command learnt from main, kept so that asking again costs one look at the origin.

A timer that runs `swarmd source --if-pool-empty` mostly finds open goals, and so need not load the daemon.
"""

import json
import os
import subprocess
import zlib
from typing import TypedDict

from swarmd import pool
from swarmd.runtime.reports import Report

# ruff: noqa: PTH123

FILE = "answers.json"


class Memo(TypedDict):
    circumstances: int  # the daemon has accepted these settings, and the next three come from them
    url: str
    branch: str | None
    open_goals_close_the_gate: bool
    commit: str
    answers: dict[str, Report]


def recall(state: str, config: str, command: str) -> Report | None:
    """None on any doubt, which leaves the question to the daemon's own code."""
    try:
        with open(f"{state}/{FILE}", "rb") as file:
            memo: Memo = json.load(file)
        if memo["circumstances"] != circumstances(config) or command not in memo["answers"]:
            return None
        env, ref = (
            os.environ | {"GIT_TERMINAL_PROMPT": "0"},
            f"refs/heads/{memo['branch']}" if memo["branch"] else "HEAD",
        )
        look = ["git", "ls-remote", "--", memo["url"], ref]
        tip = subprocess.run(look, env=env, cwd="/", input=b"", capture_output=True, timeout=20, start_new_session=True)
        if tip.stdout.decode().split()[:2] == [memo["commit"], ref]:
            return memo["answers"][command]
    except (OSError, ValueError, LookupError, subprocess.TimeoutExpired):
        return None
    from swarmd.cli.glance import glance

    return glance(memo, state, config).get(command)


def circumstances(config: str) -> int:
    variables = sorted(item for item in os.environ.items() if item[0].startswith(("SWARMD_", "UNSORRY_")))
    # An upgrade may read the records differently.
    code = sorted(entry.stat().st_mtime_ns for entry in os.scandir(pool.__path__[0]) if entry.is_file())
    with open(config, "rb") as file:
        return zlib.crc32(file.read() + ascii([os.path.abspath(config), variables, code]).encode())  # noqa: PTH100
