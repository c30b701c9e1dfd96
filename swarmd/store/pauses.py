"""Pauses of arms and providers, which outlast a restart and bind a whole fleet."""

from dataclasses import dataclass

from swarmd.store.notes import Notes

EVERYTHING = "all"


@dataclass(frozen=True)
class Pause:
    reason: str
    until: float | None = None  # None: until the operator resumes it
    failures: int = 0  # outages in a row, which lengthen the next pause

    def holds(self, now: float) -> bool:
        return self.until is None or now < self.until


operator_pauses = Notes("paused", Pause)  # by arm or provider
provider_outages = Notes("outage", Pause)  # by provider
