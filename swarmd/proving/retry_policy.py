"""Who may try a goal next, and what each failure leaves behind.

A *round* gives each provider one *turn*, from the cheapest up. A model's turn is up to `prove.attempts` runs. A
deterministic provider's is one run, which is not repeated until the goal or the provider changes. When a round has
failed, the goal waits before the next, and after `prove.rounds` of them it is given up on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from swarmd.goals.changes import DEMOTION
from swarmd.goals.snapshot import Goal, Snapshot
from swarmd.runtime.backoff import backoff
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.clock import DAY

FIRST_BACKOFF = 1800


@dataclass(frozen=True)
class GoalState:
    """What this daemon has learnt about a goal. It lapses when the goal's inputs change. It is stored as JSON."""

    inputs: tuple[str, ...] = ()  # the files that it rests on
    fingerprint: str = ""  # of those files, when it was learnt
    skipped: str = ""  # why nothing may be spent on the goal
    tried: tuple[str, ...] = ()  # signatures of the provers that have had their turn this round
    attempts: dict[str, int] = field(default_factory=dict)  # failed runs this round, by prover
    rounds: int = 0  # that have failed
    played: tuple[str, ...] | None = None  # `Prover.model_key` of those who had these rounds; None stands for any
    not_before: float = 0
    error: str = ""  # why the last answer was refused
    demoted: int = 0  # affinity lost here alone, where demotions are not published


@dataclass(frozen=True)
class Prover:
    """A provider in `prove.providers`."""

    name: str
    signature: str  # changes when an earlier answer may no longer hold
    deterministic: bool
    unavailable: Blocked | None = None
    model: str = ""

    @property
    def model_key(self) -> str:
        """Unlike the signature, it outlasts a corrected price or a moved key, which deserve no more rounds."""
        return f"{self.name} {self.model}"


def state_fingerprint(snapshot: Snapshot, goal: Goal, inputs: Sequence[str]) -> str:
    return snapshot.fingerprint([goal.lean, *inputs, *snapshot.proved_helpers(goal)])


def current_state(stored: GoalState | None, goal: Goal, snapshot: Snapshot) -> GoalState:
    """The stored state, or a fresh one where its inputs have changed since."""
    if stored is None:
        return GoalState()
    if stored.fingerprint != state_fingerprint(snapshot, goal, stored.inputs):
        return GoalState(demoted=stored.demoted)
    return stored


def yet_to_try(provers: Sequence[Prover], state: GoalState, max_rounds: int) -> list[Prover]:
    """The provers that have not had their turn in this round, and still have a round to go."""

    def is_out_of_rounds(prover: Prover) -> bool:
        had_the_rounds = state.played is None or prover.model_key in state.played
        return not prover.deterministic and had_the_rounds and state.rounds >= max_rounds

    return [prover for prover in provers if prover.signature not in state.tried and not is_out_of_rounds(prover)]


def failed_runs(state: GoalState, prover: Prover) -> int:
    return state.attempts.get(prover.name, 0)


def after_failed_run(state: GoalState, prover: Prover) -> GoalState:
    return replace(state, attempts={**state.attempts, prover.name: failed_runs(state, prover) + 1})


def after_turn(state: GoalState, prover: Prover) -> GoalState:
    return replace(state, tried=(*state.tried, prover.signature))


def after_free_round(state: GoalState, provers: Sequence[Prover]) -> GoalState:
    """The state after a round in which no model failed. That says nothing about the goal, so it does not count."""
    return replace(state, tried=tuple(prover.signature for prover in provers), attempts={}, not_before=0)


def after_paid_round(state: GoalState, provers: Sequence[Prover], now: float, demotes_here: bool) -> GoalState:
    """The state after a round in which a model failed. `demotes_here` says that main will not be told."""
    return replace(
        state,
        tried=tuple(prover.signature for prover in provers if prover.deterministic),
        attempts={},
        rounds=state.rounds + 1,
        played=tuple({*(state.played or ()), *(prover.model_key for prover in provers)}),
        not_before=now + backoff(state.rounds + 1, FIRST_BACKOFF, DAY),
        demoted=state.demoted + (DEMOTION if demotes_here else 0),
    )
