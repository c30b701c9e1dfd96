"""The scripts to try on a goal, cheapest and likeliest first. A script is a proof as it will be published."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice, product

from swarmd.pool.lean_text import NAME, Lemma
from swarmd.providers.tactics import arithmetic
from swarmd.providers.tactics.goal import Claim, Goal, read_claim

MATHLIB = (
    "norm_num{using}",
    "ring",
    "linarith",
    "positivity",
    "nlinarith",
    "nlinarith{squares}",
    "field_simp <;> ring",
    "tauto",
    "aesop",
    "norm_num{using} <;> nlinarith",
)
# Restate strings, arrays and iterators as lists, about which the library knows most.
AS_LISTS = (
    "← String.toList_inj",
    "← String.length_toList",
    "← Std.Iter.foldl_toList",
    "← Std.Iter.all_toList",
    "← Std.Iter.any_toList",
    "← Std.Iter.length_toList_eq_length",
)
SIGNS = ("Int.mul_pos", "Int.mul_nonneg", "Int.mul_neg_of_pos_of_neg", "Int.mul_neg_of_neg_of_pos")


def listed(names: Iterable[str]) -> str:
    text = ", ".join(names)
    return f" [{text}]" if text else ""


def scripts(goal: Goal) -> list[str]:
    methods = (_direct, _arithmetic, _unfolding, _mathlib, _induction, _last_resorts)
    return list(dict.fromkeys(script for method in methods for script in method(goal)))


def _intro(claim: Claim) -> str:
    return f"intro {' '.join(claim.introduced)}\n" if claim.introduced else ""


def _names(goal: Goal) -> list[str]:
    return [definition.name for definition in goal.definitions]


def _grind(goal: Goal, *more: str) -> str:
    """`grind` sees through reducible definitions, and refuses to be given one."""
    opaque = [d.name for d in goal.definitions if not re.match(r"@\[[^\]]*reducible|(\w+ )*abbrev", d.text)]
    return f"grind{listed([*opaque, *more])}"


def _unfold(goal: Goal) -> str:
    plain = [definition.name for definition in goal.definitions if not definition.recursive]
    return f"simp only{listed(plain)} at *\n" if plain else ""


def _direct(goal: Goal) -> Iterator[str]:
    yield from ("omega", "decide", f"simp{listed(_names(goal))}")


def _arithmetic(goal: Goal) -> Iterator[str]:
    yield from (_intro(goal.claim) + script for script in arithmetic.scripts(goal.claim))


def _unfolding(goal: Goal) -> Iterator[str]:
    using = listed(_names(goal))
    yield _grind(goal)
    yield f"simp_all{using}"
    yield f"simp_all{using} <;> grind"
    yield f"{_unfold(goal)}{_grind(goal)}"
    yield from (_intro(goal.claim) + script for script in arithmetic.inequalities(goal.claim))


def _mathlib(goal: Goal) -> Iterator[str]:
    """Where the project lacks these, each is a parse error that costs next to nothing."""
    numbers = goal.claim.named("Int", "Nat", "ℝ", "ℚ", "Real", "Rat")[:4]
    bases = [*numbers, *(f"{a} {sign} {b}" for a, b in combinations(numbers, 2) for sign in "-+")]
    squares = listed(f"sq_nonneg ({base})" for base in bases)
    for script in MATHLIB:
        yield _intro(goal.claim) + script.format(using=listed(_names(goal)), squares=squares)


def _induction(goal: Goal) -> Iterator[str]:
    claim, using = goal.claim, listed(_names(goal))
    closers = (_grind(goal), f"simp_all{using} <;> grind")
    for closer in closers:
        for definition in goal.definitions:
            if definition.recursive:
                yield f"{_intro(claim)}{_unfold(goal)}fun_induction {definition.name} <;> {closer}"
        for start in _inductions(goal):
            yield f"{_intro(claim)}{start} <;> {closer}"


def _inductions(goal: Goal) -> Iterator[str]:
    data = [
        binder
        for binder in goal.claim.binders
        if binder.type.partition(" ")[0] in ("Nat", "List", *goal.inductives)
    ]
    for binder in data[:3]:
        others = [
            b.name
            for b in goal.claim.binders
            if b != binder and re.fullmatch(r"(Nat|Int|Bool|List .*)", b.type)
        ]
        yield f"induction {binder.name}" + (f" generalizing {' '.join(others)}" if others else "")


def _last_resorts(goal: Goal) -> Iterator[str]:
    yield f"simp_all{listed([*_names(goal), *AS_LISTS])} <;> grind"
    yield "exact?"


def lemma_scripts(goal: Goal, lemmas: Sequence[Lemma]) -> list[str]:
    """The same number of scripts for any lemmas, so that a winner can be tried again with fewer."""
    names = [lemma.name for lemma in lemmas]
    general = "".join(f"have := @{name}\n" for name in names)
    instances = "".join(f"have := {use}\n" for lemma in lemmas for use in _instances(goal.claim, lemma))
    intro, using = _intro(goal.claim), listed([*_names(goal), *names])
    return [
        "exact?",
        f"simp_all{using}",
        f"{intro}{instances}{_grind(goal)}",
        f"{general}{_grind(goal)}",
        f"{intro}solve_by_elim{listed(['And.intro', *names])}",
        f"simp_all{using} <;> grind",
        f"{intro}{instances}nlinarith",
        *(f"{general}{intro}{start} <;> {_grind(goal)}" for start in _inductions(goal)),
    ]


def _instances(claim: Claim, lemma: Lemma) -> Iterator[str]:
    """The lemma at the goal's own variables: `grind` finds no patterns to match in plain arithmetic."""
    signature = re.split(rf"(?:theorem|lemma)\s+{NAME}", lemma.statement)[-1]
    choices = []
    for binder in read_claim(signature).binders:
        if not (names := claim.named(binder.type)) or not re.fullmatch(r"[\w ()]+", binder.type):
            break
        choices.append(names)
    for arguments in islice(product(*choices), 27):
        yield " ".join([f"@{lemma.name}", *arguments])
