"""Runs the daemon's long-lived tasks, restarts those that crash, and knows whether any is stuck.

An arm is a loop of steps. Each step reads the facts, acts, and says why the arm now rests and until when.
"""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import ClassVar

import anyio
import structlog
from anyio.abc import TaskGroup

from swarmd.errors import ConfigError, Outage, retry_time
from swarmd.runtime.backoff import backoff
from swarmd.runtime.blocked import Blocked, Cause, earliest
from swarmd.runtime.clock import Clock
from swarmd.runtime.logs import log
from swarmd.runtime.signal import Signal
from swarmd.runtime.tasks import alongside, task_group

STEP_SECONDS = 900
LONGEST_NAP = 300  # deadlines are wall times, and the wall clock can jump
CRASH_LOOP = 3
CRASH_MEMORY = 600


class ArmState(StrEnum):
    IDLE = "idle"
    BUSY = "busy"
    WAITING = "waiting"
    PAUSED = "paused"
    STUCK = "stuck"


@dataclass(frozen=True)
class StepResult:
    state: ArmState
    reason: str
    until: float | None = None  # None: only a signal ends the rest
    outage: bool = False
    unfinished: bool = False  # it will shortly have more to do by itself

    @classmethod
    def of(cls, blocked: Blocked) -> StepResult:
        """The result of a step that could not act."""
        state = {Cause.IDLE: ArmState.IDLE, Cause.PAUSE: ArmState.PAUSED}.get(blocked.cause, ArmState.WAITING)
        return cls(state, blocked.reason, blocked.until, blocked.is_outage, unfinished=blocked.cause is Cause.BRIEF)

    def no_later_than(self, moment: float | None) -> StepResult:
        return replace(self, until=earliest(self.until, moment))


class Arm(ABC):
    name: str
    is_listed: ClassVar[bool] = True  # if not, `status` shows it only while it is stuck
    outage_seconds = (5.0, 300.0)  # the first wait, and the longest

    def __init__(self, clock: Clock, on_change: Callable[[], None]) -> None:
        self.clock = clock
        self.wake = Signal()
        self.result = StepResult(ArmState.BUSY, "starting")
        self.is_stepping = True
        self.tasks: TaskGroup  # for work that outlasts a step
        self._on_change = on_change
        self._due = clock.monotonic() + STEP_SECONDS
        self._crashes: list[float] = []
        self._last_crash = ""
        self._outages = 0
        self._last_outage: Blocked | None = None

    @abstractmethod
    async def step(self) -> StepResult: ...

    def promise(self, seconds: float) -> None:
        """Promises progress within `seconds`. An arm that breaks its promise is stuck."""
        self._due = self.clock.monotonic() + seconds

    def busy(self, reason: str, seconds: float) -> None:
        """Shows what a long step is doing, and promises to be done with it within `seconds`."""
        self.result = StepResult(ArmState.BUSY, reason)
        self.promise(seconds)
        self._on_change()

    def overdue(self) -> str | None:
        """Says which promise the arm has broken, if any."""
        if self.is_stepping and self.clock.monotonic() > self._due:
            return f"it has made no progress; its last state was: {self.result.reason}"
        return None

    @property
    def is_crash_looping(self) -> bool:
        return len(self._recent_crashes()) >= CRASH_LOOP

    @property
    def is_settled(self) -> bool:
        """Whether it is resting, with no work under way and no signal waiting."""
        return not (self.is_stepping or self.wake.is_set() or self.result.state is ArmState.BUSY)

    def condition(self) -> StepResult:
        """The last step's result, unless the arm is stuck."""
        if self.is_crash_looping:
            return StepResult(ArmState.STUCK, f"it keeps crashing: {self._last_crash}", self.result.until)
        if reason := self.overdue():
            return StepResult(ArmState.STUCK, reason)
        return self.result

    def note_crash(self, error: Exception) -> float:
        """Logs and counts an error that nobody foresaw. Returns the time at which to try again."""
        self._crashes = [*self._recent_crashes(), self.clock.monotonic()]
        self._last_crash = f"{type(error).__name__}: {error}"
        log.error("arm.crashed", message=f"The {self.name} arm crashed: {self._last_crash}", exc_info=error)
        return self.clock.now() + backoff(len(self._crashes), 1, 120)

    def note_outage(self, error: Outage | OSError) -> Blocked:
        """Counts an outage, and returns the wait for it, which grows while outages follow each other."""
        self._outages += 1
        if self._outages == 1:
            log.warning("arm.outage", message=f"The {self.name} arm is waiting: {error}")
        until = retry_time(error) or self.clock.now() + backoff(self._outages, *self.outage_seconds)
        self._last_outage = Blocked(str(error), until=until, cause=Cause.OUTAGE)
        return self._last_outage

    def outage(self) -> Blocked | None:
        """The outage that is still being waited out. An arm that signals can wake asks this before it acts."""
        if self._last_outage and self.clock.now() < (self._last_outage.until or 0):
            return self._last_outage
        return None

    def note_recovery(self) -> None:
        if self._outages:
            log.info("arm.recovered", message=f"The {self.name} arm is working again.")
        self._outages = 0

    async def run(self) -> None:
        """Takes steps until it is cancelled, or meets bad configuration."""
        with structlog.contextvars.bound_contextvars(arm=self.name):
            async with task_group() as self.tasks:
                while True:
                    await self._step_and_rest()

    async def _step_and_rest(self) -> None:
        self.wake.rearm()
        self.is_stepping = True
        self.promise(STEP_SECONDS)
        try:
            self.result = await self.step()
            if not self.result.outage and self.result.state is not ArmState.BUSY:  # work just begun proves nothing
                self.note_recovery()
        except ConfigError:
            raise
        except (Outage, OSError) as error:
            self.result = StepResult.of(self.note_outage(error))
        except Exception as error:
            await self._rest_after_crash(error)
            return
        self.is_stepping = False
        self._on_change()
        until = self.result.until and min(self.result.until, self.clock.now() + LONGEST_NAP)
        await self.wake.wait(self.clock, until)
        await anyio.lowlevel.checkpoint()

    async def _rest_after_crash(self, error: Exception) -> None:
        until = self.note_crash(error)
        reason = f"restarting after a crash: {self._last_crash}"
        self.result = StepResult(ArmState.WAITING, reason, until, unfinished=True)
        self.is_stepping = False
        self._on_change()
        await self.clock.sleep(until - self.clock.now())  # no signal cuts this short

    def _recent_crashes(self) -> list[float]:
        return [moment for moment in self._crashes if moment > self.clock.monotonic() - CRASH_MEMORY]


class Service(Arm):
    """A function that runs for ever, such as a listener, supervised as an arm is."""

    is_listed = False

    def __init__(
        self, name: str, serve: Callable[[], Awaitable[None]], clock: Clock, on_change: Callable[[], None]
    ) -> None:
        super().__init__(clock, on_change)
        self.name = name
        self._serve = serve

    async def step(self) -> StepResult:
        self.promise(math.inf)
        await self._serve()
        return StepResult(ArmState.IDLE, "it has ended")


class Supervisor:
    def __init__(self) -> None:
        self.arms: dict[str, Arm] = {}  # those that are running

    @contextlib.asynccontextmanager
    async def running(self, arms: Sequence[Arm]) -> AsyncIterator[None]:
        """Runs these arms for as long as the block lasts."""
        self.arms |= {arm.name: arm for arm in arms}
        async with alongside(*(arm.run for arm in arms)):
            yield

    @property
    def listed(self) -> list[Arm]:
        return [arm for arm in self.arms.values() if arm.is_listed]

    def conditions(self) -> dict[str, StepResult]:
        """By name, for the arms that are listed and any other that is stuck."""
        found = {arm: arm.condition() for arm in self.arms.values()}
        return {arm.name: each for arm, each in found.items() if arm.is_listed or each.state is ArmState.STUCK}

    @property
    def is_healthy(self) -> bool:
        """An arm that waits out an outage is doing its job. One that is stuck is not."""
        return all(each.state is not ArmState.STUCK for each in self.conditions().values())
