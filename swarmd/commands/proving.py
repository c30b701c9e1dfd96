"""`swarmd prove`: points the prove arm at what was asked for, and waits for the end of that."""

from collections import Counter
from dataclasses import replace

import anyio

from swarmd.arms.prove.attempt import Verdict
from swarmd.daemon import Daemon
from swarmd.errors import ConfigError, Outage
from swarmd.pool import selection
from swarmd.pool.selection import Why
from swarmd.runtime.reports import Report
from swarmd.runtime.supervisor import State
from swarmd.status.explain import explain_goal
from swarmd.store.database import Transaction
from swarmd.store.notes import goal_states

WILL_PASS = (Why.RUNNING, Why.IN_FLIGHT, Why.CLAIMED, Why.ENVIRONMENT, Why.SETBACK)


async def prove(daemon: Daemon, goal: str | None, once: bool) -> Report:
    parts, prover = daemon.parts, daemon.prover
    if prover.name not in daemon.arms:
        raise ConfigError("prove.enabled: the prove arm is switched off")
    async with prover.steering:
        await daemon.watcher.look()
        if goal:
            await explain_goal(prover, goal)  # refuses an unknown id
            await parts.store.run(_end_backoff, goal)
        before, concluded, prover.survey.scope = Counter(prover.verdicts), prover.concluded, goal
        prover.wake.set()
        try:
            while not (reason := await _has_finished(daemon, goal, concluded + 1 if once else None)):
                with anyio.move_on_after(1):
                    await parts.next_announcement()
        finally:
            prover.survey.scope = None
    done = prover.verdicts - before
    is_proved = goal in parts.reader.snapshot.proofs or parts.door.is_rehearsing
    has_advanced = done[Verdict.PROVED] or done[Verdict.SPLIT]
    has_failed = not (is_proved or (once and has_advanced)) if goal else done[Verdict.FAILED] and not has_advanced
    counts = {verdict.value: done[verdict] for verdict in Verdict if verdict is not Verdict.POSTPONED}
    return counts | {"reason": reason, "exit": int(bool(has_failed))}


async def _has_finished(daemon: Daemon, goal_id: str | None, enough: int | None) -> str | None:
    prover, dispatcher = daemon.prover, daemon.dispatcher
    if goal_id in daemon.parts.reader.snapshot.proofs and goal_id not in prover.working:
        return f"{goal_id} is proved"
    has_enough = enough is not None and prover.concluded >= enough
    if not ((prover.is_settled or (has_enough and prover.limit is None)) and dispatcher.is_settled):
        return None
    if outage := next((arm.rest for arm in (dispatcher, prover) if arm.rest.outage), None):
        raise Outage(outage.reason)
    if has_enough and not dispatcher.rest.unfinished:
        return "one goal was asked for"
    if prover.rest.unfinished or dispatcher.rest.unfinished:
        return None
    if goal_id and not daemon.parts.door.is_rehearsing:
        facts = await prover.survey.facts()
        tree = (goal for goal in facts.snapshot.open if selection.in_scope(goal.id, goal_id, facts.snapshot))
        holds = [selection.hold(goal, facts) for goal in tree]
        if goal_id in facts.in_flight or any(held is None or held.why in WILL_PASS for held in holds):
            return prover.rest.reason if prover.rest.state is State.PAUSED else None
    return prover.rest.reason


def _end_backoff(tx: Transaction, goal_id: str) -> None:
    if state := goal_states.get(tx, goal_id):
        goal_states.put(tx, goal_id, replace(state, not_before=0))
