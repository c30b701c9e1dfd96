"""Restates parity and congruences by remainders, which `omega` and the method of residues understand."""

from collections.abc import Iterator

from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, safe_step, step


def moves(goal: OpenGoal) -> Iterator[Move]:
    rules = []
    for node in goal.nodes:
        if node.head in ("Even", "Odd") and node.arguments and node.arguments[0].type in terms.INTEGERS:
            rules.append(f"{node.arguments[0].type}.{node.head.lower()}_iff")
        elif node.head in ("Nat.ModEq", "Int.ModEq"):
            rules.append(node.head)
    if rules:
        yield safe_step(f"simp only{terms.listed(dict.fromkeys(rules))} at *", 1.0)
    for each in goal.hypotheses:
        if each.type.head in ("Even", "Odd"):
            yield step(f"obtain ⟨{goal.fresh('k')}, rfl⟩ := {each.name}", 4.1, detour=0.5)


METHOD = Method(lambda goal: goal.has_mathlib and goal.involves(*terms.INTEGERS), moves)
