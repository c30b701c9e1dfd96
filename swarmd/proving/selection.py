"""Which goal is next, and what holds each of the others."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from swarmd.goals.changes import VIABLE
from swarmd.goals.snapshot import Goal, Snapshot, Status
from swarmd.goals.source import Claim
from swarmd.proving import retry_policy
from swarmd.proving.retry_policy import GoalState, Prover
from swarmd.proving.shards import is_in_shard
from swarmd.runtime.blocked import Blocked, Cause, earliest
from swarmd.runtime.clock import stamp
from swarmd.runtime.supervisor import ArmState, StepResult


class Why(StrEnum):
    """The kinds of hold, each phrased to follow a number of goals."""

    NOT_OPEN = "not open"
    TRANSLATE = "left to translators"
    INDEXED = "already indexed"
    OUT_OF_SCOPE = "outside the requested goal"
    RUNNING = "being proved"
    IN_FLIGHT = "on the way to main"
    CLAIMED = "claimed by others"
    SKIPPED = "skipped"
    GIVEN_UP = "given up on"
    PARKED = "parked"
    BACKOFF = "backing off"
    ENVIRONMENT = "waiting for an environment"
    INTERRUPTED = "to be tried again shortly"
    PROVIDERS = "waiting for a provider"


UNWORKABLE = (Why.TRANSLATE, Why.INDEXED, Why.SKIPPED, Why.GIVEN_UP)  # nothing that this daemon does will close these


class Hold(NamedTuple):
    """Why a goal is not worked on now."""

    why: Why
    blocked: Blocked


@dataclass(frozen=True)
class Scope:
    """What `swarmd prove` has asked for."""

    goal: str | None = None  # this goal and its sub-goals go first
    is_exclusive: bool = False  # and no other is worked on

    def includes(self, goal_id: str, snapshot: Snapshot) -> bool:
        return self.goal is None or goal_id.startswith(f"{self.goal}-") or self.goal in snapshot.lineage(goal_id)


@dataclass(frozen=True)
class SelectionFacts:
    """The tables are keyed by goal, unless they say otherwise."""

    snapshot: Snapshot
    now: float
    provers: Sequence[Prover]
    states: Mapping[str, GoalState] = field(default_factory=dict)
    running: frozenset[str] = frozenset()
    in_flight: Mapping[str, str] = field(default_factory=dict)  # where its change is
    claims: Mapping[str, Claim] = field(default_factory=dict)  # other agents'
    interrupted: Mapping[str, Hold] = field(default_factory=dict)  # waits that only this process knows of
    unjudged: frozenset[str] = frozenset()  # goals with a paid answer that awaits the verifier
    environments: Mapping[str, Hold] = field(default_factory=dict)  # by project folder
    max_rounds: int = 3
    recovery: bool = True  # parked goals are tried once no other is left
    scope: Scope = field(default_factory=Scope)
    shard: tuple[str, int] | None = None  # this agent and the number of shards, in a fork

    def state(self, goal: Goal) -> GoalState:
        return retry_policy.current_state(self.states.get(goal.id), goal, self.snapshot)

    def affinity(self, goal: Goal) -> int:
        state = self.states.get(goal.id)
        return goal.aff - (state.demoted if state else 0)

    def is_parked(self, goal: Goal) -> bool:
        return self.affinity(goal) < VIABLE and goal.id != self.scope.goal


@dataclass(frozen=True)
class Choice:
    free: list[Goal]  # the first in line
    holds: list[tuple[str, Hold]]  # goals that were passed over; of many alike, the first to be freed may stand for all
    counts: Counter[Why]  # of every goal that was passed over


def why_not_free(goal: Goal, facts: SelectionFacts) -> Hold | None:
    """Why the goal may not be worked on now, or None if it is free."""
    return _hold_on_main(goal, facts.snapshot) or _hold_by_others(goal, facts) or _hold_from_its_past(goal, facts)


def _hold_on_main(goal: Goal, snapshot: Snapshot) -> Hold | None:
    if goal.status is Status.BLOCKED:
        waiting = ", ".join(sub for sub in snapshot.subs.get(goal.id, ()) if sub not in snapshot.proofs)
        return Hold(Why.NOT_OPEN, Blocked("it is blocked", f"proofs of its sub-goals: {waiting or 'none left'}"))
    if goal.status is not Status.OPEN:
        return Hold(Why.NOT_OPEN, Blocked(f"it is {goal.status}", "nothing"))
    if goal.phase != "prove":
        return Hold(Why.TRANSLATE, Blocked("it is a translate goal", "a translator"))
    if goal.id in snapshot.proofs:
        return Hold(Why.INDEXED, Blocked(f"{snapshot.proofs[goal.id]} says it is proved", "correcting its record"))
    return None


def _hold_by_others(goal: Goal, facts: SelectionFacts) -> Hold | None:
    scope, claim = facts.scope, facts.claims.get(goal.id)
    if scope.is_exclusive and not scope.includes(goal.id, facts.snapshot):
        return Hold(Why.OUT_OF_SCOPE, Blocked(f"only {scope.goal} was asked for", "the end of that request"))
    if goal.id in facts.running:
        return Hold(Why.RUNNING, Blocked("it is being proved now", "the end of that run"))
    if goal.id in facts.in_flight:
        return Hold(Why.IN_FLIGHT, Blocked(facts.in_flight[goal.id], "that change landing or being dropped"))
    if claim and facts.now <= claim.expires:
        return Hold(Why.CLAIMED, Blocked(f"{claim.agent} has claimed it", "its release or expiry", claim.expires + 1))
    return None


def _hold_from_its_past(goal: Goal, facts: SelectionFacts) -> Hold | None:
    retry = f"`swarmd retry {goal.id}`"
    if facts.is_parked(goal) and not facts.recovery:
        return Hold(Why.PARKED, Blocked(f"its affinity is {facts.affinity(goal)}", "`prove.recovery = true`"))
    state = facts.state(goal)
    if state.skipped:
        return Hold(Why.SKIPPED, Blocked(state.skipped, f"a fix on main, or {retry}"))
    if goal.id in facts.unjudged:  # judging what is paid for needs no provider and no turn
        return _hold_by_this_host(goal, facts)
    provers = retry_policy.yet_to_try(facts.provers, state, facts.max_rounds)
    if not provers:
        reason = f"{', '.join(prover.name for prover in facts.provers)} could not prove it: {state.error[:200]}"
        return Hold(Why.GIVEN_UP, Blocked(reason, f"a stronger provider in prove.providers, or {retry}"))
    if facts.now < state.not_before:
        return Hold(Why.BACKOFF, Blocked(f"its last round failed: {state.error[:200]}", retry, state.not_before))
    return _hold_by_this_host(goal, facts) or _hold_for_provers(provers)


def _hold_by_this_host(goal: Goal, facts: SelectionFacts) -> Hold | None:
    interrupted = facts.interrupted.get(goal.id)
    if interrupted and facts.now < (interrupted.blocked.until or math.inf):
        return interrupted
    if facts.environments:
        return facts.environments.get(facts.snapshot.project_of(goal.id))
    return None


def _hold_for_provers(provers: Sequence[Prover]) -> Hold | None:
    waits = [prover.unavailable for prover in provers if prover.unavailable]
    if len(waits) < len(provers):
        return None
    return Hold(Why.PROVIDERS, min(waits, key=lambda blocked: blocked.until or math.inf))


def ranked(goals: Iterable[Goal], facts: SelectionFacts) -> list[Goal]:
    """These goals in the order in which they are wanted."""
    snapshot = facts.snapshot

    def rank(goal: Goal) -> tuple[bool, bool, bool, int, int, str]:
        is_unasked = not facts.scope.includes(goal.id, snapshot)
        is_parked = facts.is_parked(goal)
        is_foreign = facts.shard is not None and not is_in_shard(goal.id, *facts.shard)
        unproved_deps = 0 if is_parked else sum(dep not in snapshot.proofs for dep in goal.deps)
        return is_unasked, is_parked, is_foreign, -facts.affinity(goal), unproved_deps, goal.id

    return sorted(goals, key=rank)


def choose(goals: Iterable[Goal], facts: SelectionFacts, most: int) -> Choice:
    """The first `most` of these goals that are free, and what holds each that was passed over."""
    free, holds = [], []
    for goal in ranked(goals, facts):
        if held := why_not_free(goal, facts):
            holds.append((goal.id, held))
            continue
        free.append(goal)
        if len(free) == most:
            break
    return Choice(free, holds, Counter(held.why for _, held in holds))


def why_none_is_free(choice: Choice) -> StepResult:
    """What the prove arm says when every open goal is held."""
    holds = [(goal_id, held) for goal_id, held in choice.holds if held.why is not Why.OUT_OF_SCOPE]
    if not holds:
        return StepResult(ArmState.IDLE, "no open goal")
    waits = [held.blocked for _, held in holds]
    until = earliest(*(blocked.until for blocked in waits))
    is_final = until is None and all(held.why in UNWORKABLE for _, held in holds)
    return StepResult(
        ArmState.IDLE if is_final else ArmState.WAITING,
        f"no goal to work on: {_describe(holds, choice.counts)}",
        until,
        outage=any(blocked.is_outage for blocked in waits),
        unfinished=any(blocked.cause is Cause.BRIEF for blocked in waits),
    )


def _describe(holds: Sequence[tuple[str, Hold]], counts: Counter[Why]) -> str:
    """For example: `2 skipped (a: it does not compile), 1 backing off (b: ...)`."""
    groups: dict[Why, list[tuple[str, Blocked]]] = {}
    for goal_id, held in holds:
        groups.setdefault(held.why, []).append((goal_id, held.blocked))
    clauses = []
    for why, group in groups.items():
        goal_id, blocked = min(group, key=lambda pair: pair[1].until or math.inf)
        until = f", until {stamp(blocked.until)}" if blocked.until else ""
        clauses.append(f"{counts[why]} {why} ({goal_id}: {blocked.reason[:240]}{until})")
    return ", ".join(clauses)
