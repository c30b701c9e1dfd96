"""Ask whether a candidate goal is too easy, or false."""

import re
from collections.abc import Sequence

from swarmd.errors import WorkError
from swarmd.lean.messages import Scratchpad
from swarmd.pool.lean_text import NAME, Lemma
from swarmd.providers.tactics import portfolio
from swarmd.providers.tactics.goal import Claim, Goal, mentions, outline
from swarmd.providers.tactics.trials import Trial, Trials, Unusable, Verdict, winner

BATTERY = ["rfl", "trivial", "decide +revert", "norm_num", "omega", "simp", "simp_all"]
BATTERY += ["aesop", "ring", "linarith", "tauto"]
# Heartbeats end nearly every attempt long before this. It is long so that load admits nothing trivial.
PATIENCE = 60
LISTS = "[[], [0], [1], [0, 1], [1, 0], [1, 1], [2, 0, 1], [1, 2, 3]]"
SAMPLES = {
    "Nat": "[0, 1, 2, 3, 4, 5, 6, 7, 10]",
    "Int": "[0, 1, -1, 2, -2, 3, -3, 4, 7]",
    "List Nat": LISTS,
    "List Int": f"[-1] :: {LISTS}",
    "Array Nat": f"{LISTS}.map List.toArray",
    "Array Int": f"([-1] :: {LISTS}).map List.toArray",
    "String": '["", "a", "A", "ab", "a b"]',
}
CLASH = re.compile("already been declared|already contains")


async def trivial_by(pad: Scratchpad, goal_source: str, lemmas: Sequence[Lemma] = ()) -> str | None:
    """What closes the statement in one step, or None. Raises WorkError when the probe cannot tell."""
    goal = Goal(goal_source)
    won = await _probe(pad, goal, BATTERY if lemmas else [*BATTERY, "exact?"], ())
    won = won or (await _library_search(pad, goal, lemmas) if lemmas else None)
    if won is None:
        return None
    if won.suggestion is None:
        return won.script.split()[0]
    names = [lemma.name for lemma in lemmas if mentions(won.suggestion, lemma.name)]
    names += [name for name in re.findall(NAME, won.suggestion) if "_" in name and not name.endswith(".mp")]
    return f"the lemma {names[0]}" if names else won.suggestion


async def _library_search(pad: Scratchpad, goal: Goal, lemmas: Sequence[Lemma]) -> Trial | None:
    """Modules that declare the same name cannot be imported together, so a clash halves the list."""
    try:
        return await _probe(pad, goal, ["exact?"], lemmas)
    except Unusable as error:
        if not lemmas or not CLASH.search(str(error)):
            raise
    half = len(lemmas) // 2
    if not half:
        return await _library_search(pad, goal, ())
    return await _library_search(pad, goal, lemmas[:half]) or await _library_search(pad, goal, lemmas[half:])


async def _probe(pad: Scratchpad, goal: Goal, scripts: Sequence[str], lemmas: Sequence[Lemma]) -> Trial | None:
    modules = list(dict.fromkeys(lemma.module for lemma in lemmas))
    tried = await Trials(pad, PATIENCE * (len(scripts) + 2)).run(goal, scripts, PATIENCE, modules)
    if won := winner(tried):
        return won
    if died := [trial.script for trial in tried if trial.verdict is Verdict.DIED]:
        raise WorkError(f"Lean died while the triviality probe ran `{died[0]}`")
    if len(tried) < len(scripts):
        raise WorkError(f"the triviality probe had no time left for `{scripts[len(tried)]}`")
    return None


async def refuted_by(pad: Scratchpad, goal_source: str, *, seconds: float = 10) -> str | None:
    """What proves the statement false, or None. Raises WorkError when the statement does not elaborate."""
    goal = Goal(goal_source)
    colon = outline(goal.signature).find(":")
    binders, proposition = goal.signature[:colon].strip(), goal.signature[colon + 1 :]
    closed = f"∀ {binders},{proposition}" if binders else proposition
    negation = Goal(f"{goal.preamble}{goal.options}theorem {goal.theorem.name} : ¬ ({closed}) := sorry")
    using = portfolio.listed(goal.names)
    sampled = f"intro claim\nhave small : {_on_samples(goal.claim)}\nrevert small\n"
    reasons = {
        f"{sampled}decide +kernel": "a small counterexample",
        f"{sampled}simp only{using}\ndecide +kernel": "a small counterexample",
        f"{sampled}simp{using} <;> grind": "a small counterexample",
        "decide +kernel": "decide",
        f"simp{using} <;> grind": "simp and grind",
        "grind": "grind",
    }
    won = winner(await Trials(pad, seconds).run(negation, list(reasons), seconds / 3))
    return reasons[won.script] if won else None


def _on_samples(claim: Claim) -> str:
    """`statement := proof` of the claim with each variable held to a few values, and each type `Nat`."""
    types = {binder.name for binder in claim.binders if binder.type.startswith(("Type", "Sort"))}

    def concrete(text: str) -> str:
        return re.sub(NAME, lambda name: "Nat" if name[0] in types else name[0], text)

    quantifiers, arguments = "", ""
    for binder in claim.binders:
        kind = concrete(binder.type)
        if samples := SAMPLES.get(kind):
            quantifiers += f"∀ {binder.name} ∈ ({samples} : List ({kind})), "
            arguments += f" {binder.name} _"
        elif binder.name not in types:
            quantifiers += f"∀ {binder.name}{f' : {kind}' if kind else ''}, "
            arguments += f" {binder.name}"
    proof = concrete(" ".join(["@claim", *claim.arguments]))
    return f"{quantifiers}{concrete(claim.conclusion)} := {f'fun{arguments} => ' if arguments else ''}{proof}"
