"""What the arms share."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import anyio

from swarmd.arms.catalogue import Catalogue
from swarmd.config import Settings
from swarmd.errors import Outage
from swarmd.forge.protocol import Forge
from swarmd.forge.pulls import OpenPulls
from swarmd.git.swarm import SwarmReader
from swarmd.lean.service import Lean
from swarmd.providers.runner import Runner
from swarmd.publish.claims import Claims
from swarmd.publish.courier import Courier
from swarmd.publish.door import Door
from swarmd.publish.shepherd import Shepherd
from swarmd.runtime.clock import Clock
from swarmd.runtime.signal import Signal
from swarmd.runtime.supervisor import Arm, Rest, State
from swarmd.store.database import Store
from swarmd.store.leases import LeaseKeeper
from swarmd.store.notes import operator_pauses

EVERYTHING = "all"
PREPARING_SECONDS = 24 * 3600  # it may build a whole library, or wait for memory; each command has its own deadline
SLACK_SECONDS = 2 * 3600  # beyond a stage's own time: for git, and compiling imports


@dataclass(eq=False)
class Work:
    """One worker's current job."""

    arm: str
    lane: str
    subject: str
    clock: Clock
    started: float
    stage: str = "starting"
    due: float = float("inf")  # on the monotonic clock

    def enter(self, stage: str, seconds: float = 0) -> None:
        """Work that outstays a stage has hung, and its arm is stuck."""
        self.stage, self.due = stage, self.clock.monotonic() + seconds + SLACK_SECONDS


@dataclass
class Parts:
    settings: Settings
    clock: Clock
    store: Store
    leases: LeaseKeeper
    reader: SwarmReader
    catalogue: Catalogue
    forge: Forge
    pulls: OpenPulls
    lean: Lean
    runner: Runner
    door: Door
    claims: Claims
    courier: Courier
    shepherd: Shepherd
    work: list[Work] = field(default_factory=list)
    blindness: Outage | None = None  # why main or the pull requests are unknown
    is_draining: bool = False
    listeners: list[Signal] = field(default_factory=list)
    worker_waiters: list[Signal] = field(default_factory=list)  # the listeners that use `unreserved_workers`
    _is_reserved: bool = False
    _changed: anyio.Event = field(default_factory=anyio.Event)

    @property
    def agent(self) -> str:
        return self.store.owner

    @property
    def idle_workers(self) -> int:
        return self.settings.worker_budget - len(self.work)

    @property
    def unreserved_workers(self) -> int:
        """For proving and sourcing."""
        return self.idle_workers - self._is_reserved

    def reserve(self, is_wanted: bool) -> None:
        """Keeps the next idle worker for maintenance, which a long run of goals would otherwise starve."""
        was_last, self._is_reserved = self._is_reserved and self.unreserved_workers <= 0, is_wanted
        if was_last and self.unreserved_workers > 0:
            for listener in self.worker_waiters:
                listener.set()

    @contextlib.contextmanager
    def worker(self, arm: str, subject: str, lane: str = "") -> Iterator[Work]:
        """Holds one slot of the worker budget, which the caller has found free."""
        self.work.append(work := Work(arm, lane or arm, subject, self.clock, self.clock.now()))
        try:
            yield work
        finally:
            self.work.remove(work)
            self.nudge()

    def work_of(self, arm: str) -> dict[str, Work]:
        """By subject."""
        return {work.subject: work for work in self.work if work.arm == arm}

    async def look_again(self) -> None:
        """Pull requests first: one that merges between the two reads is then seen twice rather than never."""
        await self.pulls.refresh()
        await self.reader.fetch()

    def nudge(self) -> None:
        """Facts have changed, so the arms that decide on them should look again."""
        for listener in self.listeners:
            listener.set()

    def announce(self) -> None:
        """An arm's state has changed."""
        self._changed.set()
        self._changed = anyio.Event()

    async def next_announcement(self) -> None:
        await self._changed.wait()


class SwarmArm(Arm):
    """An arm that acts on the swarm, and so stands still while it is paused or cannot see."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts.clock, parts.announce)
        self.parts = parts
        parts.listeners.append(self.wake)
        poll = parts.settings.repo.poll_seconds
        self.outage_seconds = (min(poll, 5), min(30 * poll, 300))

    @property
    def working(self) -> dict[str, Work]:
        return self.parts.work_of(self.name)

    def overdue(self) -> str | None:
        late = (work for work in self.working.values() if self.clock.monotonic() > work.due)
        return super().overdue() or next((f"{work.subject} has hung at: {work.stage}" for work in late), None)

    @property
    def can_push(self) -> bool:
        return bool(self.parts.reader.snapshot.commit) and not (self.parts.blindness or self.outage())

    async def standstill(self, spends: bool = True) -> Rest | None:
        parts = self.parts
        pauses = await parts.store.run(operator_pauses.all)
        if name := next((name for name in (EVERYTHING, self.name) if name in pauses), None):
            return Rest(State.PAUSED, f"paused by the operator, until `swarmd resume {name}`")
        if parts.is_draining and spends:
            return Rest(State.PAUSED, "draining")
        if parts.blindness:
            return Rest(State.WAITING, str(parts.blindness), outage=True)
        if not parts.reader.snapshot.commit:
            return Rest(State.WAITING, "main has not been fetched yet", unfinished=True)
        if spends and (low := parts.runner.disk_hold()):
            return Rest(State.WAITING, low, parts.clock.now() + 30, outage=True)
        return self.outage()
