"""Asks whether a candidate goal is too easy, or false."""

from collections.abc import Sequence
from contextlib import suppress

from swarmd.errors import WorkError
from swarmd.lean.project import Lemma, Project, Statement
from swarmd.lean.reading import Tree
from swarmd.tactics import terms
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.search import suggestion
from swarmd.tactics.trials import Budget, GoalTrials, Trial, Unusable

BATTERY = ["rfl", "trivial", "decide +revert", "norm_num", "omega", "simp", "simp_all"]
BATTERY += ["aesop", "ring", "linarith", "tauto"]
# Heartbeats end nearly every attempt long before this. It is long so that load admits nothing trivial.
PATIENCE = 60
HOUR = 3600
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


async def trivial_by(project: Project, goal: Statement, lemmas: Sequence[Lemma] = ()) -> str | None:
    """What closes the statement in one step, or None. Raises `WorkError` when the probe cannot tell."""
    won = await _probe(project, goal, BATTERY if lemmas else [*BATTERY, "exact?"])
    if lemmas and not won:
        try:
            won = await _probe(project, goal, ["exact?"], [lemma.module for lemma in lemmas])
        except Unusable:  # their imports do not suit the goal file
            won = await _probe(project, goal, ["exact?"])
    if won is None:
        return None
    if (suggested := suggestion(won)) is None:
        return won.script.split()[0]
    names = [lemma.name for lemma in lemmas if lemma.name in won.result.lemmas]
    names += [name for name in won.result.lemmas if "_" in name]  # and so not `Iff.mp` or `Eq.symm`
    return f"the lemma {names[0]}" if names else suggested


async def _probe(
    project: Project, goal: Statement, scripts: Sequence[str], imports: Sequence[str] = ()
) -> Trial | None:
    died = []
    async with GoalTrials.on(project, goal, Budget(HOUR), imports) as opened:
        for script in scripts:
            trial = await opened.trials.attempt(opened.root, script, PATIENCE)
            if trial.result.is_proved:
                return trial
            if trial.has_died:
                died.append(script)
    if died:
        raise WorkError(f"Lean died while the triviality probe ran `{died[0]}`")
    return None


async def refuted_by(project: Project, statement: Statement, *, seconds: float = 10) -> str | None:
    """What proves the statement false, or None."""
    with suppress(Unusable):  # Lean has read it before, so the time is up
        async with GoalTrials.on(project, statement, Budget(seconds), is_negated=True) as opened:
            negation = OpenGoal(await opened.trials.view(opened.root))
            using = terms.listed(each.name for each in negation.definitions)
            sampled = f"intro formula\nhave small := {_on_samples(negation.target.arguments[0])}\nrevert small\n"
            reasons = {
                f"{sampled}decide +kernel": "a small counterexample",
                f"{sampled}simp only{using}\ndecide +kernel": "a small counterexample",
                f"{sampled}simp{using} <;> grind": "a small counterexample",
                "decide +kernel": "decide",
                f"simp{using} <;> grind": "simp and grind",
                "grind": "grind",
            }
            for script, reason in reasons.items():
                if (await opened.trials.attempt(opened.root, script, seconds / 3)).result.is_proved:
                    return reason
    return None


def _on_samples(formula: Tree) -> str:
    """A term that uses `formula` with each variable held to a few values, and with `Nat` for each type."""
    types: set[str] = set()
    parameters, arguments = [], []
    for binder in terms.quantified(formula)[0]:
        kind = " ".join("Nat" if node.text in types else node.head for node in binder.type.nodes())
        if binder.type.head == "Sort" and binder.type.text != "Prop":
            types.add(binder.name)
            arguments.append("Nat")
        elif binder.is_instance:
            arguments.append("inferInstance")
        elif samples := SAMPLES.get(kind):
            parameters.append(f"({binder.name} : {kind}) (_ : {binder.name} ∈ ({samples} : List ({kind})))")
            arguments.append(binder.name)
        else:
            parameters.append(binder.name)
            arguments.append(binder.name)
    use = " ".join(["@formula", *arguments])
    return f"fun {' '.join(parameters)} => {use}" if parameters else use
