"""Lean's and Mathlib's own tactics, each alone. One that the project lacks does not parse, which costs nothing."""

from collections.abc import Iterator

from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, always, closer, step


def moves(goal: OpenGoal) -> Iterator[Move]:
    definitions = terms.listed(each.name for each in goal.definitions)
    has_numbers = goal.involves(*terms.NUMBERS)
    is_comparison = terms.comparison(goal.target) or terms.disequation(goal.target)
    # These two compare unknown terms by unfolding them, which takes long for sums.
    late = 1.5 * any(node.head in terms.BIG_OPERATORS for node in goal.target.nodes())
    if goal.involves(*terms.INTEGERS) or goal.view.has_unnamed:
        yield closer("omega", 0.1 + late)
    if has_numbers and terms.equation(goal.target):
        yield closer("ring1", 0.4 + late)
    if not terms.variables_in(goal.target):
        yield closer("decide", 0.12)
        yield closer("norm_num", 0.14)
        yield closer("decide +kernel", 1.1)
        yield closer("set_option maxRecDepth 100000 in decide +kernel", 4)
    if has_numbers and is_comparison:
        yield closer("positivity", 0.4)
        yield closer("ring_nf\npositivity", 2.6)
    yield closer(f"simp{definitions}", 1.4 if goal.has_mathlib else 0.5)
    if is_comparison or (goal.hypotheses and (terms.sides(goal.target) or goal.target.head == "False")):
        yield closer("linarith", 1.5)
    yield closer(goal.grind(), 2 if goal.has_mathlib else 0.9)
    yield closer("rfl", 2.1)
    yield step(f"norm_num{definitions}", 3, detour=2)
    yield step(goal.simp_all(), 3.1 if goal.has_mathlib else 1, detour=1.5)
    if has_numbers and goal.has_mathlib:
        yield from _arithmetic(goal)
    yield closer("tauto", 6)
    yield closer("aesop", 6.5)
    yield closer("ring", 6.6)
    yield closer("decide +revert +kernel", 6.7)


def _arithmetic(goal: OpenGoal) -> Iterator[Move]:
    if goal.is_nonlinear and (terms.type_of_sides(goal.target) in terms.ORDERED or goal.target.head == "False"):
        yield closer("nlinarith", 3.5)
    if goal.is_nonlinear and goal.involves(*terms.INTEGERS):
        yield closer("ring_nf at *\nomega", 3.3)
    if goal.hypotheses:
        yield step("norm_num at *", 4, detour=2)
    if terms.comparison(goal.target):
        yield step("gcongr", 4.2, detour=2.5)
        yield closer("bound", 5)
    yield step("ring_nf at *", 5.5, detour=4)


METHOD = Method(always, moves, again=1.5)
