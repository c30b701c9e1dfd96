"""Reads terms as polynomials over the rationals, and writes polynomials as Lean. The arithmetic is FLINT's."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction

import flint

from swarmd.lean.reading import Tree
from swarmd.tactics import terms

MAX_ATOMS = 24
MAX_DEGREE = 200
MAX_TERMS = 3000

type Polynomial = flint.fmpq_mpoly


class Ring:
    """The polynomials in the *atoms* of some terms: their variables, and whatever else is not built by + - * and ^.

    A difference of naturals is an atom too, unless `subtracts_freely` pretends that it is never cut off at zero.
    Raises `OverflowError` for anything that is too large.
    """

    def __init__(self, of: Iterable[Tree], subtracts_freely: bool = False) -> None:
        self._subtracts_freely = subtracts_freely
        self.atoms = terms.distinct(atom for term in of for atom in self._atoms_in(term))
        if len(self.atoms) > MAX_ATOMS:
            raise OverflowError
        self.context = flint.fmpq_mpoly_ctx.get(("x", max(1, len(self.atoms))), "degrevlex")
        self.generators = {atom.text: each for atom, each in zip(self.atoms, self.context.gens(), strict=False)}

    def constant(self, value: int | flint.fmpq) -> Polynomial:
        return self.context.constant(value)

    def read(self, term: Tree) -> Polynomial:
        if not self._is_operation(term):
            value = terms.numeral(term)
            return self.generators[term.text] if value is None else self.constant(value)
        first = self.read(term.arguments[0])
        if term.head == terms.NEG:
            return -first
        if term.head == terms.POW:
            exponent = terms.numeral(term.arguments[1]) or 0
            if math.comb(len(first) + exponent, exponent) > MAX_TERMS**2 and len(self.atoms) > 2:
                raise OverflowError
            return _bounded(first**exponent)
        second = self.read(term.arguments[1])
        if term.head == terms.DIV:
            return first / second if second else second
        return _bounded({terms.ADD: first.__add__, terms.SUB: first.__sub__}.get(term.head, first.__mul__)(second))

    def difference(self, left: Tree, right: Tree) -> Polynomial:
        return self.read(left) - self.read(right)

    def monomials(self, degree: int, exactly: bool = False) -> list[Polynomial]:
        """All monomials of at most this degree, or of just that."""
        count = len(self.atoms)
        degrees = range(degree if exactly else 0, degree + 1) if degree >= 0 else ()
        if sum(math.comb(count + each - 1, each) for each in degrees if count) > MAX_TERMS:
            raise OverflowError
        generators = self.context.gens()[:count]
        choices = (factors for each in degrees for factors in itertools.combinations_with_replacement(generators, each))
        return [math.prod(factors, start=self.constant(1)) for factors in choices]

    def text(self, polynomial: Polynomial) -> str:
        """Lean text. Positive terms come first, so that a difference of naturals is not cut off early."""
        text = ""
        for powers, coefficient in sorted(polynomial.terms(), key=lambda term: term[1] < 0):
            factors = [
                terms.as_argument(atom) + (f" ^ {power}" if power > 1 else "")
                for atom, power in zip(self.atoms, powers, strict=False)
                if power
            ]
            size = str(abs(coefficient)).replace("/", " / ")
            text += f" {'-' if coefficient < 0 else '+'} {' * '.join(([size] if size != '1' else []) + factors) or 1}"
        return (f"-{text[3:]}" if text.startswith(" -") else text[3:]) or "0"

    def typed(self, polynomial: Polynomial, kind: str) -> str:
        return f"({self.text(polynomial)} : {kind})"

    def _atoms_in(self, term: Tree) -> Iterator[Tree]:
        if self._is_operation(term):
            for argument in term.arguments[: 1 if term.head == terms.POW else 2]:
                yield from self._atoms_in(argument)
        elif terms.numeral(term) is None:
            yield term

    def _is_operation(self, term: Tree) -> bool:
        match term.head, term.arguments:
            case (terms.ADD | terms.MUL, [_, _]) | (terms.NEG, [_]):
                return True
            case terms.SUB, [_, _]:
                return term.type != "Nat" or self._subtracts_freely
            case terms.POW, [_, exponent]:
                power = terms.numeral(exponent)
                return exponent.type == "Nat" and power is not None and power <= MAX_DEGREE
            case terms.DIV, [_, divisor]:
                return term.type in terms.FIELDS and not any(self._atoms_in(divisor))
        return False


def _bounded(polynomial: Polynomial) -> Polynomial:
    if len(polynomial) > MAX_TERMS or polynomial.total_degree() > MAX_DEGREE:
        raise OverflowError
    return polynomial


def degree(polynomial: Polynomial) -> int:
    return int(polynomial.total_degree())


def denominator(*polynomials: Polynomial) -> int:
    """The least number that makes all their coefficients whole."""
    return math.lcm(*(int(coefficient.q) for polynomial in polynomials for coefficient in polynomial.coeffs()))


def primitive(polynomial: Polynomial) -> Polynomial:
    """Its positive multiple with the smallest whole coefficients."""
    whole = polynomial * denominator(polynomial)
    return whole / (math.gcd(*(int(coefficient) for coefficient in whole.coeffs())) or 1)


def rational(value: Fraction) -> flint.fmpq:
    return flint.fmpq(value.numerator, value.denominator)


def combination(target: Polynomial, columns: Sequence[Polynomial]) -> list[flint.fmpq] | None:
    """Rational weights by which the columns add up to the target. Earlier columns are preferred."""
    rows: dict[tuple[int, ...], int] = {}
    entries = [
        (rows.setdefault(tuple(powers), len(rows)), index, coefficient)
        for index, polynomial in enumerate([*columns, target])
        for powers, coefficient in polynomial.terms()
    ]
    if len(rows) * len(columns) > 1_000_000:
        raise OverflowError
    matrix = flint.fmpq_mat(len(rows), len(columns) + 1)
    for row, column, coefficient in entries:
        matrix[row, column] = coefficient
    reduced, rank = matrix.rref()
    weights, column = [flint.fmpq(0)] * len(columns), 0
    for row in range(rank):
        while reduced[row, column] == 0:
            column += 1
        if column == len(columns):
            return None
        weights[column] = reduced[row, len(columns)]
    return weights


def interpolated(
    ring: Ring, monomials: Sequence[Polynomial], table: Sequence[tuple[Mapping[str, int | Fraction], int | Fraction]]
) -> Polynomial | None:
    """The combination of the monomials that has these values at these values of the atoms."""
    marks = [ring.context.gens()[0] ** row for row in range(len(table))]  # a column is written as a polynomial
    points = [[rational(Fraction(at[atom.text])) for atom in ring.atoms] or [flint.fmpq(0)] for at, _ in table]

    def column(entries: Iterable[flint.fmpq | int]) -> Polynomial:
        return sum((mark * entry for mark, entry in zip(marks, entries, strict=True)), ring.constant(0))

    columns = [column(monomial(*point) for point in points) for monomial in monomials]
    weights = combination(column(rational(Fraction(value)) for _, value in table), columns)
    if weights is None:
        return None
    return sum((monomial * weight for monomial, weight in zip(monomials, weights, strict=True)), ring.constant(0))


def cofactors(ring: Ring, target: Polynomial, generators: Sequence[Polynomial], slack: int) -> list[Polynomial] | None:
    """Polynomials whose products with the generators add up to the target. `slack` is how much higher they may go."""
    most = max(map(degree, [target, *generators])) + slack
    columns = [
        (index, monomial)
        for index, generator in enumerate(generators)
        for monomial in ring.monomials(most - degree(generator))
    ]
    columns.sort(key=lambda column: degree(column[1]))
    weights = combination(target, [generators[index] * monomial for index, monomial in columns])
    if weights is None:
        return None
    found = [ring.constant(0) for _ in generators]
    for (index, monomial), weight in zip(columns, weights, strict=True):
        found[index] += monomial * weight
    return found
