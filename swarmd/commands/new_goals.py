"""`swarmd goals add` and `swarmd source`: the two ways in for new goals."""

import os
from dataclasses import asdict

import anyio

from swarmd.arms.source.admission import Admission
from swarmd.arms.source.arm import Harvest, Order
from swarmd.commands.from_main import nothing_sourced
from swarmd.daemon import Daemon
from swarmd.errors import ConfigError, Outage, WorkError
from swarmd.pool import candidates
from swarmd.pool.candidates import Candidate, Refusal
from swarmd.publish.changes import NewGoals
from swarmd.runtime.process import MB
from swarmd.runtime.reports import Report
from swarmd.runtime.text import decode
from swarmd.store import outbox

GOALS_PER_PULL = 50


async def goals_add(daemon: Daemon, files: dict[str, str]) -> Report:
    """`files` has each one's bytes as Latin-1, since the daemon's user may not be able to read them."""
    parts = daemon.parts
    if daemon.dispatcher.name not in daemon.arms:
        raise ConfigError("prove.enabled: the running daemon neither proves nor sources, so stop it to add goals")
    await daemon.watcher.look()
    admission = Admission(parts, await parts.lean.project(parts.reader, parts.reader.snapshot))
    await admission.consider(await anyio.to_thread.run_sync(_offered, files))
    goals = await admission.unique_on(await parts.reader.fetch())
    size = len(goals) if parts.settings.lands_directly else GOALS_PER_PULL
    pulls = []
    for start in range(0, len(goals), size or 1):
        change = NewGoals(f"goals-{os.urandom(3).hex()}", tuple(goals[start : start + size]), is_sourced=False)
        pulls += await _published(daemon, await parts.store.run(change.store))
    refused = [asdict(refusal) for refusal in admission.refused]
    added = [goal.id for goal in goals]
    warnings = [{"id": id, "reason": doubt} for id in added for doubt in admission.doubts.get(id, ())]
    return {"added": added, "refused": refused, "warnings": warnings, "pulls": pulls, "exit": int(bool(refused))}


async def source(daemon: Daemon, if_pool_empty: bool, cycles: int, theme: str | None, max_goals: int | None) -> Report:
    if not (sourcer := daemon.sourcer):
        raise ConfigError("sourcing.enabled: sourcing is switched off, or this is a fork")
    await daemon.take_stock()
    found = nothing_sourced()
    for _ in range(cycles):
        outcome = await sourcer.standstill() or await sourcer.cycle(Order(if_pool_empty, False, theme, max_goals))
        if not isinstance(outcome, Harvest):
            return found | {"reason": outcome.reason, "exit": Outage.exit_code if outcome.outage else 0}
        found["cycles"] += 1
        found["added"] += outcome.added
        found["refused"] += map(asdict, outcome.refused)
        if outcome.entry:
            found["pulls"] += await _published(daemon, outcome.entry)
            await sourcer.tend_lease()
        if outcome.failure:
            return found | {"reason": outcome.failure, "exit": 1}
    return found


def _offered(files: dict[str, str]) -> list[Candidate | Refusal]:
    offered: list[Candidate | Refusal] = []
    for name, content in files.items():
        data = content.encode("latin-1")
        try:
            if name.lower().endswith(".lean"):
                offered.append(candidates.from_file(name, data))
            else:
                found = candidates.parse_candidates(decode(data, name, 32 * MB), name)
                offered += found or [Refusal(name, "it holds no goal")]
        except WorkError as error:
            offered.append(Refusal(name, str(error)))
    return offered


async def _published(daemon: Daemon, entry_id: int) -> list[int]:
    """Waits until the change is on main or in a pull request, and gives that one's number."""
    parts, dispatcher = daemon.parts, daemon.dispatcher
    await parts.courier.send(entry_id)
    parts.nudge()
    while found := await parts.store.run(outbox.entries, entry_id):
        progress = found[0].progress
        if progress.pull:
            return [progress.pull]
        has_stopped = dispatcher.is_settled and (dispatcher.rest.outage or not dispatcher.rest.unfinished)
        if progress.problem or has_stopped:
            if parts.door.is_rehearsing:
                break
            raise Outage(f"the goals are stored, but not yet published: {progress.problem or dispatcher.rest.reason}")
        with anyio.move_on_after(1):
            await parts.next_announcement()
    return []
