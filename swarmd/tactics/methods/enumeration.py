"""Tries every value of integers that are bounded by the hypotheses."""

import math
from collections.abc import Iterator

from swarmd.tactics import evaluation, terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, closer, step

MAX_FOR_THE_KERNEL = 20_000
MAX_CASES = 60


def stated_range(goal: OpenGoal, name: str) -> range | None:
    """The values that hypotheses such as `n < 5` leave."""
    lower, upper = goal.lower_bound(name), goal.upper_bound(name)
    least = lower[0] if lower else 0 if name in goal.variables("Nat") else None
    return range(least, upper[0] + 1) if upper and least is not None and upper[0] - least < 10**9 else None


def bounded(goal: OpenGoal) -> dict[str, range]:
    ranges = {name: stated_range(goal, name) for name in goal.variables(*terms.INTEGERS)}
    return {name: values for name, values in ranges.items() if values is not None}


def moves(goal: OpenGoal) -> Iterator[Move]:
    ranges = bounded(goal)
    is_closed = terms.variables_in(goal.target) <= ranges.keys()
    if is_closed and math.prod(map(len, ranges.values())) <= MAX_FOR_THE_KERNEL:
        yield closer(_by_the_kernel(goal, ranges), 1.75)
    name = min(ranges, key=lambda name: len(ranges[name]))
    count = len(ranges[name])
    if count <= 4 * MAX_CASES and goal.has_mathlib:
        yield closer(f"interval_cases {name} <;> omega", 2.2 + count / 60)
    if count <= MAX_CASES:
        yield step(_cases(goal, name, ranges[name]), 2.5 + count / 30, detour=0.3)


def _cases(goal: OpenGoal, name: str, values: range) -> str:
    if goal.has_mathlib or not values:
        return f"interval_cases {name}"
    cases = " ∨ ".join(f"{name} = {value}" for value in values)
    return f"obtain {' | '.join('rfl' for _ in values)} : {cases} := by omega"


def _by_the_kernel(goal: OpenGoal, ranges: dict[str, range]) -> str:
    usable: list[str] = []
    others: list[str] = []
    for each in goal.hypotheses:
        is_usable = terms.variables_in(each.type) <= ranges.keys() and evaluation.is_evaluable(each.type)
        (usable if is_usable else others).append(each.name)
    lines = [f"clear {' '.join(others)}"] if others else []
    for name, values in ranges.items():
        if name in goal.variables("Nat"):
            lines.append(f"have range_{name} : {name} < {values.stop} := by omega")
        else:
            interval = f"Finset.Ico ({values.start} : Int) ({values.stop})"
            lines.append(f"have range_{name} : {name} ∈ {interval} := Finset.mem_Ico.mpr (by omega)")
    lines += [f"revert {' '.join(usable)}"] if usable else []
    lines += [f"revert {name}" for name in reversed(ranges)]
    lines += ["set_option synthInstance.maxSize 4000 in", "set_option maxRecDepth 100000 in", "decide +kernel"]
    return "\n".join(lines)


METHOD = Method(bounded, moves)
