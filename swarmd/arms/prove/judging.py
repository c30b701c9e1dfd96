"""Whether a goal is worth working on, and whether a proposed proof of it may be published."""

import contextlib

from swarmd.arms.parts import PREPARING_SECONDS, Parts
from swarmd.arms.prove.attempt import Attempt
from swarmd.errors import Outage, WorkError
from swarmd.lean import house_rules
from swarmd.pool.lean_text import refuse_added_code
from swarmd.pool.statement import declared_name, statement_hash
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
    declared_name(source)
    for path in (project.layout.module_path(goal.id), project.layout.index_path(statement_hash(source))):
        project.consulted.add(path)
        if entry := snapshot.index.get(path):
            raise WorkError(f"its statement hash collides with that of {entry.goal}")
        if path in snapshot.blobs or path in snapshot.invalid:
            raise WorkError(f"{path} exists already")
    if snapshot.has_house_rules:
        project.consulted.add(record := f"goals/{goal.id}.aisp")
        main = Main(parts.reader, snapshot, parts.agent, parts.clock.now())
        await main.check_hygiene(await parts.reader.files(snapshot, [record]))
        project.consulted.discard(record)  # a demotion changes it, and must not wipe what is known
    await house_rules.check_goal(project, attempt.statement, goal.id)


async def objection(attempt: Attempt, proof: str) -> str | None:
    try:
        refuse_added_code(attempt.statement.source, proof)
        compiled = await attempt.project.verify(attempt.statement, proof)
        await house_rules.check_proof(attempt.project, attempt.statement, proof, compiled)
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
    if reason := await objection(attempt, proposal.output):
        log.info("proof.refused", message=f"Refused a proof of {goal.id}: {reason[:300]}", run=proposal.run_id)
        await attempt.refuse(Task.PROVE, proposal, reason)
        return False
    proof = Proof.verified(
        goal.id, proposal.output, await attempt.provenance(proposal), attempt.project, attempt.statement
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
