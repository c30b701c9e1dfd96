"""Checks every case of a statement about remainders, in `ZMod m` or `Fin m`, also under an equation."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import lcm

from swarmd.lean.reading import Local, Tree
from swarmd.tactics import terms
from swarmd.tactics.evaluation import Evaluator, Unknown
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, closer
from swarmd.tactics.proof_text import indented

RANK = 0.9
MAX_CASES = 5000
FEW_CASES = 200
SMALL_MODULI = (2, 4, 3, 8, 9, 5, 7, 16, 11, 13)
OPERATORS = {terms.ADD: "add", terms.SUB: "sub", terms.MUL: "mul", terms.POW: "pow", terms.NEG: "neg"}
CONNECTIVES = ("Or", "And", "∀", "Iff", "Not")
DIVIDES = {"Int": "Int.dvd_iff_emod_eq_zero", "Nat": "Nat.dvd_iff_mod_eq_zero"}
JOIN = {"Int": "Int.coe_lcm_dvd (a := {}) (b := {})", "Nat": "Nat.lcm_dvd (m := {}) (n := {})"}


@dataclass(frozen=True)
class ResidueRing:
    """How to speak of the remainders by `m`, of natural numbers or of integers."""

    name: str
    opening: str
    cast_rule: str  # with `_add` and so on, the lemmas that move a cast inwards
    remainder: str  # what `a % k` is, and why


RINGS = {  # by whether the project has Mathlib, whose own instances on `Fin` clash with Lean's, and by type
    (True, "Nat"): ResidueRing(
        "ZMod", "", "Nat.cast", "((a : ZMod {m}).val : ZMod {k}).val := by\n  simp only [ZMod.val_natCast] <;> omega"
    ),
    (True, "Int"): ResidueRing(
        "ZMod",
        "",
        "Int.cast",
        "((a : ZMod {m}).val % {k} : Nat) := by\n  rw [Int.natCast_mod, ZMod.val_intCast]; omega",
    ),
    (False, "Nat"): ResidueRing(
        "Fin",
        "open Fin.NatCast Lean.Grind in\n",
        "Semiring.natCast",
        "(Fin.ofNat {k} (a : Fin {m})).val :=\n  (Nat.mod_mod_of_dvd a (by decide)).symm",
    ),
    (False, "Int"): ResidueRing(
        "Fin",
        "open Fin.IntCast Lean.Grind in\n",
        "Ring.intCast",
        "((a : Fin {m}).val % {k} : Nat) := by\n  simp only [Int.cast, IntCast.intCast, Fin.intCast]; grind",
    ),
}


def moduli_in(*statements: Tree) -> set[int]:
    """The numbers that the statements take remainders by, or say are divisors."""
    found = set()
    for node in (node for statement in statements for node in statement.nodes()):
        match node.head, node.arguments:
            case (terms.MOD, [_, modulus]) | (terms.DIVIDES, [modulus, _]):
                found.add(terms.numeral(modulus) or 0)
    return found - {0}


def _is_polynomial(term: Tree) -> bool:
    if term.head == terms.POW:
        return _is_polynomial(term.arguments[0]) and term.arguments[1].head == "numeral"
    is_operation = term.head in OPERATORS and bool(term.arguments) and (term.head, term.type) != (terms.SUB, "Nat")
    return term.head in ("numeral", "variable") or (is_operation and all(map(_is_polynomial, term.arguments)))


def _is_modular(statement: Tree) -> bool:
    """Whether its truth depends only on the remainders of its variables."""
    match statement.head, statement.arguments:
        case (terms.MOD, [value, modulus]) | (terms.DIVIDES, [modulus, value]):
            return bool(terms.numeral(modulus)) and _is_polynomial(value)
        case "numeral" | "False", _:
            return True
    is_compound = statement.head in CONNECTIVES or bool(terms.sides(statement))
    return is_compound and all(map(_is_modular, statement.arguments))


def moves(goal: OpenGoal) -> Iterator[Move]:
    premises = [each for each in goal.hypotheses if moduli_in(each.type) and _is_modular(each.type)]
    for kind in (kind for kind in terms.INTEGERS if goal.variables(kind)):
        for method in (_by_cases, _by_equation):
            with contextlib.suppress(OverflowError, Unknown):
                yield from (closer(script, RANK) for script in method(goal, kind, premises))


def _by_cases(goal: OpenGoal, kind: str, premises: Sequence[Local]) -> Iterator[str]:
    target, opening = goal.target, ""
    divisor = terms.numeral(target.arguments[0]) if terms.is_binary(target, terms.DIVIDES) else None
    if divisor and kind == "Nat" and terms.is_binary(target.arguments[1], terms.SUB):
        # A difference of naturals is cut off at zero, so show that its two terms are congruent.
        opening = "refine Nat.dvd_of_mod_eq_zero (Nat.sub_mod_eq_zero_of_mod_eq ?_)\n"
        if not all(map(_is_polynomial, target.arguments[1].arguments)):
            return
    elif not (_is_modular(target) and (moduli_in(target) or premises)):
        return
    if not divisor or divisor ** len(goal.variables(kind)) <= FEW_CASES:
        yield opening + _script(goal, kind, premises, moduli_in(target))
        return
    powers, steps = _prime_powers(divisor), []
    for done, power in enumerate(powers, 1):
        steps += [f"refine {JOIN[kind].format(power, lcm(*powers[done:]))} ?_ ?_"] if powers[done:] else []
        steps.append("· " + indented(opening + _script(goal, kind, premises, {power})).lstrip())
    yield "\n".join(steps)


def _by_equation(goal: OpenGoal, kind: str, premises: Sequence[Local]) -> Iterator[str]:
    """Reduces an equation by a modulus at which its solutions, if it has any, all satisfy the target."""
    if not _is_modular(goal.target):
        return
    statements = [goal.target, *(each.type for each in premises)]
    for each in goal.hypotheses:
        pair = terms.equation(each.type)
        if not (pair and pair[0].type == kind and all(map(_is_polynomial, pair))):
            continue
        literals = [value for node in each.type.nodes() if 2 < (value := terms.numeral(node) or 0) < 1000]
        names = sorted(terms.variables_in(each.type, *statements))
        evaluator = Evaluator()
        for modulus in dict.fromkeys([*moduli_in(goal.target), *SMALL_MODULI, *literals]):
            period = lcm(modulus, *moduli_in(*statements))
            if period ** len(names) > MAX_CASES:
                continue
            cases = (
                dict(zip(names, case, strict=True)) for case in itertools.product(range(period), repeat=len(names))
            )
            solutions = (
                at for at in cases if (evaluator.value(pair[0], at) - evaluator.value(pair[1], at)) % modulus == 0
            )
            if all(evaluator.value(goal.target, at) for at in solutions if evaluator.holds(statements[1:], at)):
                reduced = [*premises, Local(name="reduced", type=each.type)]
                cases_script = _script(goal, kind, reduced, {modulus, *moduli_in(goal.target)})
                yield f"have reduced := congrArg (· % {modulus}) {each.name}\n{cases_script}"
                return


def _script(goal: OpenGoal, kind: str, premises: Sequence[Local], moduli: set[int]) -> str:
    """Moves every remainder into a ring where there are finitely many cases to check."""
    statements = [*(premise.type for premise in premises), goal.target]
    heads = [node.head for statement in statements for node in statement.nodes()]
    moduli = moduli | moduli_in(*statements[:-1])
    m, names = lcm(*moduli), [name for name in goal.variables(kind) if name in terms.variables_in(*statements)]
    if not names or m ** len(names) > MAX_CASES:
        raise OverflowError
    ring = RINGS[goal.has_mathlib, kind]
    rules = [f"mod{k}" for k in sorted(moduli)] + [DIVIDES[kind]] * (terms.DIVIDES in heads)
    rules += [
        f"{ring.cast_rule}_{op}" for head, op in OPERATORS.items() if head in heads and (kind, op) != ("Nat", "sub")
    ]
    is_large = sum(head in CONNECTIVES for head in heads) + len(names) + len(premises) > 4
    remainders = (f"have mod{k} (a : {kind}) : a % {k} = {ring.remainder.format(k=k, m=m)}" for k in sorted(moduli))
    lines = [
        *([f"revert {' '.join(premise.name for premise in premises)}"] if premises else []),
        ring.opening + "\n".join(remainders),
        f"simp only [{', '.join(rules)}]",
        *(f"generalize ({name} : {ring.name} {m}) = r{i}" for i, name in enumerate(names)),
        f"revert {' '.join(f'r{i}' for i in range(len(names)))}",
        *(["set_option synthInstance.maxSize 4000 in"] if is_large else []),
        *(["set_option maxRecDepth 100000 in"] if m > 32 else []),
        "decide +kernel",
    ]
    return "\n".join(lines)


def _prime_powers(number: int) -> list[int]:
    powers = []
    for prime in range(2, MAX_CASES):
        power = 1
        while number % prime == 0:
            number, power = number // prime, power * prime
        powers += [power] if power > 1 else []
    return powers + [number] * (number > 1)


METHOD = Method(lambda goal: goal.variables(*terms.INTEGERS), moves)
