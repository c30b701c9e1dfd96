"""The host's budget of workers, and what each is doing."""

import contextlib
import math
from collections.abc import Callable, Iterator

from swarmd.config import LiveSettings
from swarmd.core.notifier import Notifier
from swarmd.runtime.clock import Clock
from swarmd.runtime.signal import Signal

PREPARING_SECONDS = 24 * 3600  # it may build a whole library, or wait for memory; each command has its own deadline
SLACK_SECONDS = 2 * 3600  # beyond a stage's own time: for git, and compiling imports


class Work:
    """One worker's current job."""

    def __init__(self, arm: str, lane: str, subject: str, clock: Clock, on_change: Callable[[], None]) -> None:
        self.arm = arm
        self.lane = lane
        self.subject = subject
        self.started = clock.now()
        self.stage = "starting"
        self._clock = clock
        self._on_change = on_change
        self._due = math.inf

    def enter(self, stage: str, seconds: float = 0) -> None:
        """Shows the stage that the work has reached, and says how long that may take."""
        self.stage = stage
        self._due = self._clock.monotonic() + seconds + SLACK_SECONDS
        self._on_change()

    @property
    def has_hung(self) -> bool:
        return self._clock.monotonic() > self._due


class WorkerPool:
    def __init__(self, settings: LiveSettings, clock: Clock, notifier: Notifier) -> None:
        self.running: list[Work] = []
        self._settings = settings
        self._clock = clock
        self._notifier = notifier
        self._is_reserved = False
        self._waiting_for_unreserved: list[Signal] = []

    @property
    def idle(self) -> int:
        return self._settings.current.worker_budget - len(self.running)

    @property
    def unreserved(self) -> int:
        """The idle workers that proving and sourcing may take."""
        return self.idle - self._is_reserved

    def subscribe_to_unreserved(self, wake: Signal) -> None:
        """Has `wake` set when the end of a reservation frees the last worker."""
        self._waiting_for_unreserved.append(wake)

    def reserve(self, is_wanted: bool) -> None:
        """Keeps the next idle worker for maintenance, which a long run of goals would otherwise starve."""
        was_last = self._is_reserved and self.unreserved <= 0
        self._is_reserved = is_wanted
        if was_last and self.unreserved > 0:
            for wake in self._waiting_for_unreserved:
                wake.set()

    @contextlib.contextmanager
    def take(self, arm: str, subject: str, lane: str = "") -> Iterator[Work]:
        """Holds one worker, which the caller has found free."""
        work = Work(arm, lane or arm, subject, self._clock, self._notifier.notify_status)
        self.running.append(work)
        try:
            yield work
        finally:
            self.running.remove(work)
            self._notifier.wake_arms()

    def of_arm(self, arm: str) -> dict[str, Work]:
        """That arm's running work, by subject."""
        return {work.subject: work for work in self.running if work.arm == arm}
