"""The sourcing gate: whether a cycle may be spent, and whether its result may still be published."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from swarmd.goals.snapshot import Snapshot
from swarmd.goals.unsorry.paths import is_swarm
from swarmd.runtime.backoff import backoff
from swarmd.runtime.blocked import Blocked, Cause
from swarmd.runtime.clock import DAY, stamp

NAMED = 5  # unworkable goals in a reason


@dataclass(frozen=True)
class SourcingLease:
    """Kept on the origin as JSON, so that every host shares one sourcer, one backoff and one daily count."""

    owner: str | None = None
    expires: float = 0
    cycles: tuple[float, ...] = ()  # when each of the last day's began
    fruitless: int = 0  # cycles in a row that added no goal
    not_before: float = 0
    commit: str | None = None  # where it was read, which is what its successor must replace

    def held_by(self, owner: str, until: float) -> SourcingLease:
        return replace(self, owner=owner, expires=until)

    def with_cycle(self, now: float) -> SourcingLease:
        """Counts a new cycle, and as fruitless in advance, so that a crash cannot make it free."""
        cycles = (*(began for began in self.cycles if began > now - DAY), now)
        not_before = now + backoff(self.fruitless + 1, first=300, most=6 * 3600)
        return replace(self, cycles=cycles, fruitless=self.fruitless + 1, not_before=not_before)

    def fruitful(self) -> SourcingLease:
        return replace(self, fruitless=0, not_before=0)

    def released(self) -> SourcingLease:
        return replace(self, owner=None, expires=0)


@dataclass(frozen=True)
class CycleRequest:
    """What a cycle is asked to do, and how much of the gate applies to it. The default is the daemon's own."""

    if_pool_empty: bool = True
    after_prover: bool = True
    theme: str | None = None
    max_goals: int | None = None


@dataclass(frozen=True)
class GateFacts:
    snapshot: Snapshot
    now: float
    agent: str
    lease: SourcingLease = field(default_factory=SourcingLease)
    in_flight: str | None = None  # where an earlier cycle's result is
    is_prover_dry: bool = True  # on this snapshot; also where there is no prover
    is_paid_for: bool = False  # an earlier cycle's output is in the spool, so this one costs nothing
    unworkable: Collection[str] = ()
    ignore_unworkable: bool = False
    cycles_per_day: int = 12


def against_cycle(facts: GateFacts, request: CycleRequest) -> Blocked | None:
    """Why no cycle may start, or None when the gate is open."""
    if not request.if_pool_empty:
        return _against_repository(facts.snapshot) or _against_lease(facts)
    if blocked := _against_pool(facts):
        return blocked
    if request.after_prover and not facts.is_prover_dry:
        return Blocked("the prover has not run dry", "the prover finding nothing to do", cause=Cause.IDLE)
    return _against_earlier_result(facts) or _against_lease(facts) or _against_pace(facts)


def against_publishing(facts: GateFacts, request: CycleRequest, before: SourcingLease) -> Blocked | None:
    """Why a finished cycle's goals must wait. `before` is the lease that the cycle found, and replaced with its own."""
    if facts.lease.owner != facts.agent and facts.lease.commit != before.commit:
        return Blocked("another host took the sourcing lease over", "the end of its cycle", facts.now + 1)
    if not request.if_pool_empty:
        return None
    return _against_pool(facts) or _against_earlier_result(facts) or _against_lease(facts)


def _against_pool(facts: GateFacts) -> Blocked | None:
    snapshot = facts.snapshot
    unworkable = [goal.id for goal in snapshot.open if goal.id in facts.unworkable] if facts.unworkable else []
    count = len(snapshot.open) - (len(unworkable) if facts.ignore_unworkable else 0)
    reason = f"{count} open goal(s) still to solve"
    if count and unworkable and not facts.ignore_unworkable:
        more = f" and {len(unworkable) - NAMED} more" if len(unworkable) > NAMED else ""
        remedy = "prove or remove them, add a stronger provider, or set sourcing.ignore_unworkable = true"
        return Blocked(f"{reason}; this daemon cannot prove {', '.join(unworkable[:NAMED])}{more}: {remedy}", remedy)
    if count:
        return Blocked(reason, "their proofs", cause=Cause.IDLE)
    if snapshot.invalid:
        path, cause = next(iter(snapshot.invalid.items()))
        reason = f"{len(snapshot.invalid)} unreadable record(s) may hide open goals: {path}: {cause}"
        return Blocked(reason, "a fix on main")
    return _against_repository(snapshot)


def _against_repository(snapshot: Snapshot) -> Blocked | None:
    if is_swarm(snapshot):
        return None
    return Blocked("this is not a swarm repository: main has no goals/ folder", "`swarmd goals add`")


def _against_earlier_result(facts: GateFacts) -> Blocked | None:
    if facts.in_flight:
        return Blocked(f"sourcing is in flight: {facts.in_flight}", "that change landing or being closed")
    return None


def _against_lease(facts: GateFacts) -> Blocked | None:
    lease = facts.lease
    if lease.owner not in (None, facts.agent) and facts.now < lease.expires:
        return Blocked(f"sourcing is in flight on {lease.owner}", "the end of that cycle", lease.expires)
    return None


def _against_pace(facts: GateFacts) -> Blocked | None:
    if facts.is_paid_for:
        return None
    lease = facts.lease
    today = sorted(began for began in lease.cycles if began > facts.now - DAY)
    if len(today) >= facts.cycles_per_day:
        until = today[-facts.cycles_per_day] + DAY
        reason = f"the daily cap of {facts.cycles_per_day} cycle(s) is reached, until {stamp(until)}"
        return Blocked(reason, "time, or a higher sourcing.cycles_per_day", until)
    if facts.now < lease.not_before:
        reason = f"backing off after {lease.fruitless} fruitless cycle(s), until {stamp(lease.not_before)}"
        return Blocked(reason, "time, or `swarmd source`", lease.not_before)
    return None
