"""Just enough algebra to compute the witnesses that Lean's tactics can check but not find."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from math import prod

from swarmd.lean.reading import Tree

MAX_TERMS = 200
MAX_DEGREE = 64

Monomial = tuple[str, ...]  # sorted, each variable as often as its power


@dataclass(frozen=True)
class Polynomial:
    terms: tuple[tuple[Monomial, int], ...] = ()  # the leading term first

    @staticmethod
    def of(*terms: tuple[Monomial, int]) -> Polynomial:
        total: Counter[Monomial] = Counter()
        for monomial, coefficient in terms:
            total[tuple(sorted(monomial))] += coefficient
        ordered = sorted((t for t in total.items() if t[1]), key=lambda term: (-len(term[0]), term[0]))
        if len(ordered) > MAX_TERMS or any(len(m) > MAX_DEGREE or c.bit_length() > 256 for m, c in ordered):
            raise OverflowError
        return Polynomial(tuple(ordered))

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of(*self.terms, *other.terms)

    def __sub__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of(*self.terms, *((m, -c) for m, c in other.terms))

    def __mul__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of(*((m + n, c * d) for m, c in self.terms for n, d in other.terms))

    def __divmod__(self, divisor: Polynomial) -> tuple[Polynomial, Polynomial]:
        """Cancel leading terms for as long as whole multiples of the divisor do."""
        quotient, rest = Polynomial(), self
        while rest.terms and divisor.terms:
            (m, c), (n, d) = rest.terms[0], divisor.terms[0]
            if Counter(n) - Counter(m) or abs(c) < abs(d):
                break
            step = Polynomial.of((tuple((Counter(m) - Counter(n)).elements()), c // d))
            quotient, rest = quotient + step, rest - step * divisor
        return quotient, rest

    def __str__(self) -> str:
        """Lean text. Positive terms come first, so that subtraction of naturals does not truncate early."""
        text = ""
        for monomial, coefficient in sorted(self.terms, key=lambda term: term[1] < 0):
            powers = [(name, len(list(run))) for name, run in groupby(monomial)]
            factors = [name if power == 1 else f"{name} ^ {power}" for name, power in powers]
            scale = [str(abs(coefficient))] if abs(coefficient) != 1 or not factors else []
            text += f" {'-' if coefficient < 0 else '+'} {' * '.join(scale + factors)}"
        return text.removeprefix(" +").strip() or "0"


def constant(value: int) -> Polynomial:
    return Polynomial.of(((), value))


ONE = constant(1)


def read(term: Tree) -> Polynomial | None:
    """The term as a polynomial in its variables, if it is one of a bearable size."""
    with suppress(ValueError, OverflowError):
        return _evaluate(term)
    return None


def _evaluate(term: Tree) -> Polynomial:
    match term.head, term.arguments:
        case "variable", _:
            return Polynomial.of(((term.text,), 1))
        case "numeral", _:
            return constant(int(term.text))
        case "Neg.neg", [operand]:
            return Polynomial() - _evaluate(operand)
        case "HAdd.hAdd", [left, right]:
            return _evaluate(left) + _evaluate(right)
        case "HSub.hSub", [left, right]:
            return _evaluate(left) - _evaluate(right)
        case "HMul.hMul", [left, right]:
            return _evaluate(left) * _evaluate(right)
        case "HPow.hPow", [base, power] if power.head == "numeral" and int(power.text) <= MAX_DEGREE:
            return prod([_evaluate(base)] * int(power.text), start=ONE)
    raise ValueError


def bezout(a: Polynomial, b: Polynomial) -> tuple[int, Polynomial, Polynomial] | None:
    """A positive constant `d` with `d = u * a + v * b`, as `(d, u, v)`, if Euclid's algorithm reaches one."""
    rows = [(a, ONE, Polynomial()), (b, Polynomial(), ONE)]
    for _ in range(MAX_DEGREE):
        if not all(row[0].terms for row in rows):
            break
        small, large = sorted(rows, key=lambda row: (len(row[0].terms[0][0]), abs(row[0].terms[0][1])))
        if abs(large[0].terms[0][1]) < abs(lead := small[0].terms[0][1]):
            large = (large[0] * constant(lead), large[1] * constant(lead), large[2] * constant(lead))
        quotient, rest = divmod(large[0], small[0])
        rows = [small, (rest, large[1] - quotient * small[1], large[2] - quotient * small[2])]
    match rows[0]:
        case (Polynomial([((), d)]), u, v):
            return abs(d), u * constant(d // abs(d)), v * constant(d // abs(d))
    return None
