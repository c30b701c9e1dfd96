"""Finds a proof with the portfolio, and writes it out as a module."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

import anyio

from swarmd.lean.header import header
from swarmd.lean.project import Lemma, Project, Statement
from swarmd.lean.reading import Reading
from swarmd.tactics import portfolio
from swarmd.tactics.goal import Formula, Target, read_formula
from swarmd.tactics.trials import Budget, Trial, TrialOutcome, Trials, Unusable

# Raise this when the portfolio learns something, so that earlier misses are tried again.
VERSION = 3

MAX_LEMMAS = 8
LINTER_HINT = re.compile(r"can be disabled with `set_option ([\w.]+) false`")


@dataclass(frozen=True)
class Found:
    trial: Trial
    module: str


async def no_lemmas() -> Sequence[Lemma]:
    return ()


async def find_proof(
    project: Project,
    statement: Statement,
    lemmas: Callable[[], Awaitable[Sequence[Lemma]]] = no_lemmas,
    *,
    seconds: float = 20,
) -> str | None:
    """The goal file with a proof for its `sorry`, or None. Importing does not count against `seconds`."""
    with suppress(Unusable):
        found = await Search(project, statement, seconds).run(lemmas)
        return found.module if found else None
    return None


@dataclass
class Search:
    project: Project
    statement: Statement
    seconds: float
    slow: list[str] = field(default_factory=list)  # the scripts that were cut short

    @property
    def patience(self) -> float:
        return self.seconds / 5

    async def run(self, lemmas: Callable[[], Awaitable[Sequence[Lemma]]]) -> Found | None:
        """Tries the portfolio, then proved lemmas, and then gives what time is left to the slow scripts."""
        kept_for_lemmas = self.seconds / 3
        budget = Budget(self.seconds - kept_for_lemmas)
        async with Trials.on(self.project, self.statement, budget) as trials:
            goal = Target.of(self.statement.theorem, await trials.view())
            early, late = map(iter, await anyio.to_thread.run_sync(portfolio.rounds, goal))
            if found := await self._first(trials, early):
                return found
            late = chain(await self._loop_scripts(trials, goal), late)
            if found := await self._first(trials, late):
                return found
        untried, slow = [*early, *late], list(self.slow)
        budget.seconds += kept_for_lemmas
        if offered := (await lemmas())[:MAX_LEMMAS]:
            with suppress(Unusable):  # their imports may not suit the goal file
                if found := await self._with_lemmas(goal, offered, budget):
                    return found
        async with Trials.on(self.project, self.statement, budget) as trials:
            if found := await self._first(trials, untried):
                return found
            # On a busy machine the right script can be among those that were cut short.
            return await self._first(trials, slow, max(2 * self.patience, budget.seconds / max(1, len(slow))))

    async def _loop_scripts(self, trials: Trials, goal: Target) -> list[str]:
        if not (goal.recursive and goal.plain) or trials.budget.seconds <= 0:
            return []
        unfolded = (await trials.attempt(portfolio.unfold(goal), self.patience, shows_rest=True)).attempt
        return portfolio.loop_scripts(goal, unfolded.remaining.target) if unfolded and unfolded.remaining else []

    async def _with_lemmas(self, goal: Target, offered: Sequence[Lemma], budget: Budget) -> Found | None:
        """A proof from the offered lemmas, which imports only those that it needs."""
        async with Trials.on(self.project, self.statement, budget, [lemma.module for lemma in offered]) as trials:
            facts = {lemma.name: read_formula(await trials.type_of(lemma.name)) for lemma in offered}
            scripts = portfolio.lemma_scripts(goal, facts)
            if not (found := await self._first(trials, scripts)):
                return None
            won = await self._with_fewer(trials, goal, facts, found.trial, scripts.index(found.trial.script))
        needed = [lemma.module for lemma in offered if lemma.name in won.lemmas or lemma.name in won.script]
        with suppress(Unusable):
            async with Trials.on(self.project, self.statement, Budget(self.seconds), needed) as trials:
                return await self._first(trials, [won.script]) or found
        return found

    async def _with_fewer(
        self, trials: Trials, goal: Target, facts: dict[str, Formula], won: Trial, index: int
    ) -> Trial:
        """The winning script without each lemma that it can do without."""
        for name in reversed(list(facts)):
            fewer = {other: formula for other, formula in facts.items() if other != name}
            script = portfolio.lemma_scripts(goal, fewer)[index]
            if script != won.script and trials.budget.seconds > 0:
                trial = await trials.attempt(script, self.patience)
                if trial.outcome is TrialOutcome.PROVED:
                    facts, won = fewer, trial
        return won

    async def _first(self, trials: Trials, scripts: Iterable[str], patience: float | None = None) -> Found | None:
        """The first script that proves the goal, both from its saved state and in its file."""
        async for trial in trials.each(scripts, patience or self.patience):
            if trial.outcome is TrialOutcome.SLOW:
                self.slow.append(trial.script)
            if trial.outcome is not TrialOutcome.PROVED:
                continue
            # What `exact?` prints does not always read back.
            spelled_out = [trial.script.replace("exact?", trial.suggestion)] if trial.suggestion else []
            for script in [*spelled_out, trial.script]:
                if reading := await trials.in_place(script):
                    return Found(trial, _with_linters_off(trials.module(script), reading))
        return None


def _with_linters_off(module: str, reading: Reading) -> str:
    """Switches off the linters that the module trips, and no others."""
    warnings = "\n".join(each.text for each in reading.outline.diagnostics)
    fired = set(LINTER_HINT.findall(warnings)) | ({"linter.deprecated"} if "has been deprecated" in warnings else set())
    if not fired:
        return module
    options = "\n".join(f"set_option {linter} false" for linter in sorted(fired))
    body = header(module).end
    return "\n\n".join(filter(None, (module[:body], options, module[body:].lstrip("\n"))))
