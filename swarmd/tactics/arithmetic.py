"""Scripts for statements about integers that linear arithmetic and `grind` leave open."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, combinations_with_replacement
from math import lcm
from textwrap import indent

from swarmd.lean.reading import Tree
from swarmd.tactics.goal import FALSE, Binder, Formula, as_argument, made_up, variables_in
from swarmd.tactics.polynomial import Polynomial, bezout, constant, read

MAX_CASES = 5000
FEW_CASES = 200
SMALL_MODULI = (4, 3, 8, 9, 5, 7, 16)
MAX_DIGITS = 12
OPERATORS = {"HAdd.hAdd": "add", "HSub.hSub": "sub", "HMul.hMul": "mul", "HPow.hPow": "pow"}
CONNECTIVES = ("Or", "And", "∀", "Iff")
ORDERS = ("LE.le", "LT.lt", "GE.ge", "GT.gt")
DIVIDES = {"Int": "Int.dvd_iff_emod_eq_zero", "Nat": "Nat.dvd_iff_mod_eq_zero"}
CAST = {"Int": "Ring.intCast", "Nat": "Semiring.natCast"}
JOIN = {"Int": "Int.coe_lcm_dvd (a := {}) (b := {})", "Nat": "Nat.lcm_dvd (m := {}) (n := {})"}
REMAINDER = {
    "Int": "((a : Fin {m}).val % {k} : Nat) := by\n  simp only [Int.cast, IntCast.intCast, Fin.intCast]; grind",
    "Nat": "(Fin.ofNat {k} (a : Fin {m})).val :=\n  (Nat.mod_mod_of_dvd a (by decide)).symm",
}


def divisibility(formula: Formula) -> Iterator[str]:
    """Like all scripts here, these start once the formula's names have been introduced."""
    for kind in ("Int", "Nat"):
        for method in (_cofactor, _common_divisor, _residues, _obstruction) if formula.named(kind) else ():
            with suppress(OverflowError):
                yield from method(formula, kind)


def is_power(term: Tree) -> bool:
    return term.head == "HPow.hPow" and len(term.arguments) == 2


def _heads(*terms: Tree) -> list[str]:
    return [node.head for term in terms for node in term.nodes()]


def _number(term: Tree) -> int:
    """The value of a numeral of a bearable size, and otherwise 0."""
    return int(term.text) if term.head == "numeral" and term.text.isdecimal() and len(term.text) <= MAX_DIGITS else 0


def _sides(term: Tree, *relations: str) -> tuple[Polynomial, Polynomial] | None:
    """The two arguments of one of these relations, if both are polynomials."""
    match [read(side) for side in term.arguments] if term.head in relations else []:
        case [Polynomial() as left, Polynomial() as right]:
            return left, right
    return None


def _moduli(*terms: Tree) -> set[int]:
    """The numbers that the terms take remainders by, or say are divisors."""
    found = set()
    for node in (node for term in terms for node in term.nodes()):
        match node.head, node.arguments:
            case ("HMod.hMod", [_, modulus]) | ("Dvd.dvd", [modulus, _]):
                found.add(_number(modulus))
    return found - {0}


def _cofactor(formula: Formula, kind: str) -> Iterator[str]:
    if sides := _sides(formula.conclusion, "Dvd.dvd"):
        quotient, rest = divmod(sides[1], sides[0])
        if not rest.terms:
            yield f"exact {'Int.natCast_dvd_natCast.mp ' if kind == 'Nat' else ''}⟨{quotient}, by grind⟩"


def _common_divisor(formula: Formula, kind: str) -> Iterator[str]:
    """A common divisor divides the constant that Euclid's algorithm reaches, which leaves few cases."""
    heads = (f"{kind}.gcd", f"{kind}.Coprime")
    term = next((node for node in formula.conclusion.nodes() if node.head in heads), FALSE)
    pair = _sides(term, *heads)
    found = bezout(*pair) if pair else None
    if not found or found[0] > 64:
        return
    d, u, v = found
    a, b = map(as_argument, term.arguments)
    lift = "Int.natCast_dvd_natCast.mpr <| " if kind == "Nat" else ""
    cases = [f"g' = {value}" for value in range(1, d + 1) if d % value == 0]
    yield "\n".join(
        [
            *(["unfold Nat.Coprime"] if term.head == "Nat.Coprime" else []),
            f"obtain ⟨s', hs'⟩ := {lift}{kind}.gcd_dvd_left {a} {b}",
            f"obtain ⟨t', ht'⟩ := {lift}{kind}.gcd_dvd_right {a} {b}",
            f"generalize {kind}.gcd {a} {b} = g' at *",
            f"have divides : g' ∣ {d} :=",
            f"  Int.natCast_dvd_natCast.mp ⟨({u}) * s' + ({v}) * t', by push_cast at *; grobner⟩",
            f"have few : ∀ g' ≤ {d}, g' ∣ {d} → {' ∨ '.join(cases)} := by decide",
            f"obtain {' | '.join('rfl' for _ in cases)} := few g' (Nat.le_of_dvd (by decide) divides) divides",
            "all_goals omega",
        ]
    )


def _by_residues(formula: Formula, kind: str, premises: Sequence[Binder], targets: list[Tree], moduli: set[int]) -> str:
    """Move every remainder into `Fin m`, where there are finitely many cases to check."""
    terms = [*(premise.type for premise in premises), *targets]
    heads, variables = _heads(*terms), variables_in(*terms)
    moduli = moduli | _moduli(*(premise.type for premise in premises))
    m, names = lcm(*moduli), [name for name in formula.named(kind) if name in variables]
    if m ** len(names) > MAX_CASES:
        raise OverflowError
    rules = [f"mod{k}" for k in sorted(moduli)] + [DIVIDES[kind]] * ("Dvd.dvd" in heads)
    rules += [f"{CAST[kind]}_{op}" for head, op in OPERATORS.items() if head in heads and (kind, op) != ("Nat", "sub")]
    rules += ["Ring.intCast_neg"] * ("Neg.neg" in heads)
    is_large = sum(head in CONNECTIVES for head in heads) + len(names) > 4
    return "\n".join(
        [
            *([f"revert {' '.join(premise.name for premise in premises)}"] if premises else []),
            f"open Fin.{kind}Cast Lean.Grind in",
            *(f"have mod{k} (a : {kind}) : a % {k} = {REMAINDER[kind].format(k=k, m=m)}" for k in sorted(moduli)),
            f"simp only [{', '.join(rules)}]",
            *(f"generalize ({name} : Fin {m}) = r{i}" for i, name in enumerate(names)),
            f"revert {' '.join(f'r{i}' for i in range(len(names)))}",
            *(["set_option synthInstance.maxSize 4000 in"] if is_large else []),
            *(["set_option maxRecDepth 100000 in"] if m > 32 else []),
            "decide +kernel",
        ]
    )


def _prime_powers(n: int) -> list[int]:
    powers = []
    for prime in range(2, MAX_CASES):
        power = 1
        while n % prime == 0:
            n, power = n // prime, power * prime
        powers += [power] if power > 1 else []
    return powers + [n] * (n > 1)


def _residues(formula: Formula, kind: str) -> Iterator[str]:
    premises, target = [binder for binder in formula.binders if _moduli(binder.type)], formula.conclusion
    if not (moduli := _moduli(target)) and not premises:
        return
    divisor = _number(target.arguments[0]) if target.head == "Dvd.dvd" and target.arguments else 0
    is_plain = bool(divisor) and "HMod.hMod" not in _heads(target)
    # A difference of naturals truncates, so show that its two terms are congruent.
    opening = "refine Nat.dvd_of_mod_eq_zero (Nat.sub_mod_eq_zero_of_mod_eq ?_)\n"
    opening *= is_plain and kind == "Nat" and "HSub.hSub" in _heads(target)
    if not is_plain or divisor ** len(formula.named(kind)) <= FEW_CASES:
        yield opening + _by_residues(formula, kind, premises, [target], moduli)
        return
    powers, steps = _prime_powers(divisor), []
    for i, power in enumerate(powers, 1):
        steps += [f"refine {JOIN[kind].format(power, lcm(*powers[i:]))} ?_ ?_"] if powers[i:] else []
        steps.append("· " + indent(opening + _by_residues(formula, kind, premises, [target], {power}), "  ").lstrip())
    yield "\n".join(steps)


def _obstruction(formula: Formula, kind: str) -> Iterator[str]:
    """Reduce an equation among the premises by some modulus at which it has few solutions or none."""
    binders, target, opening = formula.binders, formula.conclusion, ""
    if equation := _denied_equation(target):
        binders, target, opening = (*binders, Binder("equation", equation)), FALSE, "intro equation\n"
    premises, wanted = [binder for binder in binders if _moduli(binder.type)], _moduli(target)
    if target.head != "False" and not wanted:
        return
    for binder in [binder for binder in binders if _sides(binder.type, "Eq")][:2]:
        for alone in [side.text for side in binder.type.arguments if side.text in formula.named(kind)]:
            kept = replace(formula, binders=tuple(other for other in binders if other.name != alone))
            with suppress(OverflowError):
                cases = _by_residues(kept, kind, premises, [binder.type, target], wanted)
                yield f"{opening}subst {alone}\n{cases}"
        literals = [n for n in map(_number, binder.type.nodes()) if 2 < n < 1000]
        stated = _moduli(*(each.type for each in formula.binders), formula.conclusion)
        for m in dict.fromkeys([*wanted, *stated, *literals, *SMALL_MODULI]):
            with suppress(OverflowError):
                cases = _by_residues(formula, kind, [*premises, Binder("reduced", binder.type)], [target], {m, *wanted})
                yield f"{opening}have reduced := congrArg (· % {m}) {binder.name}\n{cases}"


def _denied_equation(term: Tree) -> Tree | None:
    """The `a = b` of `a ≠ b` or `¬ a = b`."""
    match term.head, term.arguments:
        case "Ne", [left, right]:
            return made_up("Eq", f"{left.text} = {right.text}", left, right)
        case "Not", [denied] if denied.head == "Eq":
            return denied
    return None


def square_bases(names: Sequence[str]) -> list[str]:
    bases = [f"{a} {sign} {b}" for sign in "-+" for a, b in combinations(names[:3], 2)]
    bases += [f"{name}{shift}" for shift in ("", " - 1", " + 1") for name in names[:3]]
    if len(names) == 4:
        bases += [cross.format(*names) for cross in ("{0} * {3} - {1} * {2}", "{0} * {2} - {1} * {3}")]
    return bases


def inequalities(formula: Formula) -> Iterator[str]:
    """Give linear arithmetic the facts that it cannot find: the signs of squares and of products."""
    names = formula.named("Int", "Nat")
    if not (names and any(map(_is_comparison, formula.nodes())) and any(map(_is_nonlinear, formula.nodes()))):
        return
    gaps = []
    for binder in formula.binders:
        if sides := _sides(binder.type, *ORDERS):
            low, high = sides if binder.type.head in ("LE.le", "LT.lt") else sides[::-1]
            is_strict = binder.type.head in ("LT.lt", "GT.gt")
            with suppress(OverflowError):
                gaps.append(str(high - low - constant(int(is_strict))))
    products = [
        f"have := @Int.mul_nonneg ({a}) ({b}) (by grind) (by grind)\n"
        for a, b in combinations_with_replacement([*gaps, *formula.named("Nat")][:4], 2)
    ]
    squares = [f"have := Int.sq_nonneg ({base})\n" for base in square_bases(names)]
    # One hint alone makes the better proof.
    for hints in [*products[:3], *squares[:3], "".join(products), "".join(squares), "".join(products + squares)]:
        yield f"{hints}grind"


def _is_comparison(term: Tree) -> bool:
    return term.head in ORDERS or (term.head == "Eq" and any(side.text == "0" for side in term.arguments))


def _is_nonlinear(term: Tree) -> bool:
    is_product = term.head == "HMul.hMul" and all(factor.head != "numeral" for factor in term.arguments)
    return is_product or (is_power(term) and term.arguments[1].head == "numeral")
