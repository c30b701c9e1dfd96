"""Proves that one polynomial divides another by giving their quotient, if need be modulo the hypotheses."""

from collections.abc import Iterator

from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, closer, step
lazy from swarmd.tactics.algebra import polynomials

RANK = 1.0


def applies(goal: OpenGoal) -> bool:
    is_divisibility = terms.is_binary(goal.target, terms.DIVIDES) and goal.target.arguments[0].type in terms.INTEGERS
    return is_divisibility and bool(terms.variables_in(goal.target))


def moves(goal: OpenGoal) -> Iterator[Move]:
    divisor, multiple = goal.target.arguments
    kind = divisor.type
    equations = [pair for each in goal.hypotheses if (pair := terms.equation(each.type)) and pair[0].type == kind]
    ring = polynomials.Ring([divisor, multiple, *(side for pair in equations for side in pair)])
    quotient, rest = divmod(ring.read(multiple), ring.read(divisor) or ring.constant(1))
    if rest and equations:
        generators = [ring.read(divisor), *filter(None, (ring.difference(*pair) for pair in equations))]
        found = polynomials.cofactors(ring, ring.read(multiple), generators, slack=0)
        quotient, rest = (found[0], ring.constant(0)) if found else (quotient, rest)
    if not rest and polynomials.denominator(quotient) == 1:
        is_natural = all(coefficient > 0 for coefficient in quotient.coeffs())
        lift = "Int.natCast_dvd_natCast.mp " if kind == "Nat" and not is_natural else ""
        for tactic in ("ring1", "grind") if goal.has_mathlib and not (lift or equations) else ("grind",):
            yield closer(f"exact {lift}⟨{ring.text(quotient)}, by {tactic}⟩", RANK)
    # A hypothesis of the same form gives a witness, and with it an equation.
    for each in goal.hypotheses:
        if each.type.head == terms.DIVIDES:
            yield step(f"obtain ⟨{goal.fresh('c')}, {each.name}⟩ := {each.name}", 3.3, detour=0.5)
            break


METHOD = Method(applies, moves, computed_at=RANK)
