"""Brings the kept answers up to date with main, through the mirror and its saved snapshot alone."""

import contextlib
import json
from pathlib import Path

from swarmd.cli.recall import FILE, Memo
from swarmd.cli.standalone import on_the_loop
from swarmd.commands import from_main
from swarmd.git.mirror import MIRROR, Mirror
from swarmd.git.swarm import SwarmReader
from swarmd.pool.snapshot import Snapshot
from swarmd.runtime.clock import Clock
from swarmd.runtime.files import state_lock, write_atomically
from swarmd.runtime.reports import Report


def glance(memo: Memo, state: str, config: str) -> dict[str, Report]:
    async def authorization() -> str | None:
        from swarmd.config import load  # slow to import, and only an HTTP origin asks
        from swarmd.forge.connect import open_forge

        async with open_forge(load(Path(config)).swarm_forge, Clock()) as forge:
            return await forge.git_authorization()

    async def look() -> dict[str, Report]:
        mirror = Mirror(Path(state, MIRROR).resolve(), memo["url"], branch=memo["branch"], authorization=authorization)
        async with contextlib.aclosing(SwarmReader(mirror)) as reader:
            snapshot = await reader.fetch()
            await mirror.tidy()
            return leave_answers(memo, Path(state), snapshot)

    with state_lock(Path(state)):
        return on_the_loop(look)


def leave_answers(memo: Memo, state: Path, snapshot: Snapshot) -> dict[str, Report]:
    answers = from_main.answers(snapshot, memo["open_goals_close_the_gate"])
    with contextlib.suppress(OSError):  # it only saves time
        write_atomically(state / FILE, json.dumps({**memo, "commit": snapshot.commit, "answers": answers}).encode())
    return answers
