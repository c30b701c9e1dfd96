"""Rewrites with hypotheses that give the value of a sum or of a function, or else takes a sum as an unknown."""

from collections.abc import Iterator

from swarmd.lean.reading import Tree
from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, safe_step, step


def moves(goal: OpenGoal) -> Iterator[Move]:
    in_target = {part.text for part in terms.outside_binders(goal.target)}
    definitions = []
    for each in goal.hypotheses:
        binders, statement = terms.quantified(each.type)
        left, right = terms.equation(statement) or (None, None)
        if not (left and right):
            continue
        if not binders and left.head in (*terms.BIG_OPERATORS, "apply") and left.text in in_target:
            script = f"rw [{each.name}]\nclear {each.name}"
            yield step(script, 1, detour=0.1) if left.head == "apply" else safe_step(script, 0.28)
        elif binders and _defines(left, right, [binder.name for binder in binders]):
            definitions.append(each.name)
    assumed = {part.text for each in goal.statements[1:] for part in terms.outside_binders(each)}
    sums = [part for part in goal.parts if part.head in terms.BIG_OPERATORS and part.text in in_target]
    if sums and all(each.text in assumed for each in sums):
        named = zip(goal.fresh_names("total"), sums, strict=False)
        yield safe_step("\n".join(f"generalize {terms.typed(each)} = {name} at *" for name, each in named), 0.45)
    if definitions:
        others = [each.name for each in goal.hypotheses if each.name not in definitions[:1]]
        yield safe_step(f"simp only [{definitions[0]}] at {' '.join([*others, '⊢'])}\nclear {definitions[0]}", 1.3)


def _defines(left: Tree, right: Tree, variables: list[str]) -> bool:
    """Whether it reads `f x y = …`, with no `f` on the right."""
    if left.head not in ("apply", "DFunLike.coe") or not left.arguments:
        return False
    function, *arguments = left.arguments
    return [each.text for each in arguments] == variables and function.text not in terms.variables_in(right)


METHOD = Method(lambda goal: goal.hypotheses, moves)
