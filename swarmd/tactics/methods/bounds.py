"""Bounds integers, so that their values can be tried: as divisors of a constant, or by looking for solutions."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

from swarmd.lean.reading import Tree
from swarmd.tactics import evaluation, terms
from swarmd.tactics.evaluation import Evaluator, Unknown
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.methods.enumeration import stated_range
from swarmd.tactics.moves import Method, Move, gap, step

RANK = 2.55
WINDOWS = {1: 2400, 2: 100, 3: 20}  # values of each variable to look at, by their number
MAX_DIVISORS = 60
FUEL = 400_000
RECURSIVE = (*terms.BIG_OPERATORS, "Nat.fib", "apply")


def unbounded(goal: OpenGoal) -> list[str]:
    facts = (each for each in goal.statements[1:] if not any(node.head in RECURSIVE for node in each.nodes()))
    constrained = terms.variables_in(*facts)
    return [name for name in goal.variables(*terms.INTEGERS) if name in constrained and not stated_range(goal, name)]


def moves(goal: OpenGoal) -> Iterator[Move]:
    yield from itertools.islice(_divisors(goal), 1)
    facts = [each for each in goal.statements[1:] if evaluation.is_evaluable(each)]
    simple = [each for each in facts if terms.comparison(each) and len(terms.variables_in(each)) == 1]
    found = set()
    for fact in (each for each in facts if terms.sides(each) and not terms.disequation(each)):
        names = sorted(terms.variables_in(fact))
        if len(names) in WINDOWS and set(names) <= set(goal.variables(*terms.INTEGERS)):
            alongside = [each for each in simple if terms.variables_in(each) <= set(names)]
            with contextlib.suppress(Unknown):
                for name, least, most in _extents(goal, names, [*alongside, fact]):
                    if name in unbounded(goal) and name not in found and not _is_about(goal.target, name):
                        found.add(name)
                        yield step(_claims(goal, name, least, most), RANK + len(found) / 2, detour=0.4)


def _is_about(target: Tree, name: str) -> bool:
    """Whether the target is itself a bound on that variable."""
    return bool(terms.comparison(target)) and name in [side.text for side in target.arguments]


def _extents(goal: OpenGoal, names: list[str], facts: Sequence[Tree]) -> Iterator[tuple[str, int, int]]:
    """The least and the greatest value of each variable whose solutions stay well inside the window."""
    size = WINDOWS[len(names)]
    windows = [range(size) if name in goal.variables("Nat") else range(-size // 2, size // 2) for name in names]
    evaluator = Evaluator(FUEL)
    points = itertools.product(*windows)
    solutions = [point for point in points if evaluator.holds(facts, dict(zip(names, point, strict=True)))]
    for name, window, values in zip(names, windows, zip(*solutions, strict=True), strict=False):
        if max(map(abs, values)) < window.stop * 0.7:
            yield name, min(values), max(values)


def _claims(goal: OpenGoal, name: str, least: int, most: int) -> str:
    lines = [] if goal.upper_bound(name) else [f"have {goal.fresh('upper')} : {name} ≤ {most} := {gap(1)}"]
    if name not in goal.variables("Nat") and not goal.lower_bound(name):
        lines.append(f"have {goal.fresh('lower')} : {least} ≤ {name} := {gap(2)}")
    return "\n".join(lines)


def _divisors(goal: OpenGoal) -> Iterator[Move]:
    """Cases on a natural number that divides a constant, or is a factor of it."""
    for each in goal.hypotheses if goal.has_mathlib else ():
        match each.type.head, each.type.arguments:
            case terms.DIVIDES, [factor, constant]:
                proof = each.name
            case "Eq", [product, constant] if terms.is_binary(product, terms.MUL):
                factor, proof = product.arguments[0], f"Dvd.intro _ {each.name}"
            case _:
                continue
        if factor.type != "Nat" or not terms.variables_in(factor) or terms.variables_in(constant):
            continue
        with contextlib.suppress(Unknown):
            value = Evaluator().value(constant, {})
            divisors = [number for number in range(1, min(value, 10**5) + 1) if value % number == 0]
            name, text = goal.fresh("divisor"), terms.as_argument(factor)
            if 0 < value <= 10**5 and len(divisors) <= MAX_DIVISORS and name == "divisor":
                pattern = " | ".join("rfl" if factor.head == "variable" else name for _ in divisors)
                lines = [
                    f"have all : ∀ d ∈ Nat.divisors {terms.as_argument(constant)}, "
                    f"{' ∨ '.join(f'd = {number}' for number in divisors)} := by",
                    "  set_option synthInstance.maxSize 4000 in decide +kernel",
                    f"obtain {pattern} := all {text} (Nat.mem_divisors.mpr ⟨{proof}, by decide +kernel⟩)",
                    "all_goals clear all",
                ]
                yield step("\n".join(lines), RANK, detour=0.3)


METHOD = Method(unbounded, moves, computed_at=RANK, again=1)
