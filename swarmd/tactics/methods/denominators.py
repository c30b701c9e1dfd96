"""Shows that each denominator is not zero, and clears them all."""

from collections.abc import Iterator

from swarmd.lean.reading import Tree
from swarmd.tactics import evaluation, terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, closer, gap, safe_step, step

MAX_CLAIMS = 8


def denominators(goal: OpenGoal) -> list[Tree]:
    divisions = (part for part in goal.parts if part.head in (terms.DIV, terms.INV) and part.type in terms.FIELDS)
    factors = (factor for division in divisions for each in division.arguments[-1:] for factor in _factors(each))
    return terms.distinct(factor for factor in factors if terms.variables_in(factor))[::-1]


def _factors(term: Tree) -> Iterator[Tree]:
    if terms.is_binary(term, terms.MUL, terms.DIV, terms.POW):
        for argument in term.arguments[: 1 if term.head == terms.POW else 2]:
            yield from _factors(argument)
    else:
        yield term


def _is_plainly_positive(goal: OpenGoal, term: Tree) -> bool:
    """Whether `positivity`, which `field_simp` calls, will see that it is not zero."""

    def is_at_least_zero(part: Tree) -> bool:
        is_composed = terms.is_binary(part, terms.ADD, terms.MUL, terms.POW) and is_at_least_zero(part.arguments[0])
        if is_composed:
            return part.head == terms.POW or is_at_least_zero(part.arguments[1])
        return part.head in ("numeral", "Nat.cast") or part.text in known

    known = {
        compared.high.text
        for each in goal.hypotheses
        if (compared := terms.comparison(each.type)) and compared.is_strict and compared.low.text == "0"
    }
    if terms.is_binary(term, terms.ADD) and is_at_least_zero(term):
        return any(_is_plainly_positive(goal, part) for part in term.arguments)
    return term.text in known or bool(terms.numeral(term))


def moves(goal: OpenGoal) -> Iterator[Move]:
    nonzero = {
        pair[0].text for each in goal.hypotheses if (pair := terms.disequation(each.type)) and pair[1].text == "0"
    }
    open_ones = [each for each in denominators(goal) if not (_is_plainly_positive(goal, each) or each.text in nonzero)]
    claims = [
        f"have {name} : {_claim(goal, each)} := {gap(number)}"
        for number, (name, each) in enumerate(zip(goal.fresh_names("nonzero"), open_ones[:MAX_CLAIMS], strict=False), 1)
    ]
    if terms.equation(goal.target):
        yield closer("field_simp <;> ring1", 1.2)
    if claims:
        yield step("\n".join(claims), 1.8, detour=0.1)
    divided = [each.name for each in goal.hypotheses if any(map(_divides_by_unknown, terms.outside_binders(each.type)))]
    places = [*divided, *"⊢" * any(map(_divides_by_unknown, terms.outside_binders(goal.target)))]
    script = "field_simp" if places == ["⊢"] else f"field_simp at {' '.join(places)}"
    yield step(script, 3.2) if claims else safe_step(script, 1.7)


def _divides_by_unknown(term: Tree) -> bool:
    return term.head in (terms.DIV, terms.INV) and bool(terms.variables_in(*term.arguments[-1:]))


def _claim(goal: OpenGoal, denominator: Tree) -> str:
    zero = Tree(head="numeral", text="0", type=denominator.type)
    is_positive = evaluation.seems_true(goal, Tree(head="LT.lt", text="", type="Prop", arguments=[zero, denominator]))
    has_order = any(
        terms.comparison(statement) for statement in goal.statements if any(map(_divides_by_unknown, statement.nodes()))
    )
    return f"0 < {terms.typed(denominator)}" if is_positive and has_order else f"{terms.typed(denominator)} ≠ 0"


METHOD = Method(lambda goal: goal.has_mathlib and denominators(goal), moves)
