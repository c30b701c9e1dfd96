"""Restates strings, arrays and iterators in terms of lists, and tells `grind` what it does not know by default."""

from collections.abc import Iterator, Mapping

from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, closer, step

# A goal has a notion when the names of its constants contain all of the words in one of these groups.
REWRITES = {
    ("String.mk",): "show String.mk = String.ofList from rfl",
    ("String",): "← String.toList_inj, ← String.length_toList",
    ("Iter.fold",): "← Std.Iter.foldl_toList",
    ("Iter.all", "Iter.any"): "← Std.Iter.all_toList, ← Std.Iter.any_toList",
    ("Iter.length",): "← Std.Iter.length_toList_eq_length",
    ("Std.Rcc",): "Nat.toList_rcc_eq_toList_rco",
    ("Std.Rcc", "Std.Rco"): "Nat.toList_rco_succ_right_eq_append",
    ("List.range", "Array.range"): "List.range_succ",
    ("getElem!",): "getElem!_def",
    ("Char.instLE", "Char.is"): "Char.le_def, Char.isLower, Char.isUpper, UInt32.le_iff_toNat_le",
}
FACTS = {
    (".getD",): "Option.getD.eq_def",
    (".max?",): "List.max?_eq_some_iff, Array.max?_eq_some_iff, Array.max?_eq_none_iff",
    (".min?",): "List.min?_eq_some_iff, Array.min?_eq_some_iff, Array.min?_eq_none_iff",
    ("mergeSort",): "List.pairwise_mergeSort, List.mergeSort_perm",
    ("Array Membership", "Array .contains"): "Array.mem_iff_getElem",
    ("List.Pairwise",): "List.pairwise_iff_getElem",
}


def relevant(goal: OpenGoal, table: Mapping[tuple[str, ...], str]) -> list[str]:
    constants = " ".join(goal.view.vocabulary)

    def is_used(group: str) -> bool:
        return all(word in constants for word in group.split())

    return [names for notion, names in table.items() if any(map(is_used, notion))]


def moves(goal: OpenGoal) -> Iterator[Move]:
    if facts := relevant(goal, FACTS):
        yield closer(goal.grind(*facts), 2.5)
    if rewrites := relevant(goal, REWRITES):
        yield step(goal.simp_all(*rewrites), 2.6, detour=0.5)
    for name in goal.variables("Array")[:2]:
        yield step(f"obtain ⟨{name}⟩ := {name}", 4.5, detour=1.5)
    for name in goal.variables("String"):
        if any(node.text == f"{name}.toList" for node in goal.parts):
            yield step(f"generalize {name}.toList = {goal.fresh('letters')} at *", 3.5, detour=0.5)


METHOD = Method(lambda goal: goal.involves("Array", "String", "List", "Option", "Char") or goal.definitions, moves)
