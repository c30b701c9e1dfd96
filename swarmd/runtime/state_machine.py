"""A table of how some stored thing may change state. The code obeys it, and the docs are drawn from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

START_OR_END = "[*]"


@dataclass(frozen=True)
class Edge[S]:
    source: S | None  # None: this is how it comes to exist
    target: S | None  # None: this is how it ceases to
    when: str


@dataclass(frozen=True)
class StateMachine[S]:
    edges: Sequence[Edge[S]]
    name_of: Callable[[S], str]

    def require(self, source: S, target: S | None) -> None:
        """Raises `ValueError`, which means a bug, unless the table has this edge. Staying put is always allowed."""
        if source == target:
            return
        if not any(edge.source == source and edge.target == target for edge in self.edges):
            raise ValueError(f"there is no edge from {self._label(source)} to {self._label(target)}")

    def diagram(self) -> str:
        """The table as a Mermaid diagram."""
        arrows = [f"    {self._label(edge.source)} --> {self._label(edge.target)}: {edge.when}" for edge in self.edges]
        return "\n".join(["stateDiagram-v2", *arrows])

    def _label(self, state: S | None) -> str:
        return START_OR_END if state is None else self.name_of(state)
