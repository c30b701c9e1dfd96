"""The scripts to try on a goal, cheapest and likeliest first. A script is a proof as it will be published."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product

from swarmd.lean.messages import Message
from swarmd.pool.lean_text import NAME, Lemma
from swarmd.providers.tactics import arithmetic, loops
from swarmd.providers.tactics.goal import Claim, Goal, read_claim

# Where the project lacks these, each is a parse error that costs next to nothing.
MATHLIB = (
    "norm_num{definitions}",
    "ring",
    "linarith",
    "positivity",
    "nlinarith",
    "nlinarith{squares}",
    "field_simp <;> ring",
    "tauto",
    "aesop",
    "interval_cases {number} <;> simp_all{definitions}",
    "induction {number} <;> simp_all [Finset.sum_range_succ, Finset.prod_range_succ] <;> grind",
)
# Rewrites for the goals that use a notion. Most restate it in terms of lists, which the library knows best.
REWRITES = {
    r"String\.mk": "show String.mk = String.ofList from rfl",
    r"String": "← String.toList_inj, ← String.length_toList",
    r"\.fold\b": "← Std.Iter.foldl_toList",
    r"(iter|[cC]hars)\b.*\.(all|any)\b": "← Std.Iter.all_toList, ← Std.Iter.any_toList",
    r"(iter|[cC]hars)\b.*\.length\b": "← Std.Iter.length_toList_eq_length",
    r"\.\.\.=": "Nat.toList_rcc_eq_toList_rco",
    r"\.\.\.": "Nat.toList_rco_succ_right_eq_append",
    r"\.range\b": "List.range_succ",
    r"\]!": "getElem!_def",
    r"Int\b.*\w \* [^\W\d]": "Lean.Grind.OrderedRing.mul_pos_iff, Lean.Grind.OrderedRing.mul_nonneg_iff",
    r"Char\b.*(≤|\.is[A-Z])": "Char.le_def, Char.isLower, Char.isUpper, UInt32.le_iff_toNat_le",
}
# Likewise, the facts that `grind` is not told by default.
FACTS = {
    r"\.getD\b": "Option.getD.eq_def",
    r"\.max\?": "List.max?_eq_some_iff, Array.max?_eq_some_iff, Array.max?_eq_none_iff",
    r"\.min\?": "List.min?_eq_some_iff, Array.min?_eq_some_iff, Array.min?_eq_none_iff",
    r"mergeSort": "List.pairwise_mergeSort, List.mergeSort_perm",
    r"Array.*∈|Array.*contains": "Array.mem_iff_getElem",
    r"List.*Pairwise": "List.pairwise_iff_getElem",
    r"Int\b.*\w \* [^\W\d]": "Int.mul_neg_of_pos_of_neg, Int.mul_neg_of_neg_of_pos, Int.mul_eq_zero",
}


def listed(names: Iterable[str]) -> str:
    text = ", ".join(names)
    return f" [{text}]" if text else ""


def rounds(goal: Goal) -> tuple[list[str], list[str]]:
    """The scripts to try before and after `loop_scripts`. Each round takes a process, so most goals get one."""
    methods = (_direct, _unfolding, _mathlib, _logic, _induction, _library)
    scripts = list(dict.fromkeys(script for method in methods for script in method(goal)))
    if not loops.counts(goal):
        return scripts, []
    early = scripts.index(_simp(goal)) + 1
    return [*scripts[:early], _unfold(goal) + loops.SHOW_TARGET], scripts[early:]


def loop_scripts(goal: Goal, heard: Iterable[Message]) -> list[str]:
    """For a second round, as these need the unfolded target that the first round had Lean print."""
    shown = [said.text for said in heard if said.severity == "information" and "⊢" in said.text]
    target = " ".join(shown[0].rpartition("⊢")[2].split()) if shown else ""
    guesses = loops.invariants(goal, target)
    return list(dict.fromkeys(_unfold(goal) + script for script in guesses))


def _intro(claim: Claim) -> str:
    return f"intro {' '.join(claim.introduced)}\n" if claim.introduced else ""


def _simp(goal: Goal, *more: str) -> str:
    return f"simp_all{listed([*goal.names, *more])}"


def _grind(goal: Goal, *more: str) -> str:
    """`grind` sees through reducible definitions, and refuses to be given one."""
    opaque = [d.name for d in goal.definitions if not re.match(r"@\[[^\]]*reducible|(\w+ )*abbrev", d.text)]
    return f"grind{listed([*opaque, *more])}"


def _unfold(goal: Goal) -> str:
    plain = [definition.name for definition in goal.definitions if not definition.recursive]
    return f"simp only{listed(plain)} at *\n" if plain else ""


def _relevant(goal: Goal, table: dict[str, str]) -> list[str]:
    text = " ".join([*(definition.text for definition in goal.definitions), goal.signature])
    text = text[-8000:]  # the patterns take quadratic time
    return [names for notion, names in table.items() if re.search(notion, text, re.DOTALL)]


def _direct(goal: Goal) -> Iterator[str]:
    yield from ("omega", "decide", f"simp{listed(goal.names)}")
    yield from (_intro(goal.claim) + script for script in arithmetic.divisibility(goal.claim))


def _unfolding(goal: Goal) -> Iterator[str]:
    yield _grind(goal)
    yield _simp(goal)
    yield f"{_simp(goal)} <;> grind"
    yield f"{_unfold(goal)}{_grind(goal)}"
    yield from (_intro(goal.claim) + script for script in arithmetic.inequalities(goal.claim))


def _mathlib(goal: Goal) -> Iterator[str]:
    numbers = goal.claim.named("Nat", "Int", "ℝ", "ℚ", "Real", "Rat")
    squares = listed(f"sq_nonneg ({base})" for base in arithmetic.square_bases(numbers))
    for script in MATHLIB:
        if numbers or "{number}" not in script:
            filled = script.format(definitions=listed(goal.names), squares=squares, number="".join(numbers[:1]))
            yield _intro(goal.claim) + filled


def _logic(goal: Goal) -> Iterator[str]:
    claim, intro = goal.claim, _intro(goal.claim)
    if propositions := claim.named("Prop")[:4]:
        cases = "".join(f"by_cases {name} <;> " for name in propositions)
        yield f"{intro}{cases}simp_all <;> first | grind | solve_by_elim [Exists.intro]"
    # `grind` instantiates a hypothesis only at the terms that it already sees.
    general = [(b.name, read_claim(f": {b.type}")) for b in claim.binders if b.type.startswith("∀")]
    if uses := [use for name, fact in general for use in _instances(claim, name, fact)]:
        yield f"{intro}{''.join(uses)}{_grind(goal)}"
    if claim.conclusion.startswith("∃"):
        for witness in [*claim.values[:3], "0", "1", "2"]:
            yield f"{intro}refine ⟨{witness}, ?_⟩\n{_grind(goal)}"
    if "=" in claim.conclusion and not any(definition.recursive for definition in goal.definitions):
        yield f"{intro}ext <;> {_simp(goal)} <;> grind"


def _induction(goal: Goal) -> Iterator[str]:
    intro, rewrites = _intro(goal.claim), _relevant(goal, REWRITES)
    calls = [f"{_unfold(goal)}fun_induction {d.name}" for d in goal.definitions if d.recursive]
    for closer in (_grind(goal), f"{_simp(goal, *rewrites)} <;> grind"):
        for start in [*calls[:3], *_inductions(goal)]:
            yield f"{intro}{start} <;> {closer}"


def _inductions(goal: Goal) -> Iterator[str]:
    claim = goal.claim
    for binder in claim.binders:
        if found := re.fullmatch(r"(\d+) ≤ (\w+)|(\w+) ≥ (\d+)", binder.type):
            name, start = found[2] or found[3], f"Nat.exists_eq_add_of_le {binder.name}"
            if re.search(rf"\^ \(?{name}\b", claim.conclusion) or goal.definitions:
                yield f"obtain ⟨k, rfl⟩ := {start}\nclear {binder.name}\ninduction k"
    heads = ("Nat", "List", "Array", "String", *goal.inductives)
    for binder in [b for b in claim.binders if b.type.partition(" ")[0] in heads or not b.type][:3]:
        name, others = binder.name, [value for value in claim.values if value != binder.name]
        induction = f"induction {name}" + (f" generalizing {' '.join(others)}" if others else "")
        if binder.type.startswith("Array"):
            yield f"obtain ⟨{name}⟩ := {name}\n{_unfold(goal)}{induction}"
        elif binder.type == "String":
            as_list = f"{_simp(goal, *_relevant(goal, REWRITES))}\ngeneralize {name}.toList = {name} at *"
            yield f"{as_list}\n{induction}"
        else:
            yield induction


def _library(goal: Goal) -> Iterator[str]:
    rewritten, informed = _simp(goal, *_relevant(goal, REWRITES)), _grind(goal, *_relevant(goal, FACTS))
    yield f"{rewritten} <;> grind"
    yield f"{_unfold(goal)}{informed}"
    yield f"{_unfold(goal)}{rewritten} <;> {informed}"
    if goal.definitions:
        pieces = "repeat' (first | split | intro _ | apply And.intro | apply Iff.intro)"
        yield f"{_unfold(goal)}{pieces}\nall_goals {_simp(goal)} <;> {informed}"
    yield "decide +revert +kernel"
    yield f"{_unfold(goal)}exact?"


def lemma_scripts(goal: Goal, lemmas: Sequence[Lemma]) -> list[str]:
    """The same number of scripts for any lemmas, so that a winner can be tried again with fewer."""
    intro, names = _intro(goal.claim), [lemma.name for lemma in lemmas]
    general = "".join(f"have := @{name}\n" for name in names)
    facts = [read_claim(re.split(rf"(?:theorem|lemma)\s+{NAME}", lemma.statement)[-1]) for lemma in lemmas]
    uses = "".join(u for name, fact in zip(names, facts, strict=True) for u in _instances(goal.claim, name, fact))
    return [
        "exact?",
        _simp(goal, *names),
        f"{intro}{uses}{_grind(goal)}",
        f"{general}{_grind(goal)}",
        f"{intro}solve_by_elim{listed(['And.intro', *names])}",
        f"{_simp(goal, *names)} <;> grind",
        f"{intro}{uses}nlinarith",
        *(f"{general}{intro}{start} <;> {_grind(goal)}" for start in _inductions(goal)),
    ]


def _instances(claim: Claim, name: str, fact: Claim) -> Iterator[str]:
    """Lines that apply a fact to the claim's own variables of the right types."""
    choices = []
    for binder in fact.binders:
        if not (values := [value for value in claim.named(binder.type) if value in claim.values]):
            break
        choices.append(values)
    for arguments in islice(product(*choices), 27):
        yield f"have := {' '.join([f'@{name}', *arguments])}\n"
