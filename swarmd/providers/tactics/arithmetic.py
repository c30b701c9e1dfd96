"""Scripts for statements about integers that linear arithmetic and `grind` leave open."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, combinations_with_replacement
from math import lcm
from textwrap import indent

from swarmd.providers.tactics.goal import Binder, Claim, mentions, split
from swarmd.providers.tactics.polynomial import Polynomial, bezout, constant, read

MAX_CASES = 5000
FEW_CASES = 200
SMALL_MODULI = (4, 3, 8, 9, 5, 7, 16)
MODULUS = re.compile(r"% \(?([1-9]\d{0,11})\b|(?<![\w^*+-] )(?<![\w^*+-])([1-9]\d{0,11})\)? ∣")
OPERATORS = {"+": "add", "-": "sub", "*": "mul", "^": "pow"}
DIVIDES = {"Int": "Int.dvd_iff_emod_eq_zero", "Nat": "Nat.dvd_iff_mod_eq_zero"}
CAST = {"Int": "Ring.intCast", "Nat": "Semiring.natCast"}
JOIN = {"Int": "Int.coe_lcm_dvd (a := {}) (b := {})", "Nat": "Nat.lcm_dvd (m := {}) (n := {})"}
REMAINDER = {
    "Int": "((a : Fin {m}).val % {k} : Nat) := by\n  simp only [Int.cast, IntCast.intCast, Fin.intCast]; grind",
    "Nat": "(Fin.ofNat {k} (a : Fin {m})).val :=\n  (Nat.mod_mod_of_dvd a (by decide)).symm",
}


def divisibility(claim: Claim) -> Iterator[str]:
    """Like all scripts here, these start once the claim's names have been introduced."""
    for kind in ("Int", "Nat"):
        for method in (_cofactor, _common_divisor, _residues, _obstruction) if claim.named(kind) else ():
            with suppress(OverflowError):
                yield from method(claim, kind)


def _bare(text: str) -> str:
    """Without type ascriptions, and with one space around the signs that are searched for."""
    return re.sub(r" ?([%∣]) ?", r" \1 ", re.sub(r" ?: ?(?:Int|Nat|ℤ|ℕ) ?\)", ")", text))


def _sides(text: str, relation: str) -> tuple[Polynomial, Polynomial] | None:
    match [read(side) for side in split(_bare(text), relation)]:
        case [Polynomial() as left, Polynomial() as right]:
            return left, right
    return None


def _moduli(*texts: str) -> set[int]:
    return {int(a or b) for text in texts for a, b in MODULUS.findall(_bare(text))}


def _cofactor(claim: Claim, kind: str) -> Iterator[str]:
    if sides := _sides(claim.conclusion, "∣"):
        quotient, rest = divmod(sides[1], sides[0])
        if not rest.terms:
            yield f"exact {'Int.natCast_dvd_natCast.mp ' if kind == 'Nat' else ''}⟨{quotient}, by grind⟩"


def _common_divisor(claim: Claim, kind: str) -> Iterator[str]:
    """A common divisor divides the constant that Euclid's algorithm reaches, which leaves few cases."""
    match split(re.split("Coprime |gcd ", claim.conclusion, maxsplit=1)[-1], " "):
        case [a, b, *_] if (pair := _sides(f"{a},{b}", ",")) and (found := bezout(*pair)) and found[0] <= 64:
            d, u, v = found
        case _:
            return
    lift = "Int.natCast_dvd_natCast.mpr <| " if kind == "Nat" else ""
    cases = [f"g' = {value}" for value in range(1, d + 1) if d % value == 0]
    yield "\n".join(
        [
            *(["unfold Nat.Coprime"] if "Coprime" in claim.conclusion else []),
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


def _by_residues(claim: Claim, kind: str, premises: Sequence[Binder], target: str, moduli: set[int]) -> str:
    """Move every remainder into `Fin m`, where there are finitely many cases to check."""
    text = " ".join([*(premise.type for premise in premises), target])
    moduli = moduli | _moduli(*(premise.type for premise in premises))
    m, names = lcm(*moduli), [name for name in claim.named(kind) if mentions(text, name)]
    if m ** len(names) > MAX_CASES:
        raise OverflowError
    rules = [f"mod{k}" for k in sorted(moduli)] + [DIVIDES[kind]] * ("∣" in text)
    rules += [f"{CAST[kind]}_{op}" for sign, op in OPERATORS.items() if sign in text and (kind, op) != ("Nat", "sub")]
    rules += ["Ring.intCast_neg"] * bool(re.search(r"-[\w(]", text))
    return "\n".join(
        [
            *([f"revert {' '.join(premise.name for premise in premises)}"] if premises else []),
            f"open Fin.{kind}Cast Lean.Grind in",
            *(f"have mod{k} (a : {kind}) : a % {k} = {REMAINDER[kind].format(k=k, m=m)}" for k in sorted(moduli)),
            f"simp only [{', '.join(rules)}]",
            *(f"generalize ({name} : Fin {m}) = r{i}" for i, name in enumerate(names)),
            f"revert {' '.join(f'r{i}' for i in range(len(names)))}",
            *(["set_option synthInstance.maxSize 4000 in"] if len(re.findall("[∨∧→↔]", text)) + len(names) > 4 else []),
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


def _residues(claim: Claim, kind: str) -> Iterator[str]:
    premises, target = [binder for binder in claim.binders if _moduli(binder.type)], claim.conclusion
    if not (moduli := _moduli(target)) and not premises:
        return
    plain = re.fullmatch(r"\(?([1-9]\d{0,11})\)? ∣ [^∣∧∨↔%]*", _bare(target))
    # A difference of naturals truncates, so show that its two terms are congruent.
    opening = "refine Nat.dvd_of_mod_eq_zero (Nat.sub_mod_eq_zero_of_mod_eq ?_)\n"
    opening *= bool(plain and kind == "Nat" and "-" in target)
    if not plain or int(plain[1]) ** len(claim.named(kind)) <= FEW_CASES:
        yield opening + _by_residues(claim, kind, premises, target, moduli)
        return
    powers, steps = _prime_powers(int(plain[1])), []
    for i, power in enumerate(powers, 1):
        steps += [f"refine {JOIN[kind].format(power, lcm(*powers[i:]))} ?_ ?_"] if powers[i:] else []
        steps.append("· " + indent(opening + _by_residues(claim, kind, premises, target, {power}), "  ").lstrip())
    yield "\n".join(steps)


def _obstruction(claim: Claim, kind: str) -> Iterator[str]:
    """Reduce an equation among the premises by some modulus at which it has few solutions or none."""
    binders, target, opening = claim.binders, claim.conclusion, ""
    if negated := re.fullmatch(r"¬ ?\((.*=.*)\)|¬(.*=.*)|(.*≠.*)", target):
        equation = (negated[1] or negated[2] or negated[3]).replace("≠", "=")
        binders, target, opening = (*binders, Binder("equation", equation)), "False", "intro equation\n"
    premises, wanted = [binder for binder in binders if _moduli(binder.type)], _moduli(target)
    if target != "False" and not wanted:
        return
    for binder in [binder for binder in binders if _sides(binder.type, "=")][:2]:
        for alone in set(split(binder.type, "=")) & set(claim.named(kind)):
            kept = replace(claim, binders=tuple(other for other in binders if other.name != alone))
            with suppress(OverflowError):
                cases = _by_residues(kept, kind, premises, f"{binder.type} {target}", wanted)
                yield f"{opening}subst {alone}\n{cases}"
        literals = [int(n) for n in re.findall(r"\b\d{1,3}\b", binder.type) if int(n) > 2]
        for m in dict.fromkeys([*wanted, *_moduli(claim.text), *literals, *SMALL_MODULI]):
            with suppress(OverflowError):
                cases = _by_residues(claim, kind, [*premises, Binder("reduced", binder.type)], target, {m, *wanted})
                yield f"{opening}have reduced := congrArg (· % {m}) {binder.name}\n{cases}"


def square_bases(names: Sequence[str]) -> list[str]:
    bases = [f"{a} {sign} {b}" for sign in "-+" for a, b in combinations(names[:3], 2)]
    bases += [f"{name}{shift}" for shift in ("", " - 1", " + 1") for name in names[:3]]
    if len(names) == 4:
        bases += [cross.format(*names) for cross in ("{0} * {3} - {1} * {2}", "{0} * {2} - {1} * {3}")]
    return bases


def inequalities(claim: Claim) -> Iterator[str]:
    """Give linear arithmetic the facts that it cannot find: the signs of squares and of products."""
    names = claim.named("Int", "Nat")
    if not names or not re.search("[<≤>≥]|= 0", claim.text) or not re.search(r"[^\d ] ?\* ?[^\d ]|\^ ?\d", claim.text):
        return
    gaps = []
    for binder in claim.binders:
        if sides := _sides(binder.type, "[<≤>≥]"):
            low, high = sides if re.search("[<≤]", binder.type) else sides[::-1]
            gaps.append(str(high - low - constant(len(re.findall("[<>]", binder.type)))))
    products = [
        f"have := @Int.mul_nonneg ({a}) ({b}) (by grind) (by grind)\n"
        for a, b in combinations_with_replacement([*gaps, *claim.named("Nat")][:4], 2)
    ]
    squares = [f"have := Int.sq_nonneg ({base})\n" for base in square_bases(names)]
    # One hint alone makes the better proof.
    for hints in [*products[:3], *squares[:3], "".join(products), "".join(squares), "".join(products + squares)]:
        yield f"{hints}grind"
