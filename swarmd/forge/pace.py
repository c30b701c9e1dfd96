"""Keeps writes within GitHub's secondary limits, which are 80 a minute, and 500 an hour for new content."""

from collections import deque

from swarmd.errors import Outage
from swarmd.runtime.clock import Clock, stamp

BURST = 20  # after so many at once, one a second
CREATIONS_PER_HOUR = 480
HOUR = 3600


class WritePace:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._paid_until = 0.0  # each write costs a second
        self._creations: deque[float] = deque(maxlen=CREATIONS_PER_HOUR)

    async def wait_for_turn(self, creates: bool) -> None:
        """Waits for some seconds where that is enough. Raises `Outage` once the hour's writes are used up."""
        now = self._clock.now()
        if creates:
            if len(self._creations) == CREATIONS_PER_HOUR and (until := self._creations[0] + HOUR) > now:
                raise Outage(f"this hour's share of writes is used up; they resume at {stamp(until)}", retry_at=until)
            self._creations.append(now)
        ticks = self._clock.monotonic()
        self._paid_until = max(self._paid_until, ticks) + 1
        if (wait := self._paid_until - ticks - BURST) > 0:
            await self._clock.sleep(wait)
