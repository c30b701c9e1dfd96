"""The fix loop: the agent edits, code guards the edits and validates them, and failures go back to the agent."""

import re
from dataclasses import replace

from swarmd.arms.maintain.bench import Bench
from swarmd.arms.maintain.turn import GiveUp, Turn
from swarmd.jobs import guards
from swarmd.jobs.progress import Patch, Stage
from swarmd.jobs.results import Answer
from swarmd.jobs.text import one_line
from swarmd.providers.base import Task
from swarmd.runtime.process import MB
from swarmd.runtime.secrets import holds_secret

MOST_EDITS = 3  # agent runs in one repair, while validation fails
CONFLICT = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)


async def restore(turn: Turn, change: Patch) -> None:
    """Another host may have made it, or this one's mirror may have been rebuilt."""
    if not await turn.branches.has(change.commit) or not await turn.branches.has(change.base):
        await turn.branches.mirror.fetch()
        await turn.branches.unpack(change.pack)


async def keep(turn: Turn, change: Patch, **more: object) -> Patch:
    pack = await turn.branches.pack([change.start, change.commit], [change.origin, change.base])
    await turn.save(change=(kept := replace(change, pack=pack)), **more)
    return kept


async def finish(turn: Turn, change: Patch, *, may_edit: bool = True, **facts: object) -> Patch:
    """Takes the change from whatever stage it was stored at to `READY`."""
    await restore(turn, change)
    while change.stage is not Stage.READY:
        if change.stage is Stage.EDIT:
            change = await _edit(turn, change, may_edit, facts)
            continue
        failure = await _markers(turn, change) or await _bench(turn, change).validate()
        if failure and change.edits >= MOST_EDITS:
            turn.note(log=(*turn.progress.log, failure))
            raise GiveUp(f"the agent's change still fails validation after {change.edits} edit(s)")
        await turn.save(
            change=(change := replace(change, stage=Stage.EDIT if failure else Stage.READY, feedback=failure))
        )
    return change


def _bench(turn: Turn, change: Patch) -> Bench:
    return Bench(turn, change.commit, change.base, change.start)


async def _edit(turn: Turn, change: Patch, may_edit: bool, facts: dict[str, object]) -> Patch:
    branches, job, runner = turn.branches, turn.job, turn.parts.runner
    round = change.edits, turn.progress.marks
    answer, checkout, output = await _bench(turn, change).ask(
        Task.REPAIR, Answer, round, change=change, may_edit=may_edit, **facts
    )
    if objection := guards.against_plan(answer.actions, job, turn.rules):
        raise GiveUp(objection)
    if answer.outcome == "needs_human":
        raise GiveUp(f"the agent asks for a maintainer: {answer.summary[:1000]}")
    patch = await checkout.edits(runner.sandbox, output) if may_edit else b""
    tree = await branches.patched(change.commit, patch, runner.scratch) if patch else f"{change.commit}^{{tree}}"
    modes = await branches.modes(change.start, tree)
    if objection := guards.against_edits(modes, job, turn.rules):
        raise GiveUp(objection)
    for content in [*await branches.mirror.read_many([f"{tree}:{path}" for path in modes], 64 * MB), patch]:
        if isinstance(content, bytes) and holds_secret(content.decode(errors="replace")):
            raise GiveUp("the agent's edits hold a secret")
    title = change.title or one_line(answer.title or answer.summary, 72) or "Repair"
    is_changed = bool(modes or change.conflicts)
    edited = replace(
        change,
        commit=await branches.commit(tree, change.parents, title) if is_changed else change.start,
        stage=Stage.VALIDATE if is_changed else Stage.READY,
        edits=change.edits + 1,
        title=title,
        summary=change.summary or answer.summary[:4000],
    )
    return await keep(turn, edited, actions=tuple(answer.actions) or turn.progress.actions)


async def _markers(turn: Turn, change: Patch) -> str:
    contents = await turn.branches.mirror.read_many([f"{change.commit}:{path}" for path in change.conflicts], 64 * MB)
    pairs = zip(change.conflicts, contents, strict=True)
    left = [path for path, content in pairs if isinstance(content, bytes) and CONFLICT.search(content)]
    return f"Conflict markers are left in {', '.join(left)}." if left else ""
