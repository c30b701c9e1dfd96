"""States what is well known of the factorials, powers, Fibonacci numbers and common divisors in the goal."""

from collections.abc import Iterator

from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.methods.recurrences import CONSTANT, affine
from swarmd.tactics.moves import MOST_COST, Method, Move, step

MAX_FACTS = 8


def facts(goal: OpenGoal) -> Iterator[tuple[str, str]]:
    """Each fact's statement, which is empty where Lean can infer it, and its proof."""
    indices = []
    for part in (part for part in goal.parts if part.arguments and terms.variables_in(part)):
        arguments = " ".join(map(terms.as_argument, part.arguments))
        if part.head == "Nat.factorial":
            yield "", f"Nat.factorial_pos {arguments}"
        elif part.head == "Nat.fib" and (index := affine(part.arguments[0])):
            indices.append(index)
            if index[CONSTANT]:
                yield f"0 < {terms.one_line(part)}", "Nat.fib_pos.mpr (by omega)"
        elif terms.is_binary(part, terms.POW) and terms.numeral(part.arguments[0]) and part.type in terms.ORDERED:
            yield f"1 ≤ {terms.typed(part)}", "one_le_pow₀ (by norm_num)"
        elif part.head == "Nat.lcm":
            yield "", f"Nat.gcd_mul_lcm {arguments}"
        elif part.head == "Nat.gcd":
            yield from (("", f"Nat.gcd_dvd_{side} {arguments}") for side in ("left", "right"))
        elif part.head == "Real.sqrt":
            yield "", f"Real.sqrt_nonneg {arguments}"
            yield "", f"Real.sq_sqrt' (x := {arguments})"
    for name in goal.variables("Nat"):
        if {1, 2} <= {index[name] for index in indices}:
            yield from (("", f"Nat.fib_two_mul_add_{offset} {name}") for offset in ("one", "two"))


def moves(goal: OpenGoal) -> Iterator[Move]:
    named = list(zip(goal.fresh_names("known"), facts(goal), strict=False))[-MAX_FACTS:]
    lines = (f"have {name}{f' : {statement}' if statement else ''} := {proof}" for name, (statement, proof) in named)
    yield step("\n".join(lines), 1.85, detour=0.3)


METHOD = Method(lambda goal: goal.has_mathlib and any(facts(goal)), moves, again=MOST_COST / 3)
