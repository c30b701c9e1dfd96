"""Gives names to what Lean has left unnamed, so that the other methods can speak of it."""

from collections.abc import Iterator

from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, safe_step


def moves(_goal: OpenGoal) -> Iterator[Move]:
    yield safe_step("expose_names", 2.4)


METHOD = Method(lambda goal: goal.view.has_unnamed, moves)
