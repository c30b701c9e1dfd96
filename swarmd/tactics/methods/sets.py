"""Unfolds least and greatest elements and membership."""

from collections.abc import Iterator

from swarmd.lean.reading import Local, Tree
from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, safe_step, step

UNFOLDING = {
    "IsLeast": "IsLeast, mem_lowerBounds",
    "IsGreatest": "IsGreatest, mem_upperBounds",
    "setOf": "Set.mem_setOf_eq",
    "Set.ofPred": "Set.mem_ofPred_eq",
    "SDiff.sdiff": "Set.mem_diff, Set.mem_singleton_iff",
}
MEMBERSHIP = {f"Finset.{name}": f"Finset.mem_{name}" for name in ("range", "Icc", "Ico", "Ioc", "Ioo", "filter")}


def moves(goal: OpenGoal) -> Iterator[Move]:
    rules = [rule for head, rule in UNFOLDING.items() if goal.mentions(head)]
    members = (part.arguments[0].head for part in goal.parts if terms.is_binary(part, "Membership.mem"))
    rules += dict.fromkeys(MEMBERSHIP[head] for head in members if head in MEMBERSHIP)
    if rules:
        yield safe_step(f"simp only{terms.listed(rules)} at *", 1.15)
    for each in goal.hypotheses:
        if description(each):
            yield step(f"simp only [{each.name}] at *", 2.4, detour=0.5)


def description(hypothesis: Local) -> tuple[Local, Tree, Tree] | None:
    """The variable, the set and the condition of `∀ x, x ∈ S ↔ …`."""
    match terms.quantified(hypothesis.type):
        case [variable], Tree(head="Iff", arguments=[Tree(head="Membership.mem", arguments=[members, _]), condition]):
            return (variable, members, condition) if members.head == "variable" else None
    return None


METHOD = Method(lambda goal: goal.has_mathlib and goal.mentions("Membership.mem", *UNFOLDING), moves)
