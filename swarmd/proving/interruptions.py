"""Waits after an attempt was cut short through no known fault of its goal's. A restart forgets them."""

import random
from collections import Counter

from swarmd.config import LiveSettings
from swarmd.proving.selection import Hold, Why
from swarmd.runtime.backoff import backoff
from swarmd.runtime.blocked import Blocked, Cause
from swarmd.runtime.clock import DAY, Clock


class Interruptions:
    def __init__(self, settings: LiveSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._holds: dict[str, Hold] = {}
        self._in_a_row: Counter[str] = Counter()

    def current(self) -> dict[str, Hold]:
        """The waits that have not ended, by goal."""
        now = self._clock.now()
        self._holds = {goal_id: held for goal_id, held in self._holds.items() if now < (held.blocked.until or 0)}
        return dict(self._holds)

    def note_lost_race(self, goal_id: str) -> None:
        until = self._clock.now() + random.uniform(0, 0.5)  # so that rivals do not meet again
        blocked = Blocked("a rival was quicker to claim it", "time", until, Cause.BRIEF)
        self._holds[goal_id] = Hold(Why.INTERRUPTED, blocked)

    def note_outage(self, goal_id: str, reason: str, until: float | None) -> None:
        """Has the goal wait. Without `until` the wait grows with each outage, since the goal may be their cause."""
        self._in_a_row[goal_id] += 1
        first = 2 * min(self._settings.poll_seconds, 5)
        until = until or self._clock.now() + backoff(self._in_a_row[goal_id], first, 3600)
        self._holds[goal_id] = Hold(Why.INTERRUPTED, Blocked(reason, "time", until, Cause.OUTAGE))

    def note_crash(self, goal_id: str, reason: str) -> None:
        """Skips the goal for ever longer, after a failure that nobody foresaw. It may pass by itself, or never."""
        self._in_a_row[goal_id] += 1
        until = self._clock.now() + backoff(self._in_a_row[goal_id], 60, DAY)
        self._holds[goal_id] = Hold(Why.SKIPPED, Blocked(reason, f"`swarmd retry {goal_id}`", until))

    def clear(self, goal_id: str) -> None:
        self._in_a_row.pop(goal_id, None)
        self._holds.pop(goal_id, None)
