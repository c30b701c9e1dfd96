"""Looks for lemmas of the project and its packages: those that Lean finds relevant, or one that is the goal."""

from collections.abc import Iterator

from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, always, closer


def moves(_goal: OpenGoal) -> Iterator[Move]:
    yield closer("grind? +suggestions", 3.9)
    yield closer("exact?", 4.3)
    yield closer("simp_all? +suggestions", 7)
    yield closer("try?", 8.5)


METHOD = Method(always, moves)
