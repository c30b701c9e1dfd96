"""The scripts to try on a goal, cheapest and likeliest first. A script is a proof as it will be published."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, product

from swarmd.lean.reading import Tree
from swarmd.tactics import arithmetic, loops
from swarmd.tactics.goal import Binder, Formula, Target, read_formula, variables_in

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
# A goal has a notion when the names of its constants contain all of the words in one of these groups.
REWRITES = {
    ("String.mk",): "show String.mk = String.ofList from rfl",
    ("String",): "← String.toList_inj, ← String.length_toList",
    ("Iter.fold",): "← Std.Iter.foldl_toList",
    ("Iter.all", "Iter.any"): "← Std.Iter.all_toList, ← Std.Iter.any_toList",
    ("Iter.length",): "← Std.Iter.length_toList_eq_length",
    ("Std.Rcc",): "Nat.toList_rcc_eq_toList_rco",
    ("Std.Rcc", "Std.Rco"): "Nat.toList_rco_succ_right_eq_append",
    (".range",): "List.range_succ",
    ("getElem!",): "getElem!_def",
    ("Int.instMul",): "Lean.Grind.OrderedRing.mul_pos_iff, Lean.Grind.OrderedRing.mul_nonneg_iff",
    ("Char.instLE", "Char.is"): "Char.le_def, Char.isLower, Char.isUpper, UInt32.le_iff_toNat_le",
}
# Likewise, the facts that `grind` is not told by default.
FACTS = {
    (".getD",): "Option.getD.eq_def",
    (".max?",): "List.max?_eq_some_iff, Array.max?_eq_some_iff, Array.max?_eq_none_iff",
    (".min?",): "List.min?_eq_some_iff, Array.min?_eq_some_iff, Array.min?_eq_none_iff",
    ("mergeSort",): "List.pairwise_mergeSort, List.mergeSort_perm",
    ("Array Membership", "Array .contains"): "Array.mem_iff_getElem",
    ("List.Pairwise",): "List.pairwise_iff_getElem",
    ("Int.instMul",): "Int.mul_neg_of_pos_of_neg, Int.mul_neg_of_neg_of_pos, Int.mul_eq_zero",
}


def listed(names: Iterable[str]) -> str:
    text = ", ".join(names)
    return f" [{text}]" if text else ""


def rounds(goal: Target) -> tuple[list[str], list[str]]:
    """The scripts to try before `loop_scripts`, and those to try after."""
    methods = (_direct, _unfolding, _mathlib, _logic, _induction, _library)
    scripts = list(dict.fromkeys(script for method in methods for script in method(goal)))
    early = scripts.index(_simp(goal)) + 1
    return scripts[:early], scripts[early:]


def loop_scripts(goal: Target, unfolded: Tree) -> list[str]:
    """`unfolded` is the target that `unfold` leaves."""
    return list(dict.fromkeys(unfold(goal) + script for script in loops.invariants(goal, unfolded)))


def _intro(formula: Formula) -> str:
    return f"intro {' '.join(formula.introduced)}\n" if formula.introduced else ""


def _simp(goal: Target, *more: str) -> str:
    return f"simp_all{listed([*goal.names, *more])}"


def _grind(goal: Target, *more: str) -> str:
    """`grind` sees through reducible definitions, and refuses to be given one."""
    opaque = [definition.name for definition in goal.definitions if not definition.is_reducible]
    return f"grind{listed([*opaque, *more])}"


def unfold(goal: Target) -> str:
    return f"simp only{listed(goal.plain)} at *\n" if goal.plain else ""


def _relevant(goal: Target, table: Mapping[tuple[str, ...], str]) -> list[str]:
    constants = " ".join(goal.vocabulary)

    def is_used(group: str) -> bool:
        return all(word in constants for word in group.split())

    return [names for notion, names in table.items() if any(map(is_used, notion))]


def _direct(goal: Target) -> Iterator[str]:
    yield from ("omega", "decide", f"simp{listed(goal.names)}")
    yield from (_intro(goal.formula) + script for script in arithmetic.divisibility(goal.formula))


def _unfolding(goal: Target) -> Iterator[str]:
    yield _grind(goal)
    yield _simp(goal)
    yield f"{_simp(goal)} <;> grind"
    yield f"{unfold(goal)}{_grind(goal)}"
    yield from (_intro(goal.formula) + script for script in arithmetic.inequalities(goal.formula))


def _mathlib(goal: Target) -> Iterator[str]:
    numbers = goal.formula.named("Nat", "Int", "Real", "Rat")
    squares = listed(f"sq_nonneg ({base})" for base in arithmetic.square_bases(numbers))
    for script in MATHLIB:
        if numbers or "{number}" not in script:
            filled = script.format(definitions=listed(goal.names), squares=squares, number="".join(numbers[:1]))
            yield _intro(goal.formula) + filled


def _logic(goal: Target) -> Iterator[str]:
    formula, intro = goal.formula, _intro(goal.formula)
    if propositions := [binder.name for binder in formula.binders if binder.type.text == "Prop"][:4]:
        cases = "".join(f"by_cases {name} <;> " for name in propositions)
        yield f"{intro}{cases}simp_all <;> first | grind | solve_by_elim [Exists.intro]"
    # `grind` instantiates a hypothesis only at the terms that it already sees.
    general = [(each.name, read_formula(each.type)) for each in formula.binders if _is_about_all(each.type)]
    if uses := [use for name, fact in general for use in _instances(formula, name, fact)]:
        yield f"{intro}{''.join(uses)}{_grind(goal)}"
    if formula.conclusion.head == "Exists":
        for witness in [*formula.values[:3], "0", "1", "2"]:
            yield f"{intro}refine ⟨{witness}, ?_⟩\n{_grind(goal)}"
    if formula.conclusion.head == "Eq" and not goal.recursive:
        yield f"{intro}ext <;> {_simp(goal)} <;> grind"


def _is_about_all(fact: Tree) -> bool:
    return fact.is_proposition and fact.head == "∀" and not fact.arguments[0].is_proposition


def _induction(goal: Target) -> Iterator[str]:
    intro, rewrites = _intro(goal.formula), _relevant(goal, REWRITES)
    calls = [f"{unfold(goal)}fun_induction {name}" for name in goal.recursive]
    for closer in (_grind(goal), f"{_simp(goal, *rewrites)} <;> grind"):
        for start in [*calls[:3], *_inductions(goal)]:
            yield f"{intro}{start} <;> {closer}"


def _inductions(goal: Target) -> Iterator[str]:
    formula = goal.formula
    exponents = variables_in(*(node.arguments[1] for node in formula.conclusion.nodes() if arithmetic.is_power(node)))
    for binder in formula.binders:
        name = _bounded_below(binder)
        if name and (name in exponents or goal.definitions):
            yield f"obtain ⟨k, rfl⟩ := Nat.exists_eq_add_of_le {binder.name}\nclear {binder.name}\ninduction k"
    heads = ("Nat", "List", "Array", "String", *goal.inductives)
    for binder in [each for each in formula.binders if each.type.head in heads][:3]:
        name, others = binder.name, [value for value in formula.values if value != binder.name]
        induction = f"induction {name}" + (f" generalizing {' '.join(others)}" if others else "")
        if binder.type.head == "Array":
            yield f"obtain ⟨{name}⟩ := {name}\n{unfold(goal)}{induction}"
        elif binder.type.head == "String":
            as_list = f"{_simp(goal, *_relevant(goal, REWRITES))}\ngeneralize {name}.toList = {name} at *"
            yield f"{as_list}\n{induction}"
        else:
            yield induction


def _bounded_below(hypothesis: Binder) -> str | None:
    """The `n` of a hypothesis such as `5 ≤ n`."""
    match hypothesis.type.head, hypothesis.type.arguments:
        case ("LE.le", [low, high]) | ("GE.ge", [high, low]) if (low.head, high.head) == ("numeral", "variable"):
            return high.text
    return None


def _library(goal: Target) -> Iterator[str]:
    rewritten, informed = _simp(goal, *_relevant(goal, REWRITES)), _grind(goal, *_relevant(goal, FACTS))
    yield f"{rewritten} <;> grind"
    yield f"{unfold(goal)}{informed}"
    yield f"{unfold(goal)}{rewritten} <;> {informed}"
    if goal.definitions:
        pieces = "repeat' (first | split | intro _ | apply And.intro | apply Iff.intro)"
        yield f"{unfold(goal)}{pieces}\nall_goals {_simp(goal)} <;> {informed}"
    yield "decide +revert +kernel"
    yield f"{unfold(goal)}exact?"


def lemma_scripts(goal: Target, facts: Mapping[str, Formula]) -> list[str]:
    """Scripts that use these lemmas. There are as many for any lemmas, so that a winner can be tried with fewer."""
    intro, names = _intro(goal.formula), list(facts)
    general = "".join(f"have := @{name}\n" for name in names)
    uses = "".join(use for name, fact in facts.items() for use in _instances(goal.formula, name, fact))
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


def _instances(formula: Formula, name: str, fact: Formula) -> Iterator[str]:
    """Lines that apply a fact to the formula's own variables of the right types."""
    choices = []
    for binder in fact.binders:
        values = [each.name for each in formula.binders if each.is_value and each.type.text == binder.type.text]
        if not values:
            break
        choices.append(values)
    for arguments in islice(product(*choices), 27):
        yield f"have := {' '.join([f'@{name}', *arguments])}\n"
