"""Splits on the sign of what stands in an absolute value, and on which side of a `max` or `min` is larger."""

from collections.abc import Iterator

from swarmd.lean.reading import Tree
from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, step

CASES = {"abs": "abs_cases", "Max.max": "max_cases", "Min.min": "min_cases"}


def innermost(goal: OpenGoal) -> Tree | None:
    found = [part for part in goal.parts if part.head in CASES and part.arguments and part.type in terms.ORDERED]
    return min(found, key=lambda part: len(part.text), default=None)


def moves(goal: OpenGoal) -> Iterator[Move]:
    part = innermost(goal)
    assert part
    sign = goal.fresh("sign")
    cases = f"{CASES[part.head]} {' '.join(map(terms.typed, part.arguments))}"
    script = f"obtain ⟨value, {sign}⟩ | ⟨value, {sign}⟩ := {cases}\nall_goals\n  rw [value] at *\n  clear value"
    yield step(script, 2.35, detour=0.2)


METHOD = Method(lambda goal: goal.has_mathlib and innermost(goal), moves)
