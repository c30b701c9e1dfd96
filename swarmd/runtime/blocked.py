"""The one way to say "not now, because, until"."""

from dataclasses import dataclass
from enum import Enum, auto


class Cause(Enum):
    """What kind of wait it is. That decides how an arm shows it, and how a command that meets it ends."""

    IDLE = auto()  # there is simply nothing to do
    WAIT = auto()  # for time to pass, for other work, or for a person
    BRIEF = auto()  # swarmd is about to get past it by itself
    OUTAGE = auto()
    PAUSE = auto()  # the operator asked for it


@dataclass(frozen=True)
class Blocked:
    """A decision not to act yet. Logs, `status` and `explain` all show these words."""

    reason: str
    remedy: str = ""  # what would end the wait; it follows the words "released by"
    until: float | None = None  # None: time alone will not end it
    cause: Cause = Cause.WAIT

    @property
    def is_outage(self) -> bool:
        return self.cause is Cause.OUTAGE


def earliest(*moments: float | None) -> float | None:
    """The first of these deadlines, where None is no deadline."""
    return min((moment for moment in moments if moment), default=None)
