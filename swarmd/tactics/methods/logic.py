"""Takes the goal and its hypotheses apart along their connectives."""

from collections.abc import Iterator

from swarmd.lean.reading import Tree
from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, always, closer, safe_step, step

MAX_PROPOSITIONS = 4


def moves(goal: OpenGoal) -> Iterator[Move]:
    yield from _on_the_target(goal)
    yield from _on_hypotheses(goal)
    if propositions := [each.name for each in goal.view.locals if each.type.text == "Prop"][:MAX_PROPOSITIONS]:
        cases = "".join(f"by_cases {name} <;> " for name in propositions)
        yield closer(f"{cases}simp_all <;> first | grind | solve_by_elim [Exists.intro]", 3)
    if any(node.head in ("ite", "dite") or ".match_" in node.head for node in terms.outside_binders(goal.target)):
        yield step("split", 3.4, detour=1)


def _on_the_target(goal: OpenGoal) -> Iterator[Move]:
    target, name = goal.target, goal.fresh("h")
    introduced, _ = terms.quantified(target)
    if introduced:
        yield safe_step(f"intro {' '.join(each.name for each in introduced)}", 1.05)
    elif target.head in ("Not", "Ne"):
        yield safe_step(f"intro {name}", 2.7)
    elif target.head in ("And", "Iff"):
        yield safe_step("constructor", 2.3)
    elif target.head == "Or":
        yield from (step(side, 4.5, detour=1.5) for side in ("left", "right"))
        yield step(f"by_contra! {name}", 4.6, detour=1)
    elif terms.equation(target) and terms.type_of_sides(target) not in (*terms.NUMBERS, "Bool") and not goal.recursive:
        yield step("ext", 3.6, detour=1)
    elif terms.type_of_sides(target) in terms.ORDERED and goal.has_mathlib and goal.hypotheses:
        yield step(f"by_contra! {name}", 4.6, detour=2)


def _on_hypotheses(goal: OpenGoal) -> Iterator[Move]:
    names = goal.fresh_names("h")
    compound = [each for each in goal.hypotheses if each.type.head == "And" or terms.bound_by(each.type, "Exists")]
    if compound:
        lines = [f"obtain {_pattern(goal, each.type, names)} := {each.name}" for each in compound]
        yield safe_step("\n".join(lines), 0.8)
    for each in [each for each in goal.hypotheses if each.type.head == "Or"][:1]:
        yield safe_step(f"obtain {each.name} | {each.name} := {each.name}", 2.8)
    for each in goal.hypotheses:
        left, right = terms.equation(each.type) or (None, None)
        if left and right and any(_is_defined_by(*pair) for pair in ((left, right), (right, left))):
            yield safe_step(f"subst {each.name}", 1.6)
            break
    if any(
        each.type.head == "Not" and each.type.arguments[0].head in ("∀", "Exists", "Or") for each in goal.hypotheses
    ):
        yield step("push Not at *", 3, detour=0.5)


def _is_defined_by(variable: Tree, value: Tree) -> bool:
    return variable.head == "variable" and variable.text not in terms.variables_in(value)


def _pattern(goal: OpenGoal, statement: Tree, names: Iterator[str]) -> str:
    if terms.is_binary(statement, "And"):
        return f"⟨{', '.join(_pattern(goal, part, names) for part in statement.arguments)}⟩"
    if function := terms.bound_by(statement, "Exists"):
        return f"⟨{function.binds}_{next(names)}, {_pattern(goal, function.arguments[1], names)}⟩"
    return next(names)


METHOD = Method(always, moves)
