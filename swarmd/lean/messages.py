"""Lean's diagnostics, and the interface for code that wants to hear them as they come."""

import json
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Message:
    severity: str  # "error", "warning" or "information"
    line: int
    text: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.severity}: {self.text}"


def parse_message(line: bytes) -> Message:
    """One line of `lean --json`. Compiled code can print anything, which is passed on as information."""
    try:
        fields = json.loads(line)
        return Message(str(fields["severity"]), int(fields["pos"]["line"]), str(fields["data"]))
    except (ValueError, LookupError, TypeError):
        return Message("information", 0, line.decode(errors="replace"))


class Scratchpad(Protocol):
    """Elaborates throwaway source in a goal's environment. What it reports is a hint, never a verdict."""

    def elaborate(self, source: str) -> AbstractAsyncContextManager[AsyncIterator[Message]]:
        """Start a sandboxed `lean` on a whole module and stream its messages.

        The stream ends when Lean does, also by a crash or at its memory limit. Leaving the block ends Lean,
        and the caller owns the deadline.
        """
