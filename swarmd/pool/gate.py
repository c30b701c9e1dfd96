"""Whether a sourcing cycle may be spent."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from swarmd.pool.selection import Hold
from swarmd.pool.snapshot import Snapshot
from swarmd.runtime.backoff import backoff
from swarmd.runtime.clock import DAY, stamp


@dataclass(frozen=True)
class SourcingLease:
    """Kept on the origin, so that every host shares one sourcer, one backoff and one daily count."""

    owner: str | None = None
    expires: float = 0
    cycles: tuple[float, ...] = ()
    fruitless: int = 0
    not_before: float = 0
    commit: str | None = None  # where it was read, which is what its successor must replace

    def taken(self, owner: str, now: float, seconds: float, is_new: bool = True) -> "SourcingLease":
        """Counts a new cycle as fruitless in advance, so that a crash cannot make it free."""
        held = replace(self, owner=owner, expires=now + seconds)
        cycles = (*(began for began in self.cycles if began > now - DAY), now)
        not_before = now + backoff(self.fruitless + 1, first=300, most=6 * 3600)
        return replace(held, cycles=cycles, fruitless=self.fruitless + 1, not_before=not_before) if is_new else held

    def fruitful(self) -> "SourcingLease":
        return replace(self, fruitless=0, not_before=0)

    def released(self) -> "SourcingLease":
        return replace(self, owner=None, expires=0)


@dataclass(frozen=True)
class GateFacts:
    snapshot: Snapshot
    now: float
    agent: str
    lease: SourcingLease = field(default_factory=SourcingLease)
    in_flight: str | None = None  # where an earlier cycle's result is
    unworkable: Mapping[str, Hold] = field(default_factory=dict)
    ignore_unworkable: bool = False
    cycles_per_day: int = 12


@dataclass(frozen=True)
class Closed:
    reason: str
    release: str
    until: float | None = None
    is_idle: bool = False  # there is simply nothing to source for
    outage: bool = False


def open_goals_reason(count: int) -> str:
    return f"{count} open goal(s) still to solve"


def pool_gate(facts: GateFacts) -> Closed | None:
    snapshot = facts.snapshot
    stuck = [goal.id for goal in snapshot.open if goal.id in facts.unworkable] if facts.unworkable else []
    if count := len(snapshot.open) - (len(stuck) if facts.ignore_unworkable else 0):
        if not stuck or facts.ignore_unworkable:
            return Closed(open_goals_reason(count), "their proofs", is_idle=True)
        names = ", ".join(stuck[:5]) + (f" and {len(stuck) - 5} more" if len(stuck) > 5 else "")
        remedy = "prove or remove them, add a stronger provider, or set sourcing.ignore_unworkable = true"
        return Closed(f"{open_goals_reason(count)}; this daemon cannot prove {names}: {remedy}", remedy)
    for path, cause in snapshot.invalid.items():
        reason = f"{len(snapshot.invalid)} unreadable record(s) may hide open goals: {path}: {cause}"
        return Closed(reason, "a fix on main")
    return swarm_gate(snapshot)


def swarm_gate(snapshot: Snapshot) -> Closed | None:
    if snapshot.is_swarm:
        return None
    return Closed("this is not a swarm repository: main has no goals/ folder", "`swarmd goals add`")


def flight_gate(facts: GateFacts) -> Closed | None:
    lease = facts.lease
    if facts.in_flight:
        return Closed(f"sourcing is in flight: {facts.in_flight}", "that change landing or being closed")
    if lease.owner not in (None, facts.agent) and facts.now < lease.expires:
        return Closed(f"sourcing is in flight on {lease.owner}", "the end of that cycle", lease.expires)
    return None


def pace_gate(facts: GateFacts) -> Closed | None:
    lease = facts.lease
    today = sorted(began for began in lease.cycles if began > facts.now - DAY)
    if len(today) >= facts.cycles_per_day:
        until = today[-facts.cycles_per_day] + DAY
        reason = f"the daily cap of {facts.cycles_per_day} cycle(s) is reached, until {stamp(until)}"
        return Closed(reason, "time, or a higher sourcing.cycles_per_day", until)
    if facts.now < lease.not_before:
        reason = f"backing off after {lease.fruitless} fruitless cycle(s), until {stamp(lease.not_before)}"
        return Closed(reason, "time, or `swarmd source`", lease.not_before)
    return None
