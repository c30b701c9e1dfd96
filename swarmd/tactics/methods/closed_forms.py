"""Guesses a polynomial for a sum from its first values, where the goal does more with the sum than state its value."""

import contextlib
from collections.abc import Iterator

from swarmd.lean.reading import Tree
from swarmd.tactics import terms
from swarmd.tactics.evaluation import Evaluator, Unknown
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import MOST_COST, Method, Move, gap, safe_step
lazy from swarmd.tactics.algebra import polynomials

RANK = 1.3
MAX_DEGREE = 12


def sums(goal: OpenGoal) -> list[Tree]:
    parts = list(terms.outside_binders(goal.target))
    found = terms.distinct(part for part in parts if terms.is_binary(part, "Finset.sum"))
    is_in_a_product = any(terms.is_nonlinear(part) and any(each in found for each in part.arguments) for part in parts)
    is_plain = terms.equation(goal.target) and len(found) == 1 and not is_in_a_product
    is_induction_step = any(node.head == "Finset.sum" for each in goal.statements[1:] for node in each.nodes())
    return [] if is_plain or is_induction_step else [each for each in found if len(terms.variables_in(each)) == 1]


def moves(goal: OpenGoal) -> Iterator[Move]:
    claims = {}
    for total in sums(goal):
        with contextlib.suppress(Unknown):
            if claim := _claim(total):
                claims[terms.typed(total)] = claim
    if claims:
        # As one claim, so that the induction for each does not carry the others along.
        lines = [f"have {goal.fresh('closed')} : {' ∧ '.join(claims.values())} := {gap(1)}"]
        named = zip(goal.fresh_names("total"), claims, strict=False)
        yield safe_step("\n".join([*lines, *(f"generalize {total} = {name} at *" for name, total in named)]), RANK)


def _claim(total: Tree) -> str | None:
    """An equation for the sum with no subtraction and no fraction in it, so that it holds in any number type."""
    [name] = terms.variables_in(total)
    ring = polynomials.Ring([Tree(head="variable", text=name, type="Nat")])
    table = [({name: at}, Evaluator().value(total, {name: at})) for at in range(MAX_DEGREE + 4)]
    fit = polynomials.interpolated(ring, ring.monomials(MAX_DEGREE), table)
    if fit is None:
        return None
    scale = polynomials.denominator(fit)
    plus = ring.context.from_dict({powers: value for powers, value in (fit * scale).terms() if value > 0})
    return f"{scale} * {terms.typed(total)} + ({ring.text(plus - fit * scale)}) = {ring.text(plus)}"


METHOD = Method(sums, moves, computed_at=RANK, again=MOST_COST)
