"""A common divisor of two polynomials divides each combination of them. Where one is a constant, few cases are left."""

from collections.abc import Iterator

from swarmd.lean.reading import Tree
from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, step
lazy from swarmd.tactics.algebra import polynomials

RANK = 1.45
HEADS = ("Nat.gcd", "Nat.Coprime", "Int.gcd")
MAX_CONSTANT = 500


def common_divisor(goal: OpenGoal) -> Tree | None:
    found = (part for part in terms.outside_binders(goal.target) if terms.is_binary(part, *HEADS))
    return next((part for part in found if terms.variables_in(part)), None)


def moves(goal: OpenGoal) -> Iterator[Move]:
    term = common_divisor(goal)
    assert term
    kind = term.head.partition(".")[0]
    if terms.equation(goal.target) and goal.target.arguments[0] == term and kind == "Nat":
        yield from (step(f"apply Nat.gcd_eq_{side}", RANK, detour=0.2) for side in ("left", "right"))
    if any(each.head == terms.POW for each in term.arguments) and kind == "Nat":
        yield from (step(f"apply Nat.Coprime.{rule}", RANK, detour=0.2) for rule in ("pow_left", "pow_right"))
    ring = polynomials.Ring(term.arguments)
    pair = list(map(ring.read, term.arguments))
    found = polynomials.cofactors(ring, ring.constant(1), pair, slack=min(map(polynomials.degree, pair)))
    if not found or (constant := polynomials.denominator(*found)) > MAX_CONSTANT:
        return
    u, v = (ring.text(each * constant) for each in found)
    a, b = map(terms.as_argument, term.arguments)
    g, s, t = map(goal.fresh, "gst")
    lift = "Int.natCast_dvd_natCast.mpr <| " if kind == "Nat" else ""
    cases = [f"{g} = {value}" for value in range(1, constant + 1) if constant % value == 0]
    lines = [
        *(["unfold Nat.Coprime"] if term.head == "Nat.Coprime" else []),
        f"obtain ⟨{s}, h{s}⟩ := {lift}{kind}.gcd_dvd_left {a} {b}",
        f"obtain ⟨{t}, h{t}⟩ := {lift}{kind}.gcd_dvd_right {a} {b}",
        f"generalize {kind}.gcd {a} {b} = {g} at *",
        f"have divides : {g} ∣ {constant} :=",
        f"  Int.natCast_dvd_natCast.mp ⟨({u}) * {s} + ({v}) * {t}, by push_cast at *; grobner⟩",
        f"have few : ∀ {g} ≤ {constant}, {g} ∣ {constant} → {' ∨ '.join(cases)} := by decide +kernel",
        f"obtain {' | '.join('rfl' for _ in cases)} := few {g} (Nat.le_of_dvd (by decide) divides) divides",
        "all_goals clear few divides",
    ]
    yield step("\n".join(lines), RANK, detour=0.2)


METHOD = Method(common_divisor, moves, computed_at=RANK)
