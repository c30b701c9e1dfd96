"""Shows that a number is not prime by factoring it, as a polynomial or as a constant."""

from collections.abc import Iterator

from swarmd.lean.reading import Tree
from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, gap, step
lazy from swarmd.tactics.algebra import polynomials

RANK = 1.0


def denied_prime(goal: OpenGoal) -> Tree | None:
    """The `n` of `¬ Prime n`."""
    match goal.target.head, goal.target.arguments:
        case "Not", [Tree(head="Prime" | "Nat.Prime", arguments=[number])] if number.type in terms.INTEGERS:
            return number
    return None


def moves(goal: OpenGoal) -> Iterator[Move]:
    number = denied_prime(goal)
    assert number
    ring = polynomials.Ring([number], subtracts_freely=True)
    whole = ring.read(number)
    content, factors = whole.factor()
    first = polynomials.primitive(factors[0][0]) if factors else None
    if first is None or abs(content) > 1:
        small = next((each for each in range(2, 10**6) if int(content) % each == 0), None)
        first = None if small is None else ring.constant(small)
    if first is None or first == whole or polynomials.denominator(whole / first) != 1:
        return
    one, other = (ring.typed(each, "Int") for each in (first, whole / first))
    lines = [
        f"have product : {_as_integer(number)} = {one} * {other} := {gap(1)}",
        f"have first : 1 < {one} := {gap(2)}",
        f"have second : 1 < {other} := {gap(3)}",
    ]
    if number.type == "Int":
        lines += [
            "intro prime",
            "have := prime.irreducible.isUnit_or_isUnit product",
            "simp only [Int.isUnit_iff] at this",
        ]
        lines.append("omega")
    else:
        is_general = goal.target.arguments[0].head == "Prime"
        lines.append(f"rw [{'← Nat.prime_iff, ' * is_general}← Int.natAbs_natCast {terms.typed(number)}, product]")
        lines += ["rw [Int.natAbs_mul]", "exact Nat.not_prime_mul (by omega) (by omega)"]
    yield step("\n".join(lines), RANK, detour=0.1)


def _as_integer(number: Tree) -> str:
    return f"(({terms.one_line(number)} : Nat) : Int)" if number.type == "Nat" else terms.typed(number)


METHOD = Method(lambda goal: goal.has_mathlib and denied_prime(goal), moves, computed_at=RANK)
