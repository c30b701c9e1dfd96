"""A round on one claimed goal: providers from the cheapest up, then a split or a demotion."""

from dataclasses import replace

from swarmd.arms.prove.asking import ask
from swarmd.arms.prove.attempt import Attempt, Verdict
from swarmd.arms.prove.judging import accept
from swarmd.arms.prove.splitting import split
from swarmd.pool import selection
from swarmd.pool.layouts import new_run_id
from swarmd.pool.selection import Facts, Prover
from swarmd.providers.base import Task
from swarmd.providers.runner import OverCap, Unavailable
from swarmd.publish.changes import Change, Decomposition, Demotion
from swarmd.runtime.backoff import backoff
from swarmd.runtime.clock import DAY
from swarmd.runtime.logs import log
from swarmd.store.database import Transaction
from swarmd.store.notes import goal_states, orphans, recompositions
from swarmd.store.spool import Proposal


async def play(attempt: Attempt, facts: Facts) -> Verdict:
    if await _proved_from_what_is_kept(attempt):
        return Verdict.PROVED
    provers = facts.untried(attempt.state) if facts.now >= attempt.state.not_before else []
    is_complete = bool(provers)
    for prover in provers:
        try:
            if await _turn(attempt, prover):
                return Verdict.PROVED
        except Unavailable:
            is_complete = False
            continue
        except OverCap as error:
            await attempt.remember(error=str(error))
        # The last turn of a round is noted only with its conclusion, which a crash must not skip.
        if not (is_complete and prover is provers[-1]):
            await attempt.remember(tried=(*attempt.state.tried, prover.signature))
    return await _conclude(attempt, facts) if is_complete else Verdict.POSTPONED


async def _proved_from_what_is_kept(attempt: Attempt) -> bool:
    parts, goal_id = attempt.parts, attempt.goal.id
    orphan = await parts.store.run(orphans.get, goal_id)
    for proposal in (parts.runner.spool.get(Task.PROVE, goal_id), orphan, await _recomposition(attempt)):
        if proposal and await accept(attempt, proposal):
            return True
    if orphan:  # another statement has its id now
        await parts.store.run(orphans.drop, goal_id)
    return False


async def _recomposition(attempt: Attempt) -> Proposal | None:
    parts, goal_id = attempt.parts, attempt.goal.id
    if not attempt.project.snapshot.subs_proved(goal_id):
        return None
    source = await parts.store.run(recompositions.get, goal_id)
    return Proposal(new_run_id(parts.clock.now()), "recomposition", source) if source else None


async def _turn(attempt: Attempt, prover: Prover) -> bool:
    allowed = 1 if prover.deterministic else attempt.parts.settings.prove.attempts
    while (failed := attempt.state.attempts.get(prover.name, 0)) < allowed:
        ran = await ask(attempt, prover.name, Task.PROVE, rung=failed)
        if ran.proposal.output and await accept(attempt, ran.proposal):
            return True
        if ran.outcome.ending.is_outage:
            continue  # the runner now refuses to start it, and that ends this turn
        if not ran.proposal.output:
            attempt.state = replace(attempt.state, error=ran.outcome.detail or "it wrote no proof")
            attempt.previous = replace(ran.proposal, output=attempt.previous.output if attempt.previous else "")
        if prover.deterministic:
            break
        await attempt.remember(attempts={**attempt.state.attempts, prover.name: failed + 1})
    return False


async def _conclude(attempt: Attempt, facts: Facts) -> Verdict:
    """Every provider has had its turn. Only a model's failure says anything about the goal."""

    def note(tx: Transaction) -> None:
        goal_states.put(tx, goal_id, attempt.state)
        if recomposition:
            recompositions.put(tx, goal_id, recomposition)

    goal_id, state = attempt.goal.id, attempt.state
    if failed := [prover.name for prover in facts.provers if state.attempts.get(prover.name)]:
        change, recomposition = await _after_failure(attempt, failed)
        attempt.learn(
            tried=tuple(prover.signature for prover in facts.provers if prover.deterministic),
            attempts={},
            error=state.error,  # the proof's, rather than a refused split's
            rounds=state.rounds + 1,
            played=tuple({*(state.played or ()), *(prover.player for prover in facts.provers)}),
            not_before=attempt.parts.clock.now() + backoff(state.rounds + 1, 1800, DAY),
            demoted=state.demoted + (0 if change else selection.DEMOTION),
        )
    else:
        change, recomposition = None, ""
        attempt.learn(tried=tuple(prover.signature for prover in facts.provers), attempts={}, not_before=0)
    entry = await attempt.keep(Task.DECOMPOSE, change, note)
    log.info("goal.failed", message=f"Could not prove {goal_id}: {state.error[:300]}")
    await attempt.publish(entry)
    return Verdict.SPLIT if recomposition else Verdict.FAILED


async def _after_failure(attempt: Attempt, failed: list[str]) -> tuple[Change | None, str]:
    """A split, with its proof of the parent, or else a demotion. A fork keeps its demotions to itself."""
    goal_id, error, last = attempt.goal.id, attempt.state.error, attempt.previous
    by = await attempt.provenance(last if last and last.provider in failed else Proposal("", failed[-1], ""))
    by = replace(by, run_id=new_run_id(by.ended))
    if found := await split(attempt, failed[-1]):
        return Decomposition(goal_id, tuple(found[0]), by, error), found[1]
    return None if attempt.parts.settings.fork.upstream else Demotion(goal_id, by, error), ""
