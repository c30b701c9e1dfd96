"""Takes the last term off sums and products, and unfolds powers, factorials and Fibonacci numbers at `n + 1`.

What is left are the same few terms at `n`, which algebra can treat as unknowns.
"""

from collections import Counter
from collections.abc import Iterator

from swarmd.lean.reading import Tree
from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, safe_step, step

MAX_OFFSET = 24
LAST_TERM = {"Finset.range": "range_succ", "Finset.Icc": "Icc_succ_top", "Finset.Ico": "Ico_succ_top"}
LAST_TERM["Finset.Ioc"] = "Ioc_succ_top"
FUNCTIONS = {"Nat.fib": ("Nat.fib_add_two", 2), "Nat.factorial": ("Nat.factorial_succ", 1)}
CONSTANT = ""


def affine(term: Tree) -> Counter[str] | None:
    """A natural number as a sum of multiples of variables and a constant, if it is one."""
    if (value := terms.numeral(term)) is not None:
        return Counter({CONSTANT: value})
    if term.head == "variable":
        return Counter([term.text])
    if not terms.is_binary(term, terms.ADD, terms.SUB, terms.MUL):
        return None
    left, right = map(affine, term.arguments)
    if left is None or right is None:
        return None
    if term.head != terms.MUL:
        return left + right if term.head == terms.ADD else left - right if left >= right else None
    factor, other = (left, right) if set(left) <= {CONSTANT} else (right, left)
    return (
        Counter({name: factor[CONSTANT] * size for name, size in other.items()}) if set(factor) <= {CONSTANT} else None
    )


def written(form: Counter[str]) -> str:
    parts = [name if size == 1 else f"{size} * {name}" for name, size in sorted(form.items()) if name and size]
    return " + ".join([*parts, *([str(form[CONSTANT])] if form[CONSTANT] or not parts else [])])


def _indices(goal: OpenGoal) -> Iterator[tuple[Tree, Tree]]:
    """Each term that counts something, after the term that it is the count of."""
    for part in goal.parts:
        if terms.is_binary(part, *terms.BIG_OPERATORS) and part.arguments[0].head in LAST_TERM:
            yield from ((part, bound) for bound in part.arguments[0].arguments[-1:])
        elif part.head in (*FUNCTIONS, "Nat.choose"):
            yield from ((part, argument) for argument in part.arguments)
        elif part.head in (terms.POW, "apply"):
            yield from ((part, argument) for argument in part.arguments[1:])
        elif part.head == terms.SUB:
            yield part, part


def moves(goal: OpenGoal) -> Iterator[Move]:
    forms = [(owner, index, form) for owner, index in _indices(goal) if index.type == "Nat" and (form := affine(index))]
    untidy = {index.text: written(form) for _, index, form in forms if index.text != written(form)}
    if untidy:
        yield safe_step(f"simp only{terms.listed(f'show {a} = {b} by omega' for a, b in untidy.items())} at *", 0.2)
    sums = [(owner, form) for owner, _, form in forms if owner.head in terms.BIG_OPERATORS]
    rules = [*_last_terms(sums), *(rule for owner, _, form in forms for rule in _rules(goal, owner, form))]
    if rules and not untidy:
        # A term that stands alone at `n + 1` may be wanted whole, by a lemma or by induction.
        is_compared = len({written(form) for _, _, form in forms if set(form) != {CONSTANT}}) != 1
        needs_bounds = any("_top" in rule for rule in rules)
        script = f"simp{' (disch := omega)' * needs_bounds} only{terms.listed(dict.fromkeys(rules))} at *"
        is_due = goal.has_induction_hypothesis and (is_compared or not sums)
        yield safe_step(script, 0.25) if is_due else step(script, 2.5 if is_compared else 5, detour=1)
    if goal.mentions("Nat.choose") and not untidy:
        yield from _binomials(goal)


def _last_terms(sums: list[tuple[Tree, Counter[str]]]) -> Iterator[str]:
    """Rules that shorten each sum to the shortest of its kind, or where all are alike, as far as they go."""
    for total, form in sums:
        start = Counter({name: size for name, size in form.items() if name})
        alike = {other[CONSTANT] for _, other in sums if other - Counter({CONSTANT: other[CONSTANT]}) == start}
        members = total.arguments[0].head
        for offset in range(min(alike) if len(alike) > 1 else 0, form[CONSTANT] if form[CONSTANT] <= MAX_OFFSET else 0):
            last = written(start + Counter({CONSTANT: offset}))
            yield f"{total.head}_{LAST_TERM[members]} ({'n' if members == 'Finset.range' else 'b'} := {last})"
        if not start and members == "Finset.range":
            yield f"{total.head}_range_zero"


def _rules(goal: OpenGoal, owner: Tree, form: Counter[str]) -> Iterator[str]:
    offset, is_number = form[CONSTANT], set(form) == {CONSTANT}
    if owner.head in FUNCTIONS and FUNCTIONS[owner.head][1] <= offset <= MAX_OFFSET and not is_number:
        yield FUNCTIONS[owner.head][0]
    elif owner.head == terms.POW and not is_number:
        prefix = "" if goal.has_mathlib else f"{owner.type}."
        if len(+form) > 1:
            yield f"{prefix}pow_add"
        if any(size > 1 for name, size in form.items() if name):
            yield f"{prefix}pow_mul"


def _binomials(goal: OpenGoal) -> Iterator[Move]:
    lower = [terms.numeral(node.arguments[1]) for node in goal.parts if terms.is_binary(node, "Nat.choose")]
    if 2 in lower:
        yield step("simp only [Nat.choose_two_right] at *", 1.7, detour=0.2)
    if lower:
        yield step("simp only [Nat.choose_succ_succ', Nat.choose_zero_right, Nat.choose_one_right] at *", 3, detour=1)


METHOD = Method(lambda goal: any(_indices(goal)), moves)
