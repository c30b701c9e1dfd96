"""Finds witnesses: by trying small numbers, by fitting a polynomial to those that work, or by solving an equation."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from swarmd.lean.reading import Local, Tree
from swarmd.tactics import evaluation, terms
from swarmd.tactics.evaluation import Evaluator, Unknown
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, step
lazy from swarmd.tactics.algebra import polynomials

RANK = 1.45
WINDOWS = {1: 3000, 2: 120, 3: 24, 4: 11}  # values of each witness to try, by their number
FUEL = 600_000
MAX_DEGREE = 4


def moves(goal: OpenGoal) -> Iterator[Move]:
    unknowns, body = [], goal.target
    while function := terms.bound_by(body, "Exists"):
        unknowns.append(Local(name=function.binds, type=function.arguments[0]))
        body = function.arguments[1]
    for rank, method in ((RANK, _solved), (RANK + 0.1, _fitted)):
        with contextlib.suppress(Unknown, OverflowError):
            for witnesses in itertools.islice(method(goal, unknowns, body), 2):
                yield step(f"refine ⟨{', '.join(witnesses)}, ?_⟩", rank, detour=0.2)
    first = unknowns[0].type
    guesses = [each.name for each in goal.view.locals if each.is_value and each.type.text == first.text][:3]
    if first.head in terms.NUMBERS:
        guesses += ["0", "1", *(f"{name} + 1" for name in guesses[:1]), "2"]
    for position, guess in enumerate(guesses):
        yield step(f"refine ⟨{guess}, ?_⟩", 3.3 + position / 5, detour=1.5)


def _solved(_goal: OpenGoal, unknowns: Sequence[Local], body: Tree) -> Iterator[list[str]]:
    """A root of an equation in the body, as a polynomial in everything else."""
    if len(unknowns) != 1 or unknowns[0].type.head not in terms.NUMBERS:
        return
    name, kind = unknowns[0].name, unknowns[0].type.head
    for pair in filter(None, map(terms.equation, terms.outside_binders(body))):
        ring = polynomials.Ring(pair, subtracts_freely=True)
        if name not in ring.generators:
            continue
        for factor, _ in ring.difference(*pair).factor()[1]:
            slope = factor.derivative(list(ring.generators).index(name))
            if slope and slope.is_constant():
                root = ring.generators[name] - factor / slope
                is_whole = polynomials.denominator(root) == 1
                if kind in terms.FIELDS or (is_whole and (kind == "Int" or root.leading_coefficient() >= 0)):
                    yield [ring.text(root)]


def _fitted(goal: OpenGoal, unknowns: Sequence[Local], body: Tree) -> Iterator[list[str]]:
    """The least witnesses at sample values of the goal's variables, as polynomials in those."""
    if len(unknowns) not in WINDOWS or any(each.type.head not in terms.ORDERED for each in unknowns):
        return
    variables = terms.distinct(node for node in body.nodes() if node.head == "variable")
    ring = polynomials.Ring(each for each in variables if each.text in goal.variables(*evaluation.SAMPLES))
    evaluator, table = Evaluator(FUEL), []
    facts = [each for each in goal.statements[1:] if evaluation.is_evaluable(each)]
    with contextlib.suppress(Unknown):
        for values in itertools.islice(evaluation.samples(goal), 16 if ring.atoms else 1):
            if evaluator.holds(facts, values) and (found := _least(evaluator, unknowns, body, values)):
                table.append((values, found))
    for degree in range(MAX_DEGREE + 1):
        monomials = ring.monomials(degree)
        if len(monomials) + bool(ring.atoms) > len(table):
            return
        fits = [
            polynomials.interpolated(ring, monomials, [(at, found[i]) for at, found in table])
            for i in range(len(unknowns))
        ]
        if all(fit is not None for fit in fits):
            yield [
                _written(ring, fit, each.type.head) for fit, each in zip(fits, unknowns, strict=True) if fit is not None
            ]
            return


def _least(evaluator: Evaluator, unknowns: Sequence[Local], body: Tree, values: dict[str, Any]) -> Sequence[int] | None:
    size = WINDOWS[len(unknowns)]
    signed = [sign * value for value in range(size // 2) for sign in (1, -1)][1:]
    windows = [range(size) if each.type.head == "Nat" else signed for each in unknowns]
    for point in sorted(itertools.product(*windows), key=lambda point: sum(map(abs, point))):
        if evaluator.value(body, values | {each.name: value for each, value in zip(unknowns, point, strict=True)}):
            return point
    return None


def _written(ring: polynomials.Ring, fit: polynomials.Polynomial, kind: str) -> str:
    scale = polynomials.denominator(fit) if kind in terms.INTEGERS else 1
    return ring.text(fit) if scale == 1 else f"({ring.text(fit * scale)}) / {scale}"


METHOD = Method(lambda goal: terms.bound_by(goal.target, "Exists"), moves, computed_at=RANK)
