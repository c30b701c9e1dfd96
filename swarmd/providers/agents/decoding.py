"""How a run fared, from an agent program's event stream. No I/O.

Exit codes do not tell. Only the programs' own error events are classified, never what a model or a tool said.
"""

from abc import ABC, abstractmethod
from typing import Any

from swarmd.providers.base import Ending, Outcome
from swarmd.providers.loose_json import parsed


class Decoder(ABC):
    """Hears the lines of one run. `outcome` is at all times the verdict if the stream were to end there."""

    WORKING = Outcome(Ending.FAILED, "the agent gave no result")

    def __init__(self) -> None:
        self.outcome = self.WORKING
        self.finished = False

    def feed(self, line: bytes, now: float) -> bool:
        """True from the final result on."""
        if not self.finished and isinstance(event := parsed(line), dict):
            self.take_event(event, now)
        return self.finished

    @abstractmethod
    def take_event(self, event: dict[str, Any], now: float) -> None: ...
