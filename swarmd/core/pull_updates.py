"""Says which pull requests may have a new review. No forge lists new reviews, but each updates its pull request."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import LRUCache

from swarmd.forge.protocol import Pull

# A review in the same second as the last update changes no time, so a pull request is read again after so long.
SETTLE_SECONDS = 1.5


class LastRead(NamedTuple):
    updated_at: float  # the pull request's, as the forge has it
    first_at: float  # when that update was first read
    is_settled: bool


@dataclass(frozen=True)
class PullUpdates:
    _readings: LRUCache[int, LastRead] = field(default_factory=lambda: LRUCache(100_000))

    def is_due(self, pull: Pull, now: float) -> bool:
        """Whether its reviews should be read now."""
        return self._after_reading(pull, now) != self._readings.get(pull.number)

    def note_read(self, pull: Pull, now: float) -> None:
        """`now` is the time from before the reading."""
        self._readings[pull.number] = self._after_reading(pull, now)

    def pass_over(self, pull: Pull) -> None:
        """Takes it as read until it is next updated."""
        self._readings[pull.number] = LastRead(pull.updated_at, 0, is_settled=True)

    def _after_reading(self, pull: Pull, now: float) -> LastRead:
        last = self._readings.get(pull.number)
        if last is None or last.updated_at != pull.updated_at:
            return LastRead(pull.updated_at, now, is_settled=False)
        return last._replace(is_settled=last.is_settled or now - last.first_at > SETTLE_SECONDS)
