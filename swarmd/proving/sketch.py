"""What is left of a refused proof once its failing steps have been cut out."""

from dataclasses import dataclass

from swarmd.lean.project import Statement
from swarmd.runtime.digest import key_of

MAX_SHOWN = 12  # goals


@dataclass(frozen=True)
class Sketch:
    """A module that compiles. It is stored as JSON."""

    module: str
    goals: tuple[str, ...]  # at its `sorry`s; none if it is a whole proof
    steps: int  # of the model's that it has kept
    statement: str  # a digest of the goal file

    @property
    def worth(self) -> float:
        return self.steps / max(1, len(self.goals))

    def is_for(self, statement: Statement) -> bool:
        return self.statement == key_of(statement.source)

    def offered(self) -> str:
        """The sketch, as a model is shown it."""
        goals = "\n\n".join(self.goals[:MAX_SHOWN])
        return (
            f"This sketch compiles, and only its `sorry`s are left to prove:\n\n```lean\n{self.module.strip()}\n```\n\n"
            f"Their goals, in order:\n\n```text\n{goals}\n```"
        )
