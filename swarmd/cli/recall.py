"""Answers that depend only on a commit of main, kept so that asking again costs one look at the origin.

A timer that runs `swarmd source --if-pool-empty` mostly finds main where it was, and so need not load the daemon.
"""

import json
import os
import subprocess
import zlib
from typing import Any

# ruff: noqa: PTH123

FILE = "answers.json"


def question(command: str, arguments: dict[str, Any]) -> str | None:
    return command if command == "goals" or (command == "source" and arguments["if_pool_empty"]) else None


def recall(state: str, config: str, asked: str | None) -> dict[str, Any] | None:
    """None on any doubt, which leaves the question to the daemon's own code."""
    try:
        with open(f"{state}/{FILE}", "rb") as file:
            kept = json.load(file)
        if kept["under"] != circumstances(config) or asked not in kept["answers"]:
            return None
        env = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
        look = ["git", "ls-remote", "--", kept["url"], kept["tip"][1]]
        tip = subprocess.run(look, env=env, cwd="/", input=b"", capture_output=True, timeout=20, start_new_session=True)
        return dict(kept["answers"][asked]) if tip.stdout.decode().split() == kept["tip"] else None
    except (OSError, ValueError, LookupError, subprocess.TimeoutExpired):
        return None


def circumstances(config: str) -> int:
    variables = sorted(item for item in os.environ.items() if item[0].startswith(("SWARMD_", "UNSORRY_")))
    with open(config, "rb") as file:
        return zlib.crc32(file.read() + ascii(variables).encode())
