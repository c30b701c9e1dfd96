"""Splits on the parity of the exponent of `-1`."""

from collections.abc import Iterator

from swarmd.lean.reading import Tree
from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, step


def exponents(goal: OpenGoal) -> list[Tree]:
    powers = (part.arguments for part in goal.parts if terms.is_binary(part, terms.POW))
    return [exponent for base, exponent in powers if terms.signed_numeral(base) == -1 and terms.variables_in(exponent)]


def moves(goal: OpenGoal) -> Iterator[Move]:
    name, exponent = goal.fresh("parity"), terms.as_argument(exponents(goal)[0])
    cases = f"obtain {name} | {name} := Nat.even_or_odd {exponent}"
    yield step(f"{cases} <;> simp only [{name}.neg_one_pow] at *", 2.1, detour=0.3)


METHOD = Method(lambda goal: goal.has_mathlib and exponents(goal), moves)
