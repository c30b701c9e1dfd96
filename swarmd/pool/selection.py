"""Which goal is next, and what holds each of the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from swarmd.pool.records import Claim, Goal, Status
from swarmd.pool.snapshot import Snapshot
from swarmd.runtime.clock import stamp

VIABLE = -5
DEMOTION = 10


@dataclass(frozen=True)
class GoalState:
    """What this daemon has learnt about a goal. It lapses when the goal's inputs change."""

    inputs: tuple[str, ...] = ()  # the files that the lesson rests on
    fingerprint: str = ""
    skipped: str = ""  # why nothing may be spent on it
    tried: tuple[str, ...] = ()  # signatures of the providers that have had their turn this round
    attempts: dict[str, int] = field(default_factory=dict)  # failed ones this round, by provider
    rounds: int = 0
    played: tuple[str, ...] | None = None  # the players in those rounds; None stands for any
    not_before: float = 0
    error: str = ""
    demoted: int = 0  # affinity lost here alone, where demotions are not published


class Why(StrEnum):
    """Phrased to follow a number of goals."""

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
    SETBACK = "to be tried again shortly"
    PROVIDERS = "waiting for a provider"


@dataclass(frozen=True)
class Hold:
    why: Why
    reason: str
    release: str  # what would end it
    until: float | None = None
    outage: bool = False

    @property
    def is_unworkable(self) -> bool:
        """Nothing that this daemon does by itself will close the goal."""
        return self.why in (Why.TRANSLATE, Why.INDEXED, Why.SKIPPED, Why.GIVEN_UP)


@dataclass(frozen=True)
class Prover:
    name: str
    signature: str
    deterministic: bool
    unavailable: Hold | None = None
    model: str = ""

    @property
    def player(self) -> str:
        """Unlike the signature, it outlasts a corrected price or a moved key, which deserve no more rounds."""
        return f"{self.name} {self.model}"


@dataclass(frozen=True)
class Facts:
    snapshot: Snapshot
    now: float
    provers: Sequence[Prover]
    claims: Mapping[str, Claim] = field(default_factory=dict)  # other agents', by goal
    in_flight: Mapping[str, str] = field(default_factory=dict)  # goal: where its change is
    running: frozenset[str] = frozenset()
    states: Mapping[str, GoalState] = field(default_factory=dict)
    environments: Mapping[str, Hold] = field(default_factory=dict)  # by project folder
    setbacks: Mapping[str, Hold] = field(default_factory=dict)  # brief waits that are not the goal's fault
    unjudged: frozenset[str] = frozenset()  # goals with a paid proposal that awaits the verifier
    max_rounds: int = 3
    recovery: bool = True
    scope: str | None = None  # this goal's tree goes first
    scope_only: bool = False
    shard: tuple[str, int] | None = None  # this agent and the number of shards, in a fork

    def state(self, goal: Goal) -> GoalState:
        state = self.states.get(goal.id)
        if state and state.fingerprint == fingerprint(self.snapshot, goal, state.inputs):
            return state
        return GoalState(demoted=state.demoted if state else 0)

    def affinity(self, goal: Goal) -> int:
        state = self.states.get(goal.id)
        return goal.aff - (state.demoted if state else 0)

    def untried(self, state: GoalState) -> list[Prover]:
        def is_spent(prover: Prover) -> bool:
            has_played = state.played is None or prover.player in state.played
            return not prover.deterministic and has_played and state.rounds >= self.max_rounds

        return [prover for prover in self.provers if prover.signature not in state.tried and not is_spent(prover)]


def helpers(snapshot: Snapshot, goal: Goal) -> list[str]:
    """The goal's proved dependencies and sub-goals."""
    return [id for id in (*goal.deps, *snapshot.subs.get(goal.id, ())) if id in snapshot.proofs]


def fingerprint(snapshot: Snapshot, goal: Goal, inputs: Sequence[str]) -> str:
    return snapshot.fingerprint([goal.lean, *inputs, *helpers(snapshot, goal)])


def in_scope(goal_id: str, scope: str | None, snapshot: Snapshot) -> bool:
    return scope is None or goal_id.startswith(f"{scope}-") or scope in snapshot.lineage(goal_id)


def hold(goal: Goal, facts: Facts) -> Hold | None:
    snapshot, retry = facts.snapshot, f"`swarmd retry {goal.id}`"
    if goal.status is Status.BLOCKED:
        waiting = [sub for sub in snapshot.subs.get(goal.id, ()) if sub not in snapshot.proofs]
        return Hold(Why.NOT_OPEN, "it is blocked", f"proofs of its sub-goals: {', '.join(waiting) or 'none left'}")
    if goal.status is not Status.OPEN:
        return Hold(Why.NOT_OPEN, f"it is {goal.status}", "nothing")
    if goal.phase != "prove":
        return Hold(Why.TRANSLATE, "it is a translate goal", "a translator")
    if goal.id in snapshot.proofs:
        return Hold(Why.INDEXED, f"{snapshot.proofs[goal.id]} says it is proved", "correcting its record")
    if facts.scope_only and not in_scope(goal.id, facts.scope, snapshot):
        return Hold(Why.OUT_OF_SCOPE, f"only {facts.scope} was asked for", "the end of that request")
    if goal.id in facts.running:
        return Hold(Why.RUNNING, "it is being proved now", "the end of that run")
    if where := facts.in_flight.get(goal.id):
        return Hold(Why.IN_FLIGHT, where, "that change landing or being dropped")
    if (claim := facts.claims.get(goal.id)) and facts.now <= claim.expires:
        return Hold(Why.CLAIMED, f"{claim.agent} has claimed it", "its release or expiry", claim.expires + 1)
    if facts.affinity(goal) < VIABLE and not facts.recovery and goal.id != facts.scope:
        return Hold(Why.PARKED, f"its affinity is {facts.affinity(goal)}", "`prove.recovery = true`")
    state = facts.state(goal)
    if state.skipped:
        return Hold(Why.SKIPPED, state.skipped, f"a fix on main, or {retry}")
    provers, is_unjudged = facts.untried(state), goal.id in facts.unjudged
    if not provers and not is_unjudged:
        reason = f"{', '.join(prover.name for prover in facts.provers)} could not prove it: {state.error[:200]}"
        return Hold(Why.GIVEN_UP, reason, f"a stronger provider in prove.providers, or {retry}")
    if facts.now < state.not_before and not is_unjudged:
        return Hold(Why.BACKOFF, f"its last round failed: {state.error[:200]}", retry, state.not_before)
    if (setback := facts.setbacks.get(goal.id)) and facts.now < (setback.until or float("inf")):
        return setback
    if waiting_for := facts.environments and facts.environments.get(snapshot.project_of(goal.id)):
        return waiting_for
    pauses = [prover.unavailable for prover in provers if prover.unavailable]
    if len(pauses) == len(provers) and not is_unjudged:
        return min(pauses, key=lambda pause: pause.until or float("inf"))
    return None


def ranked(facts: Facts) -> list[Goal]:
    """Open goals in the order they are wanted: viable ones, then parked ones."""
    proofs = facts.snapshot.proofs

    def rank(goal: Goal) -> tuple[bool, bool, bool, int, int, str]:
        affinity = facts.affinity(goal)
        parked = affinity < VIABLE and goal.id != facts.scope
        missing = sum(dep not in proofs for dep in goal.deps) if goal.deps and not parked else 0
        foreign = bool(facts.shard and cksum(goal.id) % facts.shard[1] != cksum(facts.shard[0]) % facts.shard[1])
        return not in_scope(goal.id, facts.scope, facts.snapshot), parked, foreign, -affinity, missing, goal.id

    return sorted(facts.snapshot.open, key=rank)


def choose(facts: Facts, most: int) -> tuple[list[Goal], list[tuple[str, Hold]]]:
    """The first free goals, and what holds each goal that was passed over."""
    free, holds = [], []
    for goal in ranked(facts):
        if held := hold(goal, facts):
            holds.append((goal.id, held))
        else:
            free.append(goal)
            if len(free) == most:
                break
    return free, holds


def describe(holds: Sequence[tuple[str, Hold]]) -> str:
    """For example: `2 skipped (a: it does not compile), 1 backing off (b: ...)`."""
    groups: dict[Why, list[tuple[str, Hold]]] = {}
    for goal_id, held in holds:
        groups.setdefault(held.why, []).append((goal_id, held))
    parts = []
    for why, group in groups.items():
        goal_id, held = min(group, key=lambda pair: pair[1].until or float("inf"))
        until = f", until {stamp(held.until)}" if held.until else ""
        parts.append(f"{len(group)} {why} ({goal_id}: {held.reason[:240]}{until})")
    return ", ".join(parts)


def demoted(snapshot: Snapshot, goal: Goal) -> int:
    """The affinity after a failure. A parent whose sub-goals are proved is never parked by it."""
    lowered = goal.aff - DEMOTION
    return max(lowered, VIABLE) if snapshot.subs_proved(goal.id) else lowered


def cksum(text: str) -> int:
    """POSIX `cksum`, by which the swarm's forks shard goals. zlib's CRC is a different one."""
    data = text.encode()
    crc = 0
    for byte in data + len(data).to_bytes((len(data).bit_length() + 7) // 8, "little"):
        crc = ((crc << 8) & 0xFFFFFFFF) ^ _CRC_TABLE[(crc >> 24) ^ byte]
    return crc ^ 0xFFFFFFFF


def _crc_row(byte: int) -> int:
    crc = byte << 24
    for _ in range(8):
        crc = (crc << 1) ^ 0x104C11DB7 if crc & 0x80000000 else crc << 1
    return crc


_CRC_TABLE = [_crc_row(byte) for byte in range(256)]
