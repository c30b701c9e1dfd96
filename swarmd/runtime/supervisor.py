"""An arm is a loop of steps. Each step reads the facts, acts, and says why it rests and until when."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

import anyio
import structlog
from anyio.abc import TaskGroup

from swarmd.errors import ConfigError, Outage
from swarmd.runtime.backoff import backoff
from swarmd.runtime.clock import Clock
from swarmd.runtime.logs import log
from swarmd.runtime.signal import Signal
from swarmd.runtime.tasks import task_group

STEP_SECONDS = 900
LONGEST_NAP = 300  # deadlines are wall times, and the wall clock can jump
CRASH_LOOP = 3
CRASH_MEMORY = 600


class State(StrEnum):
    IDLE = "idle"
    BUSY = "busy"
    WAITING = "waiting"
    PAUSED = "paused"
    STUCK = "stuck"


@dataclass(frozen=True)
class Rest:
    state: State
    reason: str
    until: float | None = None  # None: only a signal ends it
    outage: bool = False
    unfinished: bool = False  # it will shortly have more to do by itself


class Arm(ABC):
    name: ClassVar[str]
    outage_seconds = (5.0, 300.0)  # the first wait, and the longest

    def __init__(self, clock: Clock, on_change: Callable[[], None]) -> None:
        self.clock = clock
        self.wake = Signal()
        self.rest = Rest(State.BUSY, "starting")
        self.is_stepping = True
        self.tasks: TaskGroup  # for work that outlasts a step
        self._on_change = on_change
        self._due = clock.monotonic() + STEP_SECONDS
        self._crashes: list[float] = []
        self._last_crash = ""
        self._outages = 0
        self._last_outage: Rest | None = None

    @abstractmethod
    async def step(self) -> Rest: ...

    def promise(self, seconds: float) -> None:
        """Promises progress within `seconds`. An arm that breaks its promise is stuck."""
        self._due = self.clock.monotonic() + seconds

    def busy(self, reason: str, seconds: float) -> None:
        self.rest = Rest(State.BUSY, reason)
        self.promise(seconds)
        self._on_change()

    def overdue(self) -> str | None:
        is_late = self.is_stepping and self.clock.monotonic() > self._due
        return f"it has made no progress; its last state was: {self.rest.reason}" if is_late else None

    @property
    def is_crash_looping(self) -> bool:
        return sum(moment > self.clock.monotonic() - CRASH_MEMORY for moment in self._crashes) >= CRASH_LOOP

    @property
    def is_settled(self) -> bool:
        return not (self.is_stepping or self.wake.is_set() or self.rest.state is State.BUSY)

    def condition(self) -> Rest:
        if self.is_crash_looping:
            return Rest(State.STUCK, f"it keeps crashing: {self._last_crash}", self.rest.until)
        return Rest(State.STUCK, reason) if (reason := self.overdue()) else self.rest

    def crashed(self, error: Exception) -> float:
        """Gives the time to try again."""
        now = self.clock.monotonic()
        self._crashes = [*(moment for moment in self._crashes if moment > now - CRASH_MEMORY), now]
        self._last_crash = f"{type(error).__name__}: {error}"
        log.error("arm.crashed", message=f"The {self.name} arm crashed: {self._last_crash}", exc_info=error)
        return self.clock.now() + backoff(len(self._crashes), 1, 120)

    def waiting_out(self, error: Outage | OSError) -> Rest:
        self._outages += 1
        until = getattr(error, "retry_at", None) or self.clock.now() + backoff(self._outages, *self.outage_seconds)
        if self._outages == 1:
            log.warning("arm.outage", message=f"The {self.name} arm is waiting: {error}")
        self._last_outage = Rest(State.WAITING, str(error), until, outage=True)
        return self._last_outage

    def outage(self) -> Rest | None:
        """The one that is still being waited out. An arm that signals can wake asks this before it acts."""
        return self._last_outage if self._last_outage and self.clock.now() < (self._last_outage.until or 0) else None

    def recovered(self) -> None:
        if self._outages:
            log.info("arm.recovered", message=f"The {self.name} arm is working again.")
        self._outages = 0

    async def run(self) -> None:
        """Ends only when cancelled, or on bad configuration."""
        with structlog.contextvars.bound_contextvars(arm=self.name):
            async with task_group() as self.tasks:
                while True:
                    await self._turn()

    async def _turn(self) -> None:
        self.wake.rearm()
        self.is_stepping, self._due = True, self.clock.monotonic() + STEP_SECONDS
        try:
            self.rest = await self.step()
            if not self.rest.outage and self.rest.state is not State.BUSY:  # work just begun proves nothing
                self.recovered()
        except ConfigError:
            raise
        except (Outage, OSError) as error:
            self.rest = self.waiting_out(error)
        except Exception as error:
            until = self.crashed(error)
            self.rest = Rest(State.WAITING, f"restarting after a crash: {self._last_crash}", until, unfinished=True)
            self.is_stepping = False
            self._on_change()
            await self.clock.sleep(until - self.clock.now())  # no signal cuts this short
            return
        self.is_stepping = False
        self._on_change()
        await self.wake.wait(self.clock, self.rest.until and min(self.rest.until, self.clock.now() + LONGEST_NAP))
        await anyio.lowlevel.checkpoint()
