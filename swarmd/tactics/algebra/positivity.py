"""Shows that some inequalities and equations contradict each other, by a sum of squares.

A certificate is a list of terms that add up to zero, although each is at least zero and one is more. A term is a
product of inequalities times a square, or any multiple of an equation. A linear program picks the terms from a stock
of simple squares. Where those do not suffice, a semidefinite program first finds better ones.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy
import scipy.optimize
import scipy.sparse

from swarmd.tactics.algebra import semidefinite
from swarmd.tactics.algebra.polynomials import Polynomial, Ring, combination, degree, primitive
from swarmd.tactics.algebra.semidefinite import Block, coefficients

MAX_FACTORS = 3
MAX_EXTRA_DEGREE = 2
MAX_COLUMNS = 12_000
NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Positive:
    """A polynomial that is known to be at least zero, or more."""

    polynomial: Polynomial
    is_strict: bool


@dataclass(frozen=True)
class Term:
    factors: tuple[int, ...]  # the inequalities, by position
    root: Polynomial  # of the square


@dataclass(frozen=True)
class Certificate:
    terms: list[Term]
    multipliers: list[Polynomial]  # one for each equation


def refutation(
    ring: Ring, positives: Sequence[Positive], zeros: Sequence[Polynomial], roots: Sequence[Polynomial] = ()
) -> Certificate | None:
    """`roots` are further polynomials whose squares may help. Raises `OverflowError` once it grows too large."""
    lowest = max(map(degree, [*(each.polynomial for each in positives), *zeros]), default=0)
    for most in range(lowest, lowest + MAX_EXTRA_DEGREE + 1):
        problem = RefutationProblem(ring, positives, zeros, most)
        if found := problem.by_linear_program(problem.blocks, roots) or problem.by_semidefinite_program():
            return found
    return None


class RefutationProblem:
    """The search among terms of at most one degree."""

    def __init__(self, ring: Ring, positives: Sequence[Positive], zeros: Sequence[Polynomial], most: int) -> None:
        self.ring, self.positives, self.zeros, self.most = ring, positives, zeros, most
        facts = [*(each.polynomial for each in positives), *zeros]
        self.is_homogeneous = all(len({sum(powers) for powers in fact.monoms()}) <= 1 for fact in facts)
        self.blocks = list(self._blocks())
        self.multiples = [
            (index, monomial)
            for index, zero in enumerate(zeros)
            for monomial in ring.monomials(most - degree(zero), self.is_homogeneous)
        ]
        self.free = [zeros[index] * monomial for index, monomial in self.multiples]

    def _blocks(self) -> Iterator[Block]:
        positions = range(len(self.positives))
        for count in range(MAX_FACTORS + 1):
            if math.comb(len(positions) + count, count) > MAX_COLUMNS // 8:
                return
            for factors in itertools.combinations_with_replacement(positions, count):
                room = self.most - sum(degree(self.positives[index].polynomial) for index in factors)
                if room < 0 or (self.is_homogeneous and room % 2):
                    continue
                is_strict = all(self.positives[index].is_strict for index in factors)
                if len(set(factors)) < count and not (is_strict or room < 2):  # the squares of a smaller block have it
                    continue
                product = math.prod((self.positives[i].polynomial for i in factors), start=self.ring.constant(1))
                basis = self.ring.monomials(room // 2, self.is_homogeneous)
                if is_strict and basis[0].is_one():
                    yield Block(factors, product, basis[:1], is_strict=True)
                if len(set(factors)) == count and (len(basis) > 1 or not (is_strict and basis[0].is_one())):
                    yield Block(factors, product, basis)
                elif not is_strict:
                    yield Block(factors, product, basis[:1])

    def by_semidefinite_program(self) -> Certificate | None:
        for blocks in semidefinite.refinements(self.blocks, self.free):
            if found := self.by_linear_program(blocks):
                return found
        return None

    def by_linear_program(self, blocks: Sequence[Block], roots: Sequence[Polynomial] = ()) -> Certificate | None:
        if sum(len(block.basis) ** 2 for block in blocks) + len(self.free) > MAX_COLUMNS:
            raise OverflowError
        stock = [(block, root) for block in blocks for root in self._roots(block, roots)]
        columns = [block.product * root**2 for block, root in stock]
        is_strict = [float(block.is_strict) for block, _ in stock]
        if not any(is_strict):
            return None
        matrix = coefficients([*columns, *self.free])
        effort = [1 + len(block.factors) + len(root) + len(str(root)) / 50 for block, root in stock]
        padding = [0.0] * len(self.free)
        result = scipy.optimize.linprog(
            effort + padding,
            A_eq=scipy.sparse.vstack([matrix, scipy.sparse.csr_array([is_strict + padding])]),
            b_eq=numpy.append(numpy.zeros(matrix.shape[0]), 1),
            bounds=[(0, None)] * len(columns) + [(None, None)] * len(self.free),
            method="highs-ds",
        )
        if not result.success:
            return None
        used = sorted((i for i in range(len(columns)) if result.x[i] > NEGLIGIBLE), key=lambda i: -is_strict[i])
        multiples = [i for i in range(len(self.free)) if abs(result.x[len(columns) + i]) > NEGLIGIBLE]
        return self._exactly([(*stock[i], columns[i]) for i in used], multiples)

    def _roots(self, block: Block, suggested: Sequence[Polynomial]) -> Iterator[Polynomial]:
        yield from block.basis
        yield from block.roots
        for one, other in itertools.combinations(block.basis, 2):
            yield from (primitive(one - other), primitive(one + other))
        room = self.most - degree(block.product)
        yield from (root for root in suggested if not block.is_strict and 2 * degree(root) <= room)

    def _exactly(self, used: list[tuple[Block, Polynomial, Polynomial]], multiples: list[int]) -> Certificate | None:
        """Solves for the chosen terms again without rounding. The first is strict."""
        columns = [column for _, _, column in used]
        weights = combination(-columns[0], [*columns[1:], *(self.free[index] for index in multiples)])
        if weights is None or any(weight < 0 for weight in weights[: len(used) - 1]):
            return None
        multipliers = [self.ring.constant(0) for _ in self.zeros]
        for index, weight in zip(multiples, weights[len(used) - 1 :], strict=True):
            position, monomial = self.multiples[index]
            multipliers[position] += monomial * weight
        needed = (each for each, weight in zip(used, [1, *weights], strict=False) if weight)
        return Certificate([Term(block.factors, root) for block, root, _ in needed], multipliers)
