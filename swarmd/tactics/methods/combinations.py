"""Proves an equation as a computed combination of the hypotheses, if need be after cancelling what is not zero."""

import contextlib
import itertools
import math
from collections.abc import Iterator

from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, closer
lazy from swarmd.tactics.algebra import polynomials

RANK = 2.05
RINGS = ("Int", *terms.FIELDS)


def applies(goal: OpenGoal) -> bool:
    kind = terms.type_of_sides(goal.target)
    has_equations = any(
        terms.equation(each.type) and terms.type_of_sides(each.type) == kind for each in goal.hypotheses
    )
    return bool(goal.has_mathlib and terms.equation(goal.target) and kind in RINGS) and (
        has_equations or goal.mentions("Complex.I")
    )


def moves(goal: OpenGoal) -> Iterator[Move]:
    kind = terms.type_of_sides(goal.target)
    stated = {each.name: each.type for each in goal.hypotheses if terms.type_of_sides(each.type) == kind}
    ring = polynomials.Ring(side for each in (goal.target, *stated.values()) for side in terms.sides(each) or ())
    zeros = {name: ring.difference(*pair) for name, each in stated.items() if (pair := terms.equation(each))}
    for atom in ring.atoms:
        zeros |= {"Complex.I_sq": ring.read(atom) ** 2 + 1} if atom.head == "Complex.I" else {}
    zeros = {name: zero for name, zero in zeros.items() if zero}
    nonzero = {}
    for name, each in stated.items():
        if pair := terms.disequation(each):
            nonzero[f"(sub_ne_zero.mpr {name})"] = ring.difference(*pair)
        elif (compared := terms.comparison(each)) and compared.is_strict and each.head != "Not":
            nonzero[f"(sub_pos.mpr {name}).ne'"] = ring.difference(compared.high, compared.low)
    wanted = ring.difference(*goal.target.arguments)
    choices = (chosen for count in range(3) for chosen in itertools.combinations(list(nonzero)[:6], count))
    for chosen, slack in itertools.product(choices, (0, 2)):
        factor = math.prod((nonzero[proof] for proof in chosen), start=ring.constant(1))
        with contextlib.suppress(OverflowError):
            if found := polynomials.cofactors(ring, factor * wanted, list(zeros.values()), slack):
                scale = polynomials.denominator(*found) if kind == "Int" else 1
                cancelled = [*chosen, *([f"(by norm_num : ({scale} : Int) ≠ 0)"] if scale != 1 else [])]
                parts = (
                    f"{ring.typed(each * scale, kind)} * {name}"
                    for name, each in zip(zeros, found, strict=True)
                    if each
                )
                lines = [f"apply mul_left_cancel₀ {proof}" for proof in cancelled]
                yield closer("\n".join([*lines, f"linear_combination {' + '.join(parts)}"]), RANK)
                return


METHOD = Method(applies, moves, computed_at=RANK)
