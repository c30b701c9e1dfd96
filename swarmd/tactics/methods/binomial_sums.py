"""Evaluates the sum over `k` of a polynomial times `x ^ k * n.choose k`.

Up to a difference that telescopes, which is computed, the polynomial is a constant. The binomial theorem does the rest.
"""

import itertools
from collections.abc import Iterator

from swarmd.lean.reading import Tree
from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, gap, safe_step
lazy from swarmd.tactics.algebra import polynomials

RANK = 0.6


def binomial_sum(goal: OpenGoal) -> tuple[Tree, Tree] | None:
    """A sum in the target, and the binomial coefficient in it whose lower index it runs over."""
    for total in (part for part in terms.outside_binders(goal.target) if terms.is_binary(part, "Finset.sum")):
        function = total.arguments[1]
        for node in (node for node in function.nodes() if terms.is_binary(node, "Nat.choose")):
            if node.arguments[1].text == function.binds and function.binds not in terms.variables_in(node.arguments[0]):
                return total, node
    return None


def moves(goal: OpenGoal) -> Iterator[Move]:
    total, choose = binomial_sum(goal) or (goal.target, goal.target)
    members, function = total.arguments
    top, k = terms.as_argument(choose.arguments[0]), function.binds
    last = terms.one_line(members.arguments[-1]) if members.arguments else ""
    if members.head == "Finset.range" and last == f"{terms.one_line(choose.arguments[0])} + 1":
        yield from _telescoped(goal, total, choose)
    elif members.head == "Finset.Icc" and last == terms.one_line(choose.arguments[0]):
        whole = f"∑ {k} ∈ Finset.range ({top} + 1), {terms.one_line(function.arguments[1])}"
        lines = [
            f"have whole : {terms.typed(total)} = {whole} :=",
            f"  Finset.sum_subset (by intro {k}; simp) fun {k} inside outside => by",
            f"    obtain rfl : {k} = 0 := by grind",
            "    simp",
            "rw [whole]",
            "clear whole",
        ]
        yield safe_step("\n".join(lines), RANK)


def _without_casts(term: Tree) -> Tree:
    if term.head in terms.CASTS and term.arguments:
        return _without_casts(term.arguments[0])
    return term.model_copy(update={"arguments": list(map(_without_casts, term.arguments))})


def _telescoped(goal: OpenGoal, total: Tree, choose: Tree) -> Iterator[Move]:
    function, (upper, lower) = total.arguments[1], choose.arguments
    summand = _without_casts(function.arguments[1])
    ring = polynomials.Ring([summand, upper, lower], subtracts_freely=True)
    varying = [
        atom for atom in ring.atoms if function.binds in terms.variables_in(atom) and atom not in (lower, choose)
    ]
    powers = [atom for atom in varying if terms.is_binary(atom, terms.POW) and atom.arguments[1] == lower]
    base = terms.signed_numeral(powers[0].arguments[0]) if powers else 1
    if len(varying) != len(powers[:1]) or base is None or choose not in ring.atoms:
        return
    weight, rest = divmod(ring.read(summand), ring.read(choose) * (ring.read(powers[0]) if powers else 1))
    n, k = ring.read(upper), ring.read(lower)
    special = [ring.atoms.index(atom) for atom in (choose, *powers)]
    if rest or any(weight.degrees()[index] for index in special):
        return
    usable = [
        each for each in ring.monomials(polynomials.degree(weight)) if not any(each.degrees()[i] for i in special)
    ]
    constants = [each for each in usable if not each.degrees()[ring.atoms.index(lower)]]
    next_k = [each + 1 if each == k else each for each in ring.context.gens()]
    differences = [each.compose(*next_k) * (n - k) * base - each * k for each in usable]
    found = polynomials.combination(weight, [*constants, *differences])
    if found is None:
        return
    parts = [weight * each for weight, each in zip(found, itertools.chain(constants, usable), strict=True)]
    constant, factor = (sum(each, ring.constant(0)) for each in (parts[: len(constants)], parts[len(constants) :]))
    yield safe_step(_script(goal, total, choose, base, ring, (weight, constant, factor)), RANK)


def _script(
    goal: OpenGoal,
    total: Tree,
    choose: Tree,
    base: int,
    ring: polynomials.Ring,
    found: tuple[polynomials.Polynomial, ...],
) -> str:
    weight, constant, factor = found
    scale = polynomials.denominator(constant, factor)
    is_natural = total.type == "Nat"
    kind, function = "Int" if is_natural else total.type, total.arguments[1]
    k, n = function.binds, terms.as_argument(choose.arguments[0])
    summand, whole = (f"({terms.typed(each)} : {kind})" for each in (function.arguments[1], total))
    if is_natural:
        summand, whole = (f"(({terms.one_line(each)} : Nat) : Int)" for each in (function.arguments[1], total))
    x, c = f"({base} : {kind})", ring.typed(constant * scale, kind)
    term = f"{x} ^ {k} * ({n}.choose {k} : {kind})"
    lines = [
        f"have term ({k} : Nat) (bound : {k} ≤ {n}) : {summand} = {ring.typed(weight, kind)} * ({term}) := {gap(1)}",
        f"have closed : {scale} * {whole} = {c} * {terms.bracketed(str(base + 1))} ^ {n} := by",
        f"  let g ({k} : Nat) : {kind} := {ring.typed(factor * scale, kind)} * {k} * ({term})",
        f"  have step : ∀ {k} ∈ Finset.range ({n} + 1), {scale} * {summand} =",
        f"      {c} * ({x} ^ {k} * 1 ^ ({n} - {k}) * {n}.choose {k}) + (g ({k} + 1) - g {k}) := by",
        f"    intro {k} bound",
        "    have bound := Finset.mem_range_succ_iff.mp bound",
        f"    have pascal := congrArg (Nat.cast (R := {kind})) (Nat.choose_succ_right_eq {n} {k})",
        f"    rw [term {k} bound]",
        "    simp only [g, one_pow, pow_succ]",
        "    push_cast [Nat.cast_sub bound] at pascal ⊢",
        "    grind",
        f"  rw [{'Nat.cast_sum, ' * is_natural}Finset.mul_sum, Finset.sum_congr rfl step, Finset.sum_add_distrib,",
        "    ← Finset.mul_sum, Finset.sum_range_sub, ← add_pow]",
        "  norm_num [g]",
        "clear term",
        f"generalize {terms.typed(total)} = {goal.fresh('total')} at *",
    ]
    return "\n".join(lines)


METHOD = Method(lambda goal: goal.has_mathlib and binomial_sum(goal), moves, computed_at=RANK)
