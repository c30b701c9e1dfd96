"""Unfolds the project's own definitions, and follows their recursion."""

from collections.abc import Iterator

from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, closer, step

PIECES = "repeat' (first | split | intro _ | apply And.intro | apply Iff.intro)"


def moves(goal: OpenGoal) -> Iterator[Move]:
    if goal.plain:
        yield step(f"simp only{terms.listed(goal.plain)} at *", 0.95, detour=0)
    called = [name for name in goal.recursive if any(node.head == name for node in goal.parts)]
    for name in called[:3]:
        yield closer(f"fun_induction {name} <;> {goal.grind()}", 1.2)
        yield step(f"fun_induction {name}", 3.2, detour=1)
        yield step(f"unfold {name}", 6, detour=3)
    if goal.recursive:  # `simp` can unfold these for ever
        yield step("simp_all", 2.8, detour=1)
    has_cases = goal.mentions("ite", "dite") or any(".match_" in node.head for node in goal.parts)
    yield step(PIECES, 2.7, detour=0.5) if has_cases else step(PIECES, 5, detour=2)


METHOD = Method(lambda goal: goal.definitions, moves)
