"""Finds the bounds of a finite set that a hypothesis describes, so that the kernel can list it."""

import contextlib
from collections.abc import Iterator

from swarmd.lean.reading import Local, Tree
from swarmd.tactics import terms
from swarmd.tactics.evaluation import Evaluator, Unknown
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.methods.sets import description
from swarmd.tactics.moves import MOST_COST, Method, Move, gap, step

RANK = 1.35
WINDOW = 2400


def moves(goal: OpenGoal) -> Iterator[Move]:
    for each in goal.hypotheses:
        found = description(each)
        if found and found[1].type == "Finset" and found[0].type.head in terms.INTEGERS:
            with contextlib.suppress(Unknown):
                yield from _listed(each.name, *found)


def _listed(hypothesis: str, variable: Local, collection: Tree, condition: Tree) -> Iterator[Move]:
    name, kind = variable.name, variable.type.head
    evaluator, window = Evaluator(), range(WINDOW) if kind == "Nat" else range(-WINDOW // 2, WINDOW // 2)
    members = [value for value in window if evaluator.value(condition, {name: value})]
    if not members:
        return
    # A bound that the condition states is easier to show than the tightest.
    stated = (
        each.high
        for part in terms.outside_binders(condition)
        if (each := terms.comparison(part)) and each.low.text == name
    )
    least, most = 0 if kind == "Nat" else members[0], max([members[-1], *(terms.numeral(each) or 0 for each in stated)])
    listing = f"(Finset.Icc ({least} : {kind}) ({most})).filter fun {name} => {terms.one_line(condition)}"
    bounds = f"{least} ≤ {name} ∧ {name} ≤ {most}"
    lines = [
        f"have bounded : ∀ {name} : {kind}, {terms.as_argument(condition)} → {bounds} := {gap(1)}",
        f"obtain rfl : {collection.text} = {listing} := by",
        f"  ext {name}",
        f"  rw [{hypothesis}, Finset.mem_filter, Finset.mem_Icc]",
        f"  exact (and_iff_right_of_imp (bounded {name})).symm",
        f"clear bounded {hypothesis}",
    ]
    yield step("\n".join(lines), RANK, detour=0.1)


METHOD = Method(lambda goal: any(map(description, goal.hypotheses)), moves, computed_at=RANK, again=MOST_COST)
