"""Applies a hypothesis about all `x` at the values that the goal suggests, and at a few small ones."""

import contextlib
import itertools
from collections.abc import Iterator
from fractions import Fraction

from swarmd.lean.reading import Local, Tree
from swarmd.tactics import terms
from swarmd.tactics.evaluation import Evaluator, Unknown
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, closer, step
from swarmd.tactics.proved_lemmas import instances

MAX_INSTANCES = 14
MAX_LEAST = 2000
MAX_VALUE = 10**12
SMALL = {"Nat": range(8), "other": (0, 1, -1, 2, -2, 4)}


def general(goal: OpenGoal) -> list[Local]:
    return [each for each in goal.hypotheses if (found := terms.quantified(each.type)[0]) and found[0].is_value]


def moves(goal: OpenGoal) -> Iterator[Move]:
    facts = general(goal)
    # `grind` instantiates a hypothesis only at the terms that it already sees.
    if uses := "".join(use for each in facts for use in instances(each.name, each.type, goal.values)):
        yield closer(f"{uses}{goal.grind()}", 3.2)
    for rank, choose in ((2.5, _suggested), (2.9, _least), (3.4, _small)):
        uses_by_fact = (itertools.islice(_uses(goal, each, choose(goal, each)), MAX_INSTANCES) for each in facts)
        applied = [use for uses_of_one in uses_by_fact for use in uses_of_one]
        names = list(itertools.islice(goal.fresh_names("case"), len(applied)))
        if applied:
            lines = [f"have {name} := {use}" for name, use in zip(names, applied, strict=True)]
            cleared = f"clear {' '.join(each.name for each in facts)}"
            tidied = f"try norm_num at {' '.join(names)}" if goal.has_mathlib else f"try simp at {' '.join(names)}"
            yield step("\n".join([*lines, cleared, tidied]), rank, detour=1)


def _uses(goal: OpenGoal, fact: Local, choices: Iterator[dict[str, str]]) -> Iterator[str]:
    """The fact at each choice of values, with a proof for each premise that stands before one of them."""
    binders, _ = terms.quantified(fact.type)
    while not binders[-1].is_value:
        binders.pop()
    proof = "(by norm_num)" if goal.has_mathlib else "(by omega)"
    written = (
        " ".join(
            [f"@{fact.name}", *(terms.bracketed(choice[each.name]) if each.is_value else proof for each in binders)]
        )
        for choice in choices
        if _meets(binders, choice)
    )
    yield from dict.fromkeys(written)


def _meets(binders: list[Local], choice: dict[str, str]) -> bool:
    try:
        premises = [each.type for each in binders if not each.is_value]
        values = {name: Fraction(text.replace(" ", "")) for name, text in choice.items()} if premises else {}
        return Evaluator().holds(premises, values)
    except Unknown, ValueError:
        return False


def _small(_goal: OpenGoal, fact: Local) -> Iterator[dict[str, str]]:
    variables = [each for each in terms.quantified(fact.type)[0] if each.is_value]
    if all(each.type.head in terms.NUMBERS for each in variables) and len(variables) <= 2:
        choices = [
            list(SMALL.get(each.type.head, SMALL["other"]))[: 3 if variables[1:] else None] for each in variables
        ]
        for values in itertools.product(*choices):
            yield {each.name: str(value) for each, value in zip(variables, values, strict=True)}


def _least(_goal: OpenGoal, fact: Local) -> Iterator[dict[str, str]]:
    """The first few natural numbers that meet those of the fact's premises which speak of nothing else."""
    variable, *premises = terms.quantified(fact.type)[0]
    parts = (part for each in premises for part in terms.conjuncts(each.type))
    conditions = [part for part in parts if part.is_proposition and terms.variables_in(part) == {variable.name}]
    if variable.type.head == "Nat" and conditions and not any(each.is_value for each in premises):
        evaluator = Evaluator()
        with contextlib.suppress(Unknown):
            meeting = (value for value in range(MAX_LEAST) if evaluator.holds(conditions, {variable.name: value}))
            yield from ({variable.name: str(value)} for value in itertools.islice(meeting, 3))


def _suggested(goal: OpenGoal, fact: Local) -> Iterator[dict[str, str]]:
    """Values that make a function's argument in the fact equal to one that it has elsewhere in the goal."""
    variables = [each for each in terms.quantified(fact.type)[0] if each.is_value]
    calls = [node for node in fact.type.nodes() if terms.is_binary(node, "apply")]
    known = [part for part in goal.parts if terms.is_binary(part, "apply")]
    pairs = [
        (call.arguments[1], part.arguments[1])
        for call, part in itertools.product(calls, known)
        if call.arguments[0].text == part.arguments[0].text
    ]
    partial = [{pattern.text: value.text} for pattern, value in pairs if pattern.head == "variable"]
    for choice in [{}, *partial]:
        rest = [each for each in variables if each.name not in choice]
        if not rest:
            yield choice
        for pattern, value in pairs if len(rest) == 1 else ():
            if solution := _solved(pattern, value, rest[0], choice):
                yield choice | {rest[0].name: solution}


def _solved(pattern: Tree, value: Tree, variable: Local, choice: dict[str, str]) -> str | None:
    """The value of the variable at which the pattern, if it is linear, has that value."""
    evaluator = Evaluator()
    try:
        values = {name: Fraction(text.replace(" ", "")) for name, text in choice.items()}
        wanted = evaluator.value(value, {})
        if abs(wanted) > MAX_VALUE:
            return None
        far, farther = (evaluator.value(pattern, values | {variable.name: at}) for at in (100, 101))
        solution = 100 + Fraction(wanted - far) / (farther - far)
        if evaluator.value(pattern, values | {variable.name: solution}) != wanted:
            return None
    except Unknown, ValueError, ZeroDivisionError:
        return None
    kind = variable.type.head
    is_of_its_type = kind not in terms.INTEGERS or (solution.denominator == 1 and (kind == "Int" or solution >= 0))
    return str(solution).replace("/", " / ") if is_of_its_type else None


METHOD = Method(general, moves, again=3)
