"""Guess the invariant of a counting loop from what is claimed of its result."""

import re
from collections.abc import Iterator

from swarmd.providers.tactics.goal import Goal, outline, split

SHOW_TARGET = "set_option pp.funBinderTypes true in set_option pp.coercions.types true in trace_state"
ARGUMENTS = re.compile(r"""(?: (?!then |else |with )(?:[\w#.'!?"]|\(░*\)|\[░*\])+)+""")
RESULT = "\0"


def counts(goal: Goal) -> bool:
    """Whether a plain definition starts a recursive one at a number."""
    starts = [rf"\b{re.escape(d.name.rpartition('.')[2])}( [^\n]*)? \d+\b" for d in goal.definitions if d.recursive]
    return any(re.search(start, d.text) for start in starts for d in goal.definitions if not d.recursive)


def invariants(goal: Goal, target: str) -> Iterator[str]:
    """Scripts that state a fact about every call of a loop in `target`, prove it, and apply it."""
    for loop in (definition.name for definition in goal.definitions if definition.recursive):
        after = target.partition(loop)[2]
        if not (found := ARGUMENTS.match(outline(after))):
            continue
        arguments = split(after[1 : found.end()], " ")
        claim = target.replace(loop + after[: found.end()], RESULT)
        counter = next((i for i, argument in enumerate(arguments) if argument.isdecimal()), None)
        if counter is None:
            continue
        sizes = re.findall(r"(?<![\w.)])[\w.]+\.(?:size|length)\b", claim)
        for bound in [*dict.fromkeys(sizes + goal.claim.named("Nat"))][:2]:
            for state, premise, conclusion in _guesses(goal, claim, arguments, counter, bound):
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


def _guesses(
    goal: Goal, claim: str, arguments: list[str], counter: int, bound: str
) -> Iterator[tuple[int | None, str, str]]:
    """Which argument accumulates the result, what holds at step `i'`, and what then holds of the result."""
    whole = rf"(?<![\w.]){re.escape(bound)}(?![\w.])"
    variables = {binder.name for binder in goal.claim.binders}
    states = [i for i, text in enumerate(arguments) if i > counter or (i < counter and text not in variables)]
    for state in states[-2:]:
        # The accumulator is already the answer for the items before the counter.
        so_far = re.sub(f"< {whole}", "< i'", claim).replace(RESULT, "acc'")
        yield state, re.sub(whole, "i'", claim).replace(RESULT, "acc'"), claim
        if (start := arguments[state]) in variables:
            so_far = f"({so_far}) ∧ acc'.size = {start}.size ∧ ∀ k, i' ≤ k → acc'[k]! = {start}[k]!"
        yield state, so_far, claim
    if not set(arguments[counter + 1 :]) - variables:
        # A search answers for the items from the counter on, or has ruled out those before it.
        ahead = re.sub(r"∀ \((\w+) : Nat\),", r"\g<0> i' ≤ \1 →", claim)
        yield None, "True", re.sub(r"∃ \((\w+) : Nat\),", r"\g<0> i' ≤ \1 ∧", ahead)
        if behind := re.search(r"(?:^|∧) ?(∀ .*)", outline(claim)):
            yield None, claim[behind.start(1) :].replace(RESULT, "i'"), claim
