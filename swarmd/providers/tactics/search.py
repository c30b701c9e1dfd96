"""Find a proof with the portfolio, and write it out as a module."""

import re
from collections.abc import Sequence
from contextlib import suppress
from textwrap import indent

from swarmd.lean.messages import Scratchpad
from swarmd.pool.lean_text import Lemma, code_only, header, with_imports
from swarmd.providers.tactics import portfolio
from swarmd.providers.tactics.goal import Goal
from swarmd.providers.tactics.trials import Trial, Trials, Unusable, Verdict, winner

# Raise this when the portfolio learns something, so that earlier misses are tried again.
VERSION = 2

MAX_LEMMAS = 8
FORBIDDEN = re.compile("sorry|admit|native_decide|axiom|unsafe", re.IGNORECASE)


async def find_proof(
    pad: Scratchpad, goal_source: str, lemmas: Sequence[Lemma] = (), *, seconds: float = 20
) -> str | None:
    """The goal file with a proof for its `sorry`, or None. Importing does not count against `seconds`."""
    goal = Goal(goal_source)
    patience = seconds / 5
    reserved = seconds / 3 if lemmas else 0
    trials = Trials(pad, seconds - reserved)
    early, late = portfolio.rounds(goal)
    try:
        tried = await trials.run(goal, early, patience)
        if not winner(tried):
            guesses = portfolio.loop_scripts(goal, (said for trial in tried for said in trial.messages))
            tried += await trials.run(goal, guesses + late, patience)
        trials.seconds += reserved
        if not winner(tried) and lemmas and (proof := await _with_lemmas(trials, goal, lemmas, patience)):
            return proof
        if not winner(tried):
            # On a busy machine the right script can be among those that were cut short.
            slow = [trial.script for trial in tried if trial.verdict is Verdict.SLOW]
            tried = await trials.run(goal, slow, max(2 * patience, trials.seconds / max(1, len(slow))))
        won = winner(tried)
        return await _write(trials, goal, won, []) if won else None
    except Unusable:
        return None


async def _with_lemmas(trials: Trials, goal: Goal, offered: Sequence[Lemma], patience: float) -> str | None:
    async def attempt(lemmas: list[Lemma], scripts: Sequence[str]) -> list[Trial]:
        try:
            return await trials.run(goal, scripts, patience, [lemma.module for lemma in lemmas])
        except Unusable:
            return []

    lemmas = _most_alike(goal, offered)
    tried = await attempt(lemmas, portfolio.lemma_scripts(goal, lemmas))
    if not tried and len(lemmas) > 1:
        # A module that declares a name of the goal's, or of another module's, cannot be imported.
        usable: list[Lemma] = []
        for lemma in lemmas:
            usable += [lemma] if await attempt([*usable, lemma], ["skip"]) else []
        lemmas = usable
        tried = await attempt(lemmas, portfolio.lemma_scripts(goal, lemmas)) if lemmas else []
    if not (won := winner(tried)):
        return None
    for lemma in reversed(lemmas.copy()):
        fewer = [other for other in lemmas if other != lemma]
        if leaner := winner(await attempt(fewer, [portfolio.lemma_scripts(goal, fewer)[len(tried) - 1]])):
            lemmas, won = fewer, leaner
    return await _write(trials, goal, won, [lemma.module for lemma in lemmas])


def _most_alike(goal: Goal, lemmas: Sequence[Lemma]) -> list[Lemma]:
    def tokens(text: str) -> set[str]:
        return set(re.findall(r"\w+|\S", text))

    def likeness(lemma: Lemma) -> float:
        return len(wanted & tokens(lemma.statement)) / len(wanted | tokens(lemma.statement))

    wanted = tokens(goal.signature)
    return sorted(lemmas, key=likeness, reverse=True)[:MAX_LEMMAS]


async def _write(trials: Trials, goal: Goal, won: Trial, imports: list[str]) -> str:
    if won.suggestion:
        # What `exact?` prints does not always read back.
        with suppress(Unusable):
            spelled_out = won.script.replace("exact?", won.suggestion)
            won = winner(await trials.run(goal, [spelled_out], trials.seconds, imports)) or won
    statement, rest = goal.source[: goal.proof_start].rstrip(), goal.source[goal.theorem.end :]
    module = with_imports(f"{statement} := by\n{indent(won.script, '  ')}{rest}", list(dict.fromkeys(imports)))
    if FORBIDDEN.search(module):
        module = re.sub(r"\n{3,}", "\n\n", re.sub(r" +\n", "\n", code_only(module, keep_literals=True)))
    silenced = "".join(f"set_option {linter} false\n" for linter in _linters(won))
    body = header(module).end
    return "\n\n".join(filter(None, (part.strip() for part in (module[:body], silenced, module[body:])))) + "\n"


def _linters(won: Trial) -> list[str]:
    warnings = "\n".join(said.text for said in won.messages if said.severity == "warning")
    fired = set(re.findall(r"can be disabled with `set_option ([\w.]+) false`", warnings))
    return sorted(fired | ({"linter.deprecated"} if "has been deprecated" in warnings else set()))
