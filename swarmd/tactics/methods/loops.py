"""Guesses the invariant of a counting loop from what is claimed of its result."""

import re
from collections.abc import Iterator

from swarmd.lean.reading import Tree
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.moves import Method, Move, closer
from swarmd.tactics.terms import as_argument, one_line

RESULT = "\0"  # stands for the loop's call in the text of a guess
SIZES = ("Array.size", "List.length", "String.length")


def moves(goal: OpenGoal) -> Iterator[Move]:
    yield from (closer(script, 1.0) for script in dict.fromkeys(invariants(goal, goal.target)))


def invariants(goal: OpenGoal, target: Tree) -> Iterator[str]:
    """Scripts that state a fact about every call of a loop in `target`, prove it, and apply it.

    A guess is made by editing the target as Lean prints it. A bad one only wastes an attempt.
    """
    for loop in goal.recursive:
        found = next((node for node in target.nodes() if node.head == loop), None)
        counters = [i for i, argument in enumerate(found.arguments if found else ()) if argument.head == "numeral"]
        if not (found and counters):
            continue
        counter, arguments = counters[0], list(map(as_argument, found.arguments))
        formula = one_line(target).replace(one_line(found), RESULT)
        about_all = _last_conjunct(target)
        behind = one_line(about_all).replace(one_line(found), RESULT) if about_all.text.startswith("∀") else ""
        sizes = [node.text for node in target.nodes() if node.head in SIZES and _is_of_variable(node)]
        for bound in [*dict.fromkeys([size for size in sizes if size in formula] + goal.variables("Nat"))][:2]:
            for state, premise, conclusion in _guesses(goal, formula, behind, arguments, counter, bound):
                names = {counter: "i'"} if state is None else {counter: "i'", state: "acc'"}
                call = " ".join([loop, *(names.get(i, argument) for i, argument in enumerate(arguments))])
                yield (
                    f"have invariant ({' '.join(names.values()).replace(' ', ') (')}) :\n"
                    f"    let out := {call}\n"
                    f"    {arguments[counter]} ≤ i' → i' ≤ {bound} → ({premise}) →\n"
                    f"    ({conclusion.replace(RESULT, 'out')}) := by\n"
                    f"  dsimp only\n"
                    f"  fun_induction {call} <;> grind (splits := 25)\n"
                    f"have := invariant {' '.join(arguments[i] for i in names)}\n"
                    "clear invariant\n"
                    "first | grind | exact this (by grind) (by grind) (by simp)"
                )


def _is_of_variable(size: Tree) -> bool:
    """Whether it is the size of a variable, or of the list of its items."""
    while [argument.head for argument in size.arguments] in (["String.toList"], ["Array.toList"]):
        size = size.arguments[0]
    return [argument.head for argument in size.arguments] == ["variable"]


def _last_conjunct(term: Tree) -> Tree:
    while term.head == "And" and term.arguments:
        term = term.arguments[-1]
    return term


def _guesses(
    goal: OpenGoal, formula: str, behind: str, arguments: list[str], counter: int, bound: str
) -> Iterator[tuple[int | None, str, str]]:
    """Which argument accumulates the result, what holds at step `i'`, and what then holds of the result."""
    whole = rf"(?<![\w.]){re.escape(bound)}(?![\w.])"
    variables = {each.name for each in goal.view.locals}
    states = [i for i, text in enumerate(arguments) if i > counter or (i < counter and text not in variables)]
    for state in states[-2:]:
        # The accumulator is already the answer for the items before the counter.
        so_far = re.sub(f"< {whole}", "< i'", formula).replace(RESULT, "acc'")
        yield state, re.sub(whole, "i'", formula).replace(RESULT, "acc'"), formula
        if (start := arguments[state]) in variables:
            so_far = f"({so_far}) ∧ acc'.size = {start}.size ∧ ∀ k, i' ≤ k → acc'[k]! = {start}[k]!"
        yield state, so_far, formula
    if not set(arguments[counter + 1 :]) - variables:
        # A search answers for the items from the counter on, or has ruled out those before it.
        ahead = re.sub(r"∀ \((\w+) : (?:Nat|ℕ)\),", r"\g<0> i' ≤ \1 →", formula)
        yield None, "True", re.sub(r"∃ \((\w+) : (?:Nat|ℕ)\),", r"\g<0> i' ≤ \1 ∧", ahead)
        if behind:
            yield None, behind.replace(RESULT, "i'"), formula


METHOD = Method(lambda goal: goal.recursive, moves)
