"""Says of a prime that it is at least 2, and that no small prime divides it but itself."""

from collections.abc import Iterator

from swarmd.lean.reading import Local
from swarmd.tactics import terms
from swarmd.tactics.evaluation import is_prime
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.methods.residues import moduli_in
from swarmd.tactics.moves import MOST_COST, Method, Move, step

MAX_DIVISOR = 50
MAX_PRIMES = 4


def primes(goal: OpenGoal) -> list[Local]:
    found = (each for each in goal.hypotheses if each.type.head == "Nat.Prime" and each.type.arguments)
    return [each for each in found if terms.variables_in(each.type)][:MAX_PRIMES]


def moves(goal: OpenGoal) -> Iterator[Move]:
    moduli = moduli_in(*goal.statements) | {2}
    divisors = [number for number in range(MAX_DIVISOR) if is_prime(number) and any(m % number == 0 for m in moduli)]
    names, lines = goal.fresh_names("prime"), []
    for each in primes(goal):
        text = terms.as_argument(each.type.arguments[0])
        least, _ = goal.lower_bound(text) or (2, "")
        lines.append(f"have {next(names)} := {each.name}.two_le")
        for divisor in divisors:
            unless_itself = "" if divisor < least else f" ∨ {text} = {divisor}"
            lines.append(f"have {next(names)} : {text} % {divisor} ≠ 0{unless_itself} := by")
            lines += [f"  have := {each.name}.eq_one_or_self_of_dvd {divisor}", "  omega"]
    yield step("\n".join(lines), 1.25 if len(moduli) > 1 else 2.9, detour=0.2)


METHOD = Method(primes, moves, again=MOST_COST)
