"""Induction on a number that a sum, a power or a recursive function depends on, or on a list or the project's type."""

from collections.abc import Iterator

from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, closer, gap, step

RECURSIVE = ("Nat.fib", "Nat.factorial", "Nat.choose", "Nat.iterate", "List.range", "List.replicate", "apply")
MAX_VARIABLES = 3


def counters(goal: OpenGoal) -> list[str]:
    """The natural numbers that the target recurses on, with those that bound a sum first."""
    nodes = list(goal.target.nodes())
    places = [node.arguments[0].arguments[-1:] for node in nodes if terms.is_binary(node, *terms.BIG_OPERATORS)]
    places += [node.arguments[1:] for node in nodes if node.head == terms.POW]
    places += [node.arguments for node in nodes if node.head in (*RECURSIVE, *goal.recursive)]
    found = (name for place in places for name in sorted(terms.variables_in(*place)))
    naturals = goal.variables("Nat")
    return list(dict.fromkeys([*(name for name in found if name in naturals), *(naturals if goal.definitions else ())]))


def structures(goal: OpenGoal) -> list[str]:
    return goal.variables("List", *(each.name for each in goal.view.definitions if each.is_type))


def moves(goal: OpenGoal) -> Iterator[Move]:
    for position, name in enumerate([*structures(goal), *counters(goal)][:MAX_VARIABLES]):
        others = [each.name for each in goal.values if each.name != name]
        generalizing = f" generalizing {' '.join(others)}" if others else ""
        rank = (1.45 if goal.mentions(*terms.BIG_OPERATORS) else 2.2) + position
        if others or name not in goal.variables("Nat"):
            yield closer(f"induction {name}{generalizing} <;> {goal.grind()}", rank)
            yield step(f"induction {name}{generalizing}", rank + 2, detour=1.5)
        if name in goal.variables("Nat"):
            yield from _on_a_number(goal, name, rank, detour=0.3 + position)


def _on_a_number(goal: OpenGoal, name: str, rank: float, detour: float) -> Iterator[Move]:
    opening, ih = "", goal.fresh("ih")
    if bound := goal.lower_bound(name):
        (least, hypothesis), old, name = bound, name, goal.fresh("m")
        opening = f"obtain ⟨{name}, rfl⟩ : ∃ {name}, {old} = {name} + {least} := ⟨{old} - {least}, by omega⟩\n"
        opening += f"clear {hypothesis}\n"
    cases = f"| zero => {gap(1)}\n| succ {name} {ih} => {gap(2)}"
    yield step(f"{opening}induction {name} with\n{cases}", rank, detour)
    if goal.mentions("Nat.fib", "apply", *goal.recursive):
        cases = f"| zero => {gap(1)}\n| one => {gap(2)}\n| more {name} {ih} {ih}' => {gap(3)}"
        yield step(f"{opening}induction {name} using Nat.twoStepInduction with\n{cases}", rank + 2, detour + 1)


METHOD = Method(lambda goal: goal.target.head != "∀" and (counters(goal) or structures(goal)), moves, again=2.5)
