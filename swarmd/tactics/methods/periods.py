"""The remainders of the powers of a number repeat, so an unknown exponent has only a period's worth of cases."""

from collections.abc import Iterator
from math import gcd, lcm

from swarmd.lean.reading import Tree
from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.methods.residues import moduli_in
from swarmd.tactics.moves import Method, Move, step

MAX_PERIOD = 24


def powers(goal: OpenGoal) -> list[Tree]:
    found = (part for part in goal.parts if terms.is_binary(part, terms.POW) and part.type in terms.INTEGERS)
    return [part for part in found if terms.numeral(part.arguments[0]) and part.arguments[1].head == "variable"]


def moves(goal: OpenGoal) -> Iterator[Move]:
    found = powers(goal)
    exponent = found[0].arguments[1].text
    found = [power for power in found if power.arguments[1].text == exponent]
    modulus = lcm(*moduli_in(*(each for each in goal.statements if any(node in found for node in each.nodes()))))
    bases = [terms.numeral(power.arguments[0]) or 0 for power in found]
    if modulus == 1 or any(gcd(base, modulus) > 1 for base in bases):
        return
    period = next((t for t in range(1, MAX_PERIOD) if all(pow(base, t, modulus) == 1 for base in bases)), None)
    if period is None:
        return
    lines = []
    for name, power, base in zip(goal.fresh_names("period"), found, bases, strict=False):
        relation = f"{power.type}.ModEq"
        whole, part = f"({base} : {power.type}) ^ {exponent}", f"{base} ^ ({exponent} % {period})"
        lines += [
            f"have {name} : {whole} % {modulus} = {part} % {modulus} := by",
            f"  have one : {relation} {modulus} ({base} ^ {period}) 1 := by decide",
            f"  have := (one.pow ({exponent} / {period})).mul_right ({part})",
            "  rwa [← pow_mul, ← pow_add, Nat.div_add_mod, one_pow, one_mul] at this",
            f"have {name}_positive : 0 < {whole} := by positivity",
            f"generalize {whole} = {name}_value at *",
        ]
    lines += [f"have : {exponent} % {period} < {period} := by omega", f"interval_cases case : {exponent} % {period}"]
    yield step("\n".join(lines), 1.9, detour=0.2)


METHOD = Method(lambda goal: goal.has_mathlib and powers(goal) and goal.mentions(terms.MOD, terms.DIVIDES), moves)
