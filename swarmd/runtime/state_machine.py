"""A table of the transitions that some stored thing may make. The code obeys it, and the docs are drawn from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

START_OR_END = "[*]"


@dataclass(frozen=True)
class Transition[S]:
    source: S | None  # None: this is how it comes to exist
    target: S | None  # None: this is how it ceases to
    when: str


@dataclass(frozen=True)
class StateMachine[S]:
    transitions: Sequence[Transition[S]]
    name_of: Callable[[S], str]

    def require(self, source: S, target: S | None) -> None:
        """Raises `ValueError`, which means a bug, unless the table has this transition. Staying put is allowed."""
        if source == target:
            return
        if not any(transition.source == source and transition.target == target for transition in self.transitions):
            raise ValueError(f"there is no transition from {self._label(source)} to {self._label(target)}")

    def diagram(self) -> str:
        """The table as a Mermaid diagram."""
        arrows = [
            f"    {self._label(transition.source)} --> {self._label(transition.target)}: {transition.when}"
            for transition in self.transitions
        ]
        return "\n".join(["stateDiagram-v2", *arrows])

    def _label(self, state: S | None) -> str:
        return START_OR_END if state is None else self.name_of(state)
