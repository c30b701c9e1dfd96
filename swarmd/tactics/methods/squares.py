"""Proves a nonlinear inequality by products of hypotheses and squares, from which it follows linearly."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from swarmd.lean.reading import Tree
from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, closer
lazy from swarmd.tactics.algebra import polynomials, positivity

RANK = 1.55
MAX_FACTS = 14
NEVER_NEGATIVE = ("Nat.cast", "abs", "Real.sqrt", "NNReal.toReal")


@dataclass(frozen=True)
class SignedFact:
    positive: positivity.Positive
    proof: str  # a tactic, or the name of the hypothesis that says just this
    is_hypothesis: bool = False


def number_type(goal: OpenGoal) -> str | None:
    """The type in which the goal is a nonlinear inequality, or a contradiction among such."""
    if terms.comparison(goal.target):
        kinds = [terms.type_of_sides(goal.target)]
    elif goal.target.head == "False":
        kinds = [terms.type_of_sides(each.type) for each in goal.hypotheses]
    else:
        return None
    allowed = ("Real", "Rat", "Int") if goal.has_mathlib else ("Int", "Nat")
    return next((kind for kind in allowed if kind in kinds and goal.is_nonlinear), None)


def moves(goal: OpenGoal) -> Iterator[Move]:
    kind = number_type(goal)
    stated = {each.name: each.type for each in goal.hypotheses if terms.type_of_sides(each.type) == kind}
    denied = terms.comparison(goal.target)
    related = [*stated.values(), *([goal.target] if denied else [])]
    ring = polynomials.Ring(side for each in related for side in terms.sides(each) or ())
    writer = SquaresWriter(goal, ring, "Int" if kind == "Nat" else kind or "")
    facts = [writer.compared(terms.Comparison(denied.high, denied.low, not denied.is_strict))] if denied else []
    facts += filter(None, itertools.starmap(writer.from_hypothesis, stated.items()))
    facts += filter(None, map(writer.from_atom, ring.atoms))
    facts = [
        fact for index, fact in enumerate(facts) if (denied and not index) or not fact.positive.polynomial.is_constant()
    ]
    zeros = {name: ring.difference(*pair) for name, each in stated.items() if (pair := terms.equation(each))}
    zeros = {name: zero for name, zero in zeros.items() if zero}
    roots = [ring.read(node.arguments[0]) for each in related for node in _squares_in(each, ring)]
    positives = [fact.positive for fact in facts[:MAX_FACTS]]
    if certificate := positivity.refutation(ring, positives, list(zeros.values()), roots):
        yield closer(writer.script(certificate, facts, zeros, has_target=bool(denied)), RANK)


def _squares_in(statement: Tree, ring: polynomials.Ring) -> Iterator[Tree]:
    pending = list(terms.sides(statement) or ())
    while pending:
        term = pending.pop()
        if term.text not in ring.generators:
            pending += term.arguments[: 1 if term.head == terms.POW else 2]
            yield from [term] if terms.is_binary(term, terms.POW) else []


@dataclass(frozen=True)
class SquaresWriter:
    goal: OpenGoal
    ring: polynomials.Ring
    kind: str

    @property
    def linear(self) -> str:
        return "linarith" if self.goal.has_mathlib else "grind"

    def compared(self, comparison: terms.Comparison) -> SignedFact:
        difference = self.ring.difference(comparison.high, comparison.low)
        if self.kind == "Int":
            return SignedFact(positivity.Positive(difference - int(comparison.is_strict), False), self.linear)
        return SignedFact(positivity.Positive(difference, comparison.is_strict), self.linear)

    def from_hypothesis(self, name: str, statement: Tree) -> SignedFact | None:
        if comparison := terms.comparison(statement):
            fact = self.compared(comparison)
            is_as_stated = statement.head in ("LE.le", "LT.lt") and comparison.low.text == "0"
            is_as_stated &= comparison.high.type == self.kind and comparison.is_strict == fact.positive.is_strict
            return SignedFact(fact.positive, name, is_hypothesis=True) if is_as_stated else fact
        if (pair := terms.disequation(statement)) and self.goal.has_mathlib:
            square = self.ring.difference(*pair) ** 2
            return SignedFact(positivity.Positive(square, True), f"linarith [sq_pos_iff.mpr (sub_ne_zero.mpr {name})]")
        return None

    def from_atom(self, atom: Tree) -> SignedFact | None:
        is_power_of_number = terms.is_binary(atom, terms.POW) and bool(terms.numeral(atom.arguments[0]))
        if not (atom.type == "Nat" or atom.head in NEVER_NEGATIVE or is_power_of_number):
            return None
        proof = "positivity" if self.goal.has_mathlib else "grind"
        return SignedFact(positivity.Positive(self.ring.read(atom), False), proof)

    def script(
        self,
        certificate: positivity.Certificate,
        facts: list[SignedFact],
        zeros: dict[str, polynomials.Polynomial],
        has_target: bool,
    ) -> str:
        """With a target, the first fact is its negation."""
        # The closing tactic negates the target by itself, so that needs a name only where it is multiplied.
        hints = [term for term in certificate.terms if term.factors or not term.root.is_constant()]
        hints = [term for term in hints if not (has_target and term.factors == (0,) and term.root.is_constant())]
        used = sorted({index for term in hints for index in term.factors})
        fresh = self.goal.fresh_names("fact")
        names = {index: facts[index].proof if facts[index].is_hypothesis else next(fresh) for index in used}
        lines = []
        if has_target and 0 in used:
            lines.append("by_contra! denied" if self.goal.has_mathlib else "false_or_by_contra")
        for index in (index for index in used if not facts[index].is_hypothesis):
            positive = facts[index].positive
            statement = f"0 {'<' if positive.is_strict else '≤'} {self.ring.typed(positive.polynomial, self.kind)}"
            lines.append(f"have {names[index]} : {statement} := by {facts[index].proof}")
        proofs = [self._product(term, facts, names) for term in hints]
        for name, multiplier in zip(zeros, certificate.multipliers, strict=True):
            if multiplier.is_constant():
                proofs += [name] if multiplier else []
            else:
                factor = self.ring.typed(polynomials.primitive(multiplier), self.kind)
                proofs.append(f"congrArg ({factor} * ·) {name}")
        if self.goal.has_mathlib:
            return "\n".join([*lines, f"linarith{_laid_out(proofs)}"])
        return "\n".join([*lines, *(f"have := {proof}" for proof in proofs if proof not in zeros), "grind"])

    def _product(self, term: positivity.Term, facts: list[SignedFact], names: dict[int, str]) -> str:
        prefix = "" if self.goal.has_mathlib else "Int."
        is_strict = term.root.is_constant() and all(facts[index].positive.is_strict for index in term.factors)
        parts = [names[i] + (".le" if facts[i].positive.is_strict and not is_strict else "") for i in term.factors]
        if not term.root.is_constant():
            parts.append(f"{prefix}sq_nonneg {self.ring.typed(term.root, self.kind)}")
        product = parts.pop()
        while parts:
            product = f"{prefix}{'mul_pos' if is_strict else 'mul_nonneg'} {parts.pop()} {terms.bracketed(product)}"
        return product


def _laid_out(proofs: list[str]) -> str:
    return terms.listed(proofs) if sum(map(len, proofs)) < 80 else " [\n  " + ",\n  ".join(proofs) + "]"


METHOD = Method(number_type, moves, computed_at=RANK)
