"""Turns a nonlinear goal into inequalities with more to go on: by the order of its variables, or from two sides."""

import itertools
from collections.abc import Iterator

from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, step


def moves(goal: OpenGoal) -> Iterator[Move]:
    kind = terms.type_of_sides(goal.target)
    if terms.equation(goal.target) and goal.hypotheses:
        yield step("apply le_antisymm", 3.7, detour=1.5)
    variables = goal.variables(kind)
    if terms.comparison(goal.target) and len(variables) in (2, 3):
        pairs = zip(goal.fresh_names("order"), itertools.combinations(variables, 2), strict=False)
        cases = (f"obtain {name} | {name} := le_total {one} {other}" for name, (one, other) in pairs)
        yield step(" <;> ".join(cases), 3.4, detour=1)


METHOD = Method(
    lambda goal: goal.has_mathlib and goal.is_nonlinear and terms.type_of_sides(goal.target) in terms.ORDERED,
    moves,
    again=9,
)
