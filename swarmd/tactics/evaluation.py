"""Evaluates statements about numbers at sample values, as Lean would. It only guides the search, and proves nothing."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from swarmd.lean.reading import Tree
from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal

MAX_BITS = 20_000
MAX_ARGUMENT = 3000  # of a factorial or the like, and the size of a set
MAX_PRIME = 10**8
MAX_SAMPLES = 150
FUEL = 60_000  # terms that one question may evaluate
SAMPLES: dict[str, list[Any]] = {
    "Nat": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13],
    "Int": [0, 1, -1, 2, -2, 3, -3, 4, 5, -5, 7],
    "Rat": [Fraction(text) for text in ("0", "1", "-1", "2", "1/2", "-2", "3", "-1/2", "1/3", "5", "1/10")],
}
SAMPLES["Real"] = SAMPLES["Rat"]

Values = Mapping[str, Any]


class Unknown(Exception):
    """The term cannot be evaluated, or not at a bearable cost."""


def _small(value: int, limit: int = MAX_ARGUMENT) -> int:
    if value > limit:
        raise Unknown
    return value


def _fibonacci(index: int) -> int:
    current, following = 0, 1
    for _ in range(_small(index)):
        current, following = following, current + following
    return current


def is_prime(number: int) -> bool:
    return number > 1 and all(number % factor for factor in range(2, math.isqrt(_small(number, MAX_PRIME)) + 1))


def _remainder(dividend: int, divisor: int) -> int:
    return dividend % abs(divisor) if divisor else dividend


def _bits(value: int | Fraction) -> int:
    return max(abs(value.numerator), value.denominator).bit_length()


def _power(base: Any, exponent: Any) -> Any:
    size = _bits(base)
    if size > 1 and size * abs(exponent) > MAX_BITS:
        raise Unknown
    return base**exponent if exponent >= 0 else Fraction(base) ** exponent if base else 0


def _interval(start: int, stop: int) -> range:
    _small(stop - start)
    return range(start, stop)


def _congruent(modulus: int, one: int, other: int) -> bool:
    return _remainder(one - other, modulus) == 0


FUNCTIONS: dict[str, Callable[..., Any]] = {
    terms.ADD: operator.add,
    terms.MUL: operator.mul,
    terms.NEG: operator.neg,
    terms.INV: lambda value: 1 / Fraction(value) if value else 0,
    **dict.fromkeys(terms.CASTS, lambda value: value),
    "Nat.succ": lambda value: value + 1,
    **dict.fromkeys(["abs", "Int.natAbs"], abs),
    "Max.max": max,
    "Min.min": min,
    **dict.fromkeys(["Nat.gcd", "Int.gcd"], math.gcd),
    **dict.fromkeys(["Nat.lcm", "Int.lcm"], math.lcm),
    "Nat.sqrt": math.isqrt,
    "Nat.factorial": lambda value: math.factorial(_small(value)),
    "Nat.choose": lambda whole, part: math.comb(_small(whole), part),
    "Nat.fib": _fibonacci,
    "Eq": operator.eq,
    "Ne": operator.ne,
    "LE.le": operator.le,
    "LT.lt": operator.lt,
    "GE.ge": operator.ge,
    "GT.gt": operator.gt,
    "Not": operator.not_,
    "Iff": operator.eq,
    "True": lambda: True,
    "False": lambda: False,
    "Nat.Prime": is_prime,
    "Nat.Coprime": lambda one, other: math.gcd(one, other) == 1,
    **dict.fromkeys(["Nat.ModEq", "Int.ModEq"], _congruent),
    "Finset.range": lambda stop: _interval(0, stop),
    "Finset.Icc": lambda first, last: _interval(first, last + 1),
    "Finset.Ico": _interval,
    "Finset.Ioc": lambda before, last: _interval(before + 1, last + 1),
    "Finset.card": len,
    "Nat.divisors": lambda value: [each for each in _interval(1, value + 1) if value % each == 0],
    "Membership.mem": operator.contains,
}
# These mean something else in a field.
ON_INTEGERS: dict[str, Callable[..., Any]] = {
    terms.MOD: _remainder,
    terms.DIV: lambda top, bottom: (top - _remainder(top, bottom)) // bottom if bottom else 0,
    terms.DIVIDES: lambda divisor, value: _remainder(value, divisor) == 0,
    "Even": lambda value: value % 2 == 0,
    "Odd": lambda value: value % 2 == 1,
    "Prime": lambda value: is_prime(abs(value)),
    "IsSquare": lambda value: value >= 0 and math.isqrt(value) ** 2 == value,
}


class Evaluator:
    def __init__(self, fuel: int = FUEL) -> None:
        self.fuel = fuel

    def value(self, term: Tree, values: Values) -> Any:
        """Raises `Unknown`."""
        self.fuel -= 1
        if self.fuel < 0 or term.type not in (*terms.ORDERED, "Prop", "Finset"):
            raise Unknown
        match term.head, term.arguments:
            case "numeral", _ if (number := terms.numeral(term)) is not None:
                return number
            case "variable", _ if term.text in values and term.type not in ("Finset", "Prop"):
                return values[term.text]
            case "And", [one, other]:
                return self.value(one, values) and self.value(other, values)
            case "Or", [one, other]:
                return self.value(one, values) or self.value(other, values)
            case "∀", [premise, conclusion] if premise.is_proposition:
                return not self.value(premise, values) or self.value(conclusion, values)
            case "ite", [condition, one, other]:
                return self.value(one if self.value(condition, values) else other, values)
            case "Finset.sum" | "Finset.prod", [members, function]:
                parts = [self._at(function, each, values) for each in self.value(members, values)]
                _small(sum(map(_bits, parts)), 5 * MAX_BITS)
                return sum(parts) if term.head == "Finset.sum" else math.prod(parts)
            case "Finset.filter", [condition, members]:
                return [each for each in self.value(members, values) if self._at(condition, each, values)]
        operation = self._function(term)
        arguments = [self.value(argument, values) for argument in term.arguments]
        try:
            return operation(*arguments)
        except TypeError, ValueError, AttributeError:  # it was left whole, or is applied to something unforeseen
            raise Unknown from None

    def holds(self, statements: Iterable[Tree], values: Values) -> bool:
        return all(self.value(statement, values) for statement in statements)

    def _at(self, function: Tree, argument: Any, values: Values) -> Any:
        if not terms.is_binary(function, "fun"):
            raise Unknown
        return self.value(function.arguments[1], {**values, function.binds: argument})

    @staticmethod
    def _function(term: Tree) -> Callable[..., Any]:
        types = [argument.type for argument in term.arguments]
        if term.head == terms.SUB:
            return (lambda one, other: max(one - other, 0)) if term.type == "Nat" else operator.sub
        if term.head == terms.POW and types[1:] in (["Nat"], ["Int"]):
            return _power
        if term.head in ON_INTEGERS and all(each in terms.INTEGERS for each in types):
            return ON_INTEGERS[term.head]
        if term.head == terms.DIV:
            return lambda top, bottom: Fraction(top) / bottom if bottom else 0
        is_about_sets = "Finset" in types and term.head not in ("Finset.card", "Membership.mem")
        if term.head not in FUNCTIONS or is_about_sets:
            raise Unknown
        return FUNCTIONS[term.head]


def is_evaluable(term: Tree) -> bool:
    """Whether it has a value where each of its variables is 1, and so is likely to have one elsewhere."""
    if any(terms.is_binary(node, "∀") and not node.arguments[0].is_proposition for node in term.nodes()):
        return False
    try:
        Evaluator().value(term, dict.fromkeys(terms.variables_in(term), 1))
    except Unknown:
        return False
    return True


def samples(goal: OpenGoal) -> Iterator[dict[str, Any]]:
    """Small values for the goal's numbers, the smallest first."""
    numbers = [each for each in goal.values if each.type.head in SAMPLES and not each.has_value]
    choices = [_choices(goal, each.name, each.type.head) for each in numbers]
    per_variable = max(2, int(MAX_SAMPLES ** (1 / max(1, len(numbers)))))
    positions = itertools.product(*(range(min(per_variable, len(each))) for each in choices))
    for position in sorted(itertools.islice(positions, 2 * MAX_SAMPLES), key=sum):
        yield {each.name: values[index] for each, values, index in zip(numbers, choices, position, strict=True)}


def _choices(goal: OpenGoal, name: str, kind: str) -> Sequence[Any]:
    bound = goal.lower_bound(name) if kind in terms.INTEGERS else None
    return [bound[0] + offset for offset in SAMPLES["Nat"]] if bound else SAMPLES[kind]


def failures(goal: OpenGoal, claim: Tree, hypotheses: Sequence[Tree]) -> list[dict[str, Any]]:
    """The samples at which the hypotheses hold and the claim does not, as far as they can be evaluated."""
    evaluator, found = Evaluator(), []
    for values in samples(goal):
        try:
            if evaluator.holds(hypotheses, values) and not evaluator.value(claim, values):
                found.append(values)
        except Unknown:
            break
    return found


def seems_true(goal: OpenGoal, claim: Tree) -> bool:
    """Whether no sample is against the claim, as far as the goal's hypotheses can be evaluated."""
    return not doubts(goal, claim)


def doubts(goal: OpenGoal, claim: Tree) -> list[dict[str, Any]]:
    """The samples against the claim. Equations are not assumed, since hardly a sample would meet them."""
    facts = [each for each in goal.statements[1:] if not terms.equation(each) and is_evaluable(each)]
    return failures(goal, claim, facts)


def counterexample(goal: OpenGoal) -> dict[str, Any] | None:
    """Values at which the goal is false."""
    is_all_in_sight = not goal.view.has_unnamed and all(
        each.type.is_proposition or each.type.head in SAMPLES for each in goal.view.locals
    )
    found = failures(goal, goal.target, goal.statements[1:]) if is_all_in_sight else []
    return found[0] if found else None
