"""Replaces a difference of natural numbers by the polynomial that it equals, where that has no negative term."""

from collections.abc import Iterator

from swarmd.lean.reading import Tree
from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, safe_step
lazy from swarmd.tactics.algebra import polynomials

RANK = 0.35


def nonlinear_differences(goal: OpenGoal) -> list[Tree]:
    found = (part for part in goal.parts if terms.is_binary(part, terms.SUB) and part.type == "Nat")
    return [part for part in found if any(map(terms.is_nonlinear, part.nodes()))]


def moves(goal: OpenGoal) -> Iterator[Move]:
    rules = []
    for difference in nonlinear_differences(goal):
        ring = polynomials.Ring(difference.arguments)
        value = ring.difference(*difference.arguments)
        if all(coefficient > 0 for coefficient in value.coeffs()):
            proof = f"Nat.sub_eq_of_eq_add (by {'ring' if goal.has_mathlib else 'grind'})"
            rules.append(f"show {terms.one_line(difference)} = {ring.text(value)} from {proof}")
    if rules:
        yield safe_step(f"simp only{terms.listed(rules)} at *", RANK)


METHOD = Method(nonlinear_differences, moves, computed_at=RANK)
