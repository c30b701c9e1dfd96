"""Moves a goal out of the natural numbers, once each truncated difference and each quotient is known to be exact."""

from collections.abc import Iterator

from swarmd.lean.reading import Tree
from swarmd.tactics import evaluation, terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.methods.recurrences import affine
from swarmd.tactics.moves import Method, Move, gap, safe_step, step

WIDENING = {"Int": "zify", "Rat": "qify", "Real": "rify"}
SMALL = 4  # so many values of a variable may be taken as cases of their own


def moves(goal: OpenGoal) -> Iterator[Move]:
    casts = [part.arguments[0] for part in goal.parts if part.head in terms.CASTS and part.arguments]
    pushable = (terms.ADD, terms.MUL, terms.POW, "numeral", *terms.BIG_OPERATORS)
    if any(each.head in pushable for each in casts):
        yield safe_step("push_cast at *", 0.3)
    if casts:
        yield step("norm_cast at *", 4.4, detour=2.5)
    differences = [part for part in goal.parts if terms.is_binary(part, terms.SUB) and part.type == "Nat"]
    if differences and not any(map(affine, differences)):
        yield from _differences(goal, differences[::-1])
    elif not differences:
        yield from _widened(goal)
    yield from _quotients(goal)


def _relation(head: str, left: Tree, right: Tree) -> Tree:
    return Tree(head=head, text="", type="Prop", arguments=[left, right])


def _differences(goal: OpenGoal, differences: list[Tree]) -> Iterator[Move]:
    """The inner differences come first."""
    for difference in differences:
        whole, part = difference.arguments
        doubts = evaluation.doubts(goal, _relation("LE.le", part, whole))
        variables = sorted(terms.variables_in(whole))
        small = [name for name in variables if doubts and all(values.get(name, SMALL) < SMALL for values in doubts)]
        if whole.head == "variable" and terms.numeral(part) in range(SMALL) and not doubts:
            small = variables
        if small:
            yield step(f"obtain _ | {small[0]} := {small[0]}", 2.4 if _can_wait(goal) else 0.5, detour=0.1)
            return
        if doubts:
            name = goal.fresh("h")
            cases = f"obtain {name} | {name} := Nat.le_total {terms.as_argument(whole)} {terms.as_argument(part)}"
            yield step(f"{cases}\nsimp only [Nat.sub_eq_zero_of_le {name}] at *\nrotate_left", 4.5)
            return
    if goal.has_mathlib:
        names = [name for name, _ in zip(goal.fresh_names("exact"), differences, strict=False)]
        claims = (
            f"have {name} : {terms.typed(each.arguments[1])} ≤ {terms.one_line(each.arguments[0])} := {gap(number)}\n"
            for number, (name, each) in enumerate(zip(names, differences, strict=True), 1)
        )
        places = " ".join([*_relations_in(goal, *terms.NUMBERS), "⊢"])
        tactic = "push_cast" if terms.type_of_sides(goal.target) in terms.FIELDS else "zify"
        yield step(
            f"{''.join(claims)}{tactic}{terms.listed(names)} at {places}", 2.4 if _can_wait(goal) else 1.6, detour=0.2
        )


def _can_wait(goal: OpenGoal) -> bool:
    """Whether induction comes first, which would else have to be done in each case."""
    has_sum = any(node.head in terms.BIG_OPERATORS for node in goal.target.nodes())
    return has_sum and not goal.has_induction_hypothesis


def _relations_in(goal: OpenGoal, *types: str) -> list[str]:
    return [each.name for each in goal.hypotheses if terms.type_of_sides(each.type) in types]


def _widened(goal: OpenGoal) -> Iterator[Move]:
    """Casts the relations to the widest type among them, or out of the natural numbers, where certificates live."""
    kinds = {terms.type_of_sides(each) for each in goal.statements} & set(terms.ORDERED)
    widest = max(kinds | ({"Int"} if goal.is_nonlinear else set()), key=terms.ORDERED.index, default="Nat")
    narrower = terms.ORDERED[: terms.ORDERED.index(widest)]
    places = [*_relations_in(goal, *narrower), *"⊢" * (terms.type_of_sides(goal.target) in narrower)]
    if places and goal.has_mathlib:
        yield step(f"{WIDENING[widest]} at {' '.join(places)}", 1.65 if len(kinds) > 1 else 2.15, detour=0.3)


def _quotients(goal: OpenGoal) -> Iterator[Move]:
    for part in goal.parts:
        if not (terms.is_binary(part, terms.DIV) and part.type in terms.INTEGERS and terms.variables_in(part)):
            continue
        top, bottom = part.arguments
        if evaluation.is_evaluable(part) and evaluation.seems_true(goal, _relation(terms.DIVIDES, bottom, top)):
            name, cancel = (
                goal.fresh("divides"),
                "Nat.mul_div_cancel'" if part.type == "Nat" else "Int.mul_ediv_cancel'",
            )
            lines = [
                f"have {name} : {terms.typed(bottom)} ∣ {terms.one_line(top)} := {gap(1)}",
                f"have {name} := {cancel} {name}",
                f"generalize {terms.typed(part)} = {goal.fresh('quotient')} at *",
            ]
            yield step("\n".join(lines), 2.15, detour=0.2)
            return


METHOD = Method(lambda goal: goal.involves(*terms.INTEGERS), moves, again=0.05)
