"""Scripts for statements about integers that linear arithmetic and `grind` leave open."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from math import lcm
from textwrap import indent

from swarmd.providers.tactics import polynomial
from swarmd.providers.tactics.goal import Claim, mentions, split

MAX_CASES = 5000
SMALL_MODULI = (4, 3, 8, 9, 5, 7, 16)
MODULUS = re.compile(r"% \(?(\d{1,12})\b|(?<![\w^*+-] )(?<![\w^*+-])(\d{1,12})\)? ∣")
CASTS = {
    "Int": "Int.dvd_iff_emod_eq_zero, Ring.intCast_add, Ring.intCast_sub, Ring.intCast_mul,\n"
    "  Ring.intCast_pow, Ring.intCast_neg",
    "Nat": "Nat.dvd_iff_mod_eq_zero, Semiring.natCast_add, Semiring.natCast_mul, Semiring.natCast_pow",
}
REMAINDER = {
    "Int": "((a : Fin {m}).val % {k} : Nat) := by\n"
    "  simp only [Int.cast, IntCast.intCast, Fin.intCast]; grind",
    "Nat": "(Fin.ofNat {k} (a : Fin {m})).val := (Nat.mod_mod_of_dvd a (by decide)).symm",
}


def scripts(claim: Claim) -> Iterator[str]:
    """Each starts once the claim's names have been introduced."""
    for kind in ("Int", "Nat"):
        if claim.named(kind):
            for method in (_quotient, _common_divisor, _residues, _obstruction):
                with suppress(OverflowError):
                    yield from method(claim, kind)


def _bare(text: str) -> str:
    """Without type ascriptions, and with one space around the signs that are searched for."""
    return re.sub(r"\s*([%∣])\s*", r" \1 ", re.sub(r"\s*:\s*(?:Int|Nat|ℤ|ℕ)\s*\)", ")", text))


def _quotient(claim: Claim, kind: str) -> Iterator[str]:
    match [polynomial.read(side) for side in split(_bare(claim.conclusion), "∣")]:
        case [polynomial.Polynomial() as divisor, polynomial.Polynomial() as multiple]:
            quotient, rest = divmod(multiple, divisor)
            if not rest.terms:
                yield f"exact ⟨{quotient}, by grind⟩"
                if kind == "Nat":
                    yield f"exact Int.natCast_dvd_natCast.mp ⟨{quotient}, by grind⟩"


def _common_divisor(claim: Claim, kind: str) -> Iterator[str]:
    """A common divisor divides the constant that Euclid's algorithm reaches, which leaves few cases."""
    operand = r"(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\w+)"
    found = re.search(rf"(?:Coprime|gcd) {operand} {operand}", claim.conclusion)
    if (
        not found
        or not (a := polynomial.read(_bare(found[1])))
        or not (b := polynomial.read(_bare(found[2])))
    ):
        return
    d, u, v = polynomial.bezout(a, b)
    pair = f"{found[1]} {found[2]}"
    lift = "Int.natCast_dvd_natCast.mpr " if kind == "Nat" else ""
    yield (
        ("unfold Nat.Coprime\n" if "Coprime" in claim.conclusion else "")
        + f"obtain ⟨s', hs'⟩ := {lift}({kind}.gcd_dvd_left {pair})\n"
        f"obtain ⟨t', ht'⟩ := {lift}({kind}.gcd_dvd_right {pair})\n"
        f"generalize {kind}.gcd {pair} = g' at *\n"
        f"have : g' ∣ {d} := Int.natCast_dvd_natCast.mp ⟨({u}) * s' + ({v}) * t',\n"
        "  by push_cast at *; grobner⟩\n"
        "have := Nat.le_of_dvd (by decide) this\n"
        + (
            "simp_all"
            if d == polynomial.ONE
            else f"obtain {' | '.join(['rfl'] * _cases(d))} : {_upto(d)} := by omega\nall_goals omega"
        )
    )


def _cases(d: polynomial.Polynomial) -> int:
    return min(d.terms[0][1], 30) + 1 if d.terms else 1


def _upto(d: polynomial.Polynomial) -> str:
    return " ∨ ".join(f"g' = {i}" for i in range(_cases(d)))


def _by_cases(claim: Claim, kind: str, moduli: set[int], text: str) -> str:
    """Move every remainder in the target into `Fin m`, where there are finitely many cases to check."""
    m = lcm(*moduli)
    names = [name for name in claim.named(kind) if mentions(text, name)]
    if m ** len(names) > MAX_CASES:
        raise OverflowError
    return "\n".join(
        [
            f"open Fin.{kind}Cast Lean.Grind in",
            *(
                f"have mod{k} (a : {kind}) : a % {k} = {REMAINDER[kind].format(k=k, m=m)}"
                for k in sorted(moduli)
            ),
            f"simp only [{', '.join(f'mod{k}' for k in sorted(moduli))}, {CASTS[kind]}]",
            *(f"generalize ({name} : Fin {m}) = {name}'" for name in names),
            f"revert {' '.join(name + chr(39) for name in names)}",
            "set_option synthInstance.maxSize 2000 in set_option maxRecDepth 100000 in decide +kernel",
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
    premises = [binder for binder in claim.binders if MODULUS.search(_bare(binder.type))]
    text = _bare(" → ".join([*(premise.type for premise in premises), claim.conclusion]))
    moduli = {int(a or b) for a, b in MODULUS.findall(text)} - {0}
    if not moduli:
        return
    revert = f"revert {' '.join(premise.name for premise in premises)}\n" if premises else ""
    sides = split(_bare(claim.conclusion), "∣")
    if len(sides) != 2 or not (divisor := sides[0].strip("()")).isdecimal() or int(divisor) == 0:
        yield revert + _by_cases(claim, kind, moduli, text)
        return
    if kind == "Nat" and "-" in sides[1]:
        revert = f"refine Nat.dvd_of_mod_eq_zero (Nat.sub_mod_eq_zero_of_mod_eq ?_)\n{revert}"
    if lcm(*moduli) ** len(claim.named(kind)) <= 200 or len(powers := _prime_powers(int(divisor))) < 2:
        yield revert + _by_cases(claim, kind, moduli, text)
        return
    join = {"Int": "Int.coe_lcm_dvd (a := {}) (b := {})", "Nat": "Nat.lcm_dvd (m := {}) (n := {})"}[kind]
    steps, others = [], {int(a or b) for p in premises for a, b in MODULUS.findall(_bare(p.type))} - {0}
    for i, power in enumerate(powers):
        steps += [f"refine {join.format(power, lcm(*powers[i + 1 :]))} ?_ ?_"] if powers[i + 1 :] else []
        steps.append("· " + indent(revert + _by_cases(claim, kind, {power, *others}, text), "  ").lstrip())
    yield "\n".join(steps)


def _obstruction(claim: Claim, kind: str) -> Iterator[str]:
    """Reduce an equation among the premises by some modulus at which it has few solutions or none."""
    premises = [(binder.name, binder.type) for binder in claim.binders]
    opening, conclusion = "", claim.conclusion
    if negated := re.fullmatch(r"¬ ?\((.*=.*)\)|¬(.*=.*)|(.*≠.*)", conclusion):
        opening, conclusion = "intro equation\n", "False"
        premises = [("equation", (negated[1] or negated[2] or negated[3]).replace("≠", "="))]
    wanted = {int(a or b) for a, b in MODULUS.findall(_bare(conclusion))} - {0}
    for name, equation in premises if wanted or conclusion == "False" else ():
        sides = split(_bare(equation), "=")
        if len(sides) == 2 and all(map(polynomial.read, sides)):
            literals = [int(n) for n in re.findall(r"\b\d{1,3}\b", equation) if int(n) > 2]
            for m in dict.fromkeys([*wanted, *literals, *SMALL_MODULI]):
                with suppress(OverflowError):
                    cases = _by_cases(claim, kind, {m, *wanted}, f"{equation} {conclusion}")
                    yield f"{opening}have reduced := congrArg (· % {m}) {name}\nrevert reduced\n{cases}"


def inequalities(claim: Claim) -> Iterator[str]:
    """Give linear arithmetic the nonlinear facts that it cannot find: signs of squares and of products."""
    names = claim.named("Int", "Nat")[:4]
    if not names or not re.search("[<≤>≥]", claim.text) or not re.search(r"[*^]", claim.text):
        return
    gaps = []
    for binder in claim.binders:
        if len(sides := split(binder.type, "[<≤>≥]")) == 2 and all(map(polynomial.read, map(_bare, sides))):
            low, high = sides if re.search("[<≤]", binder.type) else sides[::-1]
            gaps.append(f"({_bare(high)}) - ({_bare(low)}){' - 1' if re.search('[<>]', binder.type) else ''}")
    gaps = gaps[:4] + [name for name in names if name in claim.named("Nat")]
    squares = [*names, *(f"{a} {sign} {b}" for a, b in combinations(names, 2) for sign in "-+")]
    squares += [f"{name} - 1" for name in names]
    facts = [f"have := Int.sq_nonneg ({square})" for square in squares]
    products = [
        f"have := @Int.mul_nonneg ({a}) ({b}) (by omega) (by omega)"
        for i, a in enumerate(gaps)
        for b in gaps[i:]
    ]
    for hints in (products, facts, products + facts):
        if hints:
            yield "\n".join([*hints, "grind"])
