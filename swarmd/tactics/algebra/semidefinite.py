"""Finds good squares for a certificate, by a semidefinite program whose solution is rounded to rationals.

A tight inequality has only solutions of low rank, which no rounding would leave intact. So the space that each solution
spans is guessed exactly, and the program is solved again inside it, until there is room for rounding.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import clarabel
import numpy
import scipy.linalg
import scipy.sparse
from numpy.typing import NDArray

from swarmd.tactics.algebra.polynomials import Polynomial, primitive, rational

MAX_UNKNOWNS = 4000
MAX_BASIS = 40
MAX_ROUNDS = 4
NULL = 3e-7  # an eigenvalue below this counts as zero, where all add up to one
TOLERANCE = 2e-3  # of a guessed fraction

type Matrix = NDArray[numpy.float64]


@dataclass(frozen=True)
class Block:
    """A product of inequalities, which may be multiplied by squares of combinations of `basis`."""

    factors: tuple[int, ...]
    product: Polynomial
    basis: Sequence[Polynomial]
    is_strict: bool = False  # the product is more than zero, and the basis is just 1
    roots: Sequence[Polynomial] = ()  # combinations that a solution has suggested


def coefficients(columns: Sequence[Polynomial], sizes: Sequence[float] | None = None) -> scipy.sparse.csr_array:
    """A matrix with a row for each monomial. Each column is divided by its size, by default its largest entry."""
    rows: dict[tuple[int, ...], int] = {}
    entries, places = [], []
    for index, column in enumerate(columns):
        values = list(map(float, column.coeffs()))
        size = sizes[index] if sizes else max(map(abs, values), default=1)
        entries += [value / size for value in values]
        places += [(rows.setdefault(tuple(powers), len(rows)), index) for powers in column.monoms()]
    where = ([row for row, _ in places], [column for _, column in places])
    return scipy.sparse.csr_array((entries, where), shape=(max(1, len(rows)), len(columns)))


def refinements(blocks: Sequence[Block], free: Sequence[Polynomial]) -> Iterator[list[Block]]:
    """Yields ever smaller blocks, with suggested roots, for as long as they seem to hold a certificate."""
    sizes = [len(block.basis) for block in blocks]
    if max(sizes, default=0) not in range(2, MAX_BASIS) or sum(size * (size + 1) // 2 for size in sizes) > MAX_UNKNOWNS:
        return
    for _ in range(MAX_ROUNDS):
        grams = _solve(blocks, free)
        if grams is None:
            return
        smaller = [_narrowed(block, gram) for block, gram in zip(blocks, grams, strict=True)]
        if not any(block.is_strict and block.basis for block in smaller):
            return
        has_room = all(len(new.basis) == len(old.basis) for new, old in zip(smaller, blocks, strict=True))
        blocks = [block for block in smaller if block.basis]
        yield blocks
        if has_room:
            return


def _size(polynomial: Polynomial) -> float:
    return max((abs(float(coefficient)) for coefficient in polynomial.coeffs()), default=1)


def _solve(blocks: Sequence[Block], free: Sequence[Polynomial]) -> list[Matrix] | None:
    """The matrices of a solution of the highest rank, which is what a solver gives when it has nothing to optimise."""
    columns, sizes, diagonal = [], [], []
    for block in blocks:
        for row, column in _triangle(len(block.basis)):
            one, other = block.basis[row], block.basis[column]
            columns.append(block.product * one * other)
            sizes.append(_size(block.product) * _size(one) * _size(other) / (1 if row == column else math.sqrt(2)))
            diagonal.append(float(row == column))
    count = len(columns) + len(free)
    equations = coefficients([*columns, *free], [*sizes, *map(_size, free)])
    trace = scipy.sparse.csr_array([diagonal + [0.0] * len(free)])
    constraints = scipy.sparse.vstack([equations, trace, -scipy.sparse.eye_array(len(columns), count)])
    bounds = numpy.zeros(constraints.shape[0])
    bounds[equations.shape[0]] = 1
    cones = [clarabel.ZeroConeT(equations.shape[0] + 1)]
    cones += [clarabel.PSDTriangleConeT(len(block.basis)) for block in blocks]
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_iter, settings.chordal_decomposition_enable = False, 50, False
    settings.tol_feas = settings.tol_gap_abs = settings.tol_gap_rel = 1e-11
    nothing = scipy.sparse.csc_matrix((count, count))
    solver = clarabel.DefaultSolver(
        nothing, numpy.zeros(count), scipy.sparse.csc_matrix(constraints), bounds, cones, settings
    )
    solution = solver.solve()
    if "Infeasible" in str(solution.status) or not numpy.isfinite(solution.x).all():
        return None
    entries, grams = iter(solution.x), []
    for block in blocks:
        gram = numpy.zeros((len(block.basis),) * 2)
        for row, column in _triangle(len(block.basis)):
            gram[row, column] = gram[column, row] = next(entries) / (1 if row == column else math.sqrt(2))
        grams.append(gram)
    return grams


def _triangle(size: int) -> Iterator[tuple[int, int]]:
    """The upper triangle, in the solver's order."""
    return ((row, column) for column in range(size) for row in range(column + 1))


def _narrowed(block: Block, gram: Matrix) -> Block:
    """The block with a basis for just the space that this solution spans, or with its roots where that is all."""
    values, vectors = numpy.linalg.eigh(gram)
    scales = numpy.array([_size(each) for each in block.basis])
    if values[0] > NULL:
        slack = values[0] / 2
        rows = scipy.linalg.cholesky(gram - slack * numpy.eye(len(gram))) / scales
        fine = 0.2 * slack / values[-1] / len(gram) / scales.max()
        rounded = (_combined(block, row / abs(row).max(), error) for error in (0.05, 0.005, fine) for row in rows)
        return replace(block, roots=[root for root in rounded if len(gram) > 1])
    span = vectors[:, values > NULL].T / scales
    if not len(span):
        return replace(block, basis=[], roots=[])
    pivots = scipy.linalg.qr(span, pivoting=True)[2][: len(span)]
    echelon = numpy.linalg.solve(span[:, pivots], span)
    return replace(block, basis=[_combined(block, row, TOLERANCE) for row in echelon], roots=[])


def _combined(block: Block, weights: Matrix, error: float) -> Polynomial:
    parts = (each * rational(_simplest(weight, error)) for each, weight in zip(block.basis, weights, strict=True))
    return primitive(sum(parts, block.product * 0))


def _simplest(value: float, error: float) -> Fraction:
    """A fraction with a small denominator that is this near."""
    near = (Fraction(value).limit_denominator(2**bits) for bits in itertools.count())
    return next(fraction for fraction in near if abs(fraction - value) <= error)
