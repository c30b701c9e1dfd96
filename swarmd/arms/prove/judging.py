"""Whether a goal is worth working on, and whether a proposed proof of it may be published."""

import contextlib

import anyio

from swarmd.arms.parts import PREPARING_SECONDS, Parts
from swarmd.arms.prove.attempt import Attempt
from swarmd.errors import Outage, WorkError
from swarmd.lean import house_rules
from swarmd.lean.answers import publishable_module
from swarmd.pool.statement import statement_hash
from swarmd.providers.base import Task
from swarmd.publish.changes import Main, Proof
from swarmd.runtime.logs import log
from swarmd.runtime.secrets import for_publication
from swarmd.store import kills, runs
from swarmd.store.database import Transaction
from swarmd.store.notes import goal_states, orphans, recompositions
from swarmd.store.spool import Proposal


async def is_worth_claiming(attempt: Attempt) -> bool:
    """If not, the goal is skipped until main changes it."""
    attempt.work.enter("checking the goal", PREPARING_SECONDS)
    try:
        await _check_goal(attempt)
    except WorkError as error:
        log.warning("goal.skipped", message=f"Skipping {attempt.goal.id}: {error}")
        await attempt.remember(skipped=for_publication(str(error))[:1000])
        return False
    return True


async def _check_goal(attempt: Attempt) -> None:
    parts, goal, project, snapshot = attempt.parts, attempt.goal, attempt.project, attempt.project.snapshot
    if goal.lean not in snapshot.blobs:
        raise WorkError(f"its file {goal.lean} is missing")
    source = await parts.reader.text(snapshot, goal.lean)
    attempt.statement = await project.statement(goal.id, source, goal.lean)
    _require_free(attempt, project.layout.module_path(goal.id))
    if snapshot.has_house_rules:
        sha = await anyio.to_thread.run_sync(statement_hash, source)
        _require_free(attempt, project.layout.index_path(sha))
        project.consulted.add(record := f"goals/{goal.id}.aisp")
        main = Main(parts.reader, snapshot, parts.agent, parts.clock.now())
        await main.check_hygiene(await parts.reader.files(snapshot, [record]))
        project.consulted.discard(record)  # a demotion changes it, and must not wipe what is known
    await house_rules.check_goal(project, attempt.statement, goal.id)


def _require_free(attempt: Attempt, path: str) -> None:
    """Refuses the goal if main has a file where its proof would make one."""
    snapshot = attempt.project.snapshot
    attempt.project.consulted.add(path)
    if entry := snapshot.index.get(path):
        raise WorkError(f"its statement hash collides with that of {entry.goal}")
    if path in snapshot.blobs or path in snapshot.invalid:
        raise WorkError(f"{path} exists already")


async def objection(attempt: Attempt, answer: str) -> str | None:
    """Why this answer would be refused, if it would."""
    try:
        await publishable_module(attempt.project, attempt.statement, answer)
    except WorkError as error:
        return str(error)
    return None


async def accept(attempt: Attempt, proposal: Proposal) -> bool:
    """A sound proof is stored, then published."""

    def close_the_books(tx: Transaction) -> None:
        runs.judge(tx, proposal.run_id, "proved")
        for notes in (goal_states, recompositions, orphans, kills.counts):
            notes.drop(tx, goal.id)

    goal = attempt.goal
    attempt.work.enter("verifying", PREPARING_SECONDS)
    try:
        module = await publishable_module(attempt.project, attempt.statement, proposal.output)
    except WorkError as error:
        log.info("proof.refused", message=f"Refused a proof of {goal.id}: {str(error)[:300]}", run=proposal.run_id)
        await attempt.refuse(Task.PROVE, proposal, str(error))
        return False
    proof = await Proof.verified(
        goal.id, module, await attempt.provenance(proposal), attempt.project, attempt.statement
    )
    entry = await attempt.keep(Task.PROVE, proof, close_the_books)
    log.info("goal.proved", message=f"Proved {goal.id} with {proposal.provider}.", run=proposal.run_id)
    await attempt.publish(entry)
    return True


async def count_kill(parts: Parts, goal_id: str) -> None:
    """What is kept for a goal is judged before anything else, so one that gets Lean killed would hold it for ever."""
    with contextlib.suppress(Outage):
        if await parts.store.run(kills.is_one_too_many, goal_id):
            log.warning(
                "proof.dropped", message=f"Lean was killed {kills.MOST} times on {goal_id}; starting it afresh."
            )
            for task in (Task.PROVE, Task.DECOMPOSE):
                parts.runner.spool.drop(task, goal_id)
            for notes in (orphans, kills.counts):
                await parts.store.run(notes.drop, goal_id)
