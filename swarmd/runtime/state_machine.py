"""A table of the moves that some stored thing may make. The code obeys it, and the docs are drawn from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

START_OR_END = "[*]"


@dataclass(frozen=True)
class Move[S]:
    source: S | None  # None: this is how it comes to exist
    target: S | None  # None: this is how it ceases to
    when: str


@dataclass(frozen=True)
class StateMachine[S]:
    moves: Sequence[Move[S]]
    name_of: Callable[[S], str]

    def require(self, source: S, target: S | None) -> None:
        """Raises `ValueError`, which means a bug, unless the table has this move. Staying put is always allowed."""
        if source == target:
            return
        if not any(move.source == source and move.target == target for move in self.moves):
            raise ValueError(f"there is no move from {self._label(source)} to {self._label(target)}")

    def diagram(self) -> str:
        """The table as a Mermaid diagram."""
        arrows = [f"    {self._label(move.source)} --> {self._label(move.target)}: {move.when}" for move in self.moves]
        return "\n".join(["stateDiagram-v2", *arrows])

    def _label(self, state: S | None) -> str:
        return START_OR_END if state is None else self.name_of(state)
