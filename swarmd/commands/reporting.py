"""The commands that change nothing."""

import contextlib
from dataclasses import asdict

import anyio

from swarmd.arms.source.arm import SourceArm
from swarmd.arms.source.cycle import SUBJECT
from swarmd.commands.from_main import census
from swarmd.daemon import Daemon
from swarmd.errors import ConfigError
from swarmd.providers.transcripts import transcript_path
from swarmd.runtime.reports import Report
from swarmd.status import report
from swarmd.status.explain import explain_goal, explain_item, explain_pull, explain_sourcing
from swarmd.store.runs import recent


async def status(daemon: Daemon, fleet: bool = False) -> Report:
    found = await report.status(daemon.parts, daemon.arms)
    if fleet:
        found["hosts"] = await report.roll_call(daemon.parts, daemon.arms)
    return found | {"exit": int(not found["healthy"])}


async def goals(daemon: Daemon) -> Report:
    if daemon.parts.settings.only_maintains:
        raise ConfigError("prove.enabled: a daemon that only maintains pull requests does not read the goals")
    return census(await daemon.parts.reader.fetch())


async def explain(daemon: Daemon, subject: str) -> Report:
    await daemon.take_stock()
    if subject == SUBJECT or (subject == SourceArm.name and subject not in daemon.parts.reader.snapshot.goals):
        return asdict(await explain_sourcing(daemon.sourcer))
    if subject.startswith("#") and subject[1:].isdecimal():
        as_job = daemon.maintainer and await explain_item(daemon.maintainer, int(subject[1:]))
        return asdict(as_job or await explain_pull(daemon.parts, int(subject[1:])))
    return asdict(await explain_goal(daemon.prover, subject))


async def runs(daemon: Daemon, run: str | None, goal: str | None, limit: int) -> Report:
    found = await daemon.parts.store.run(recent, limit, goal, run)
    if run is None:
        return {"runs": found}
    if len(found) != 1:
        raise ConfigError(f"{len(found) or 'no'} runs have an id that ends in {run}")
    path, transcript = transcript_path(daemon.parts.settings.state_dir, found[0]["id"]), None
    with contextlib.suppress(FileNotFoundError):
        transcript = await anyio.Path(path).read_text("utf-8", errors="replace")
    return {"runs": found, "transcript": transcript}
