"""Finds a proof of a goal file's theorem with no model, and writes it out as a module."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from swarmd.lean.header import header
from swarmd.lean.project import Lemma, Project, Statement
from swarmd.lean.reading import Diagnostic
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.proved_lemmas import lemma_scripts
from swarmd.tactics.search import Search
from swarmd.tactics.trials import Budget, GoalTrials, Unusable

# Raise this when the methods learn something, so that earlier misses are tried again.
VERSION = 4

MAX_LEMMAS = 8
MOVES_IN_A_SEARCH = 6  # one move may take the search's time divided by this
LINTER_HINT = re.compile(r"can be disabled with `set_option ([\w.]+) false`")


async def no_lemmas() -> Sequence[Lemma]:
    return ()


@dataclass(frozen=True)
class TacticProver:
    project: Project
    statement: Statement
    seconds: float = 20  # importing does not count
    scripts: Sequence[str] = ()  # the operator's
    note: Callable[[str], None] = lambda _line: None  # takes the transcript

    @property
    def patience(self) -> float:
        return self.seconds / MOVES_IN_A_SEARCH

    async def prove(self, lemmas: Callable[[], Awaitable[Sequence[Lemma]]] = no_lemmas) -> str | None:
        """The goal file with a proof for its `sorry`, or None. The swarm's lemmas are asked for only if need be."""
        budget = Budget(self.seconds)
        module = None
        with suppress(Unusable):
            module = await self._searched(budget)
        if module is None and (offered := (await lemmas())[:MAX_LEMMAS]):
            budget.seconds = max(budget.seconds, self.seconds / 4)
            with suppress(Unusable):  # their imports may not suit the goal file
                module = await self._from_lemmas(offered, budget)
        if module is None:
            self.note("No proof: time ran out." if budget.seconds <= 0 else "No proof: nothing else was worth trying.")
        return module

    async def _searched(self, budget: Budget) -> str | None:
        async with GoalTrials.on(self.project, self.statement, budget) as goal:
            search = Search(goal.trials, self.patience, self.scripts, self.note)
            await search.start(goal.root)
            proof = await search.run()
            return await self._in_place(goal, proof) if proof else None

    async def _from_lemmas(self, offered: Sequence[Lemma], budget: Budget) -> str | None:
        """A proof from the offered lemmas, which imports only those that it needs."""
        self.note(f"Trying the lemmas {', '.join(lemma.name for lemma in offered)}.")
        async with GoalTrials.on(self.project, self.statement, budget, [lemma.module for lemma in offered]) as goal:
            proof, used = await self._lemma_proof(goal, offered)
            module = await self._in_place(goal, proof) if proof else None
        if not (proof and module):
            return None
        needed = [lemma.module for lemma in offered if lemma.name in used or lemma.name in proof]
        with suppress(Unusable):
            async with GoalTrials.on(self.project, self.statement, Budget(self.seconds), needed) as goal:
                return await self._in_place(goal, proof) or module
        return module

    async def _lemma_proof(self, goal: GoalTrials, offered: Sequence[Lemma]) -> tuple[str | None, set[str]]:
        """A script that proves the goal by as few of the lemmas as it can, and the theorems that it uses."""
        trials = goal.trials
        view = OpenGoal(await trials.view(goal.root))
        facts = {lemma.name: await trials.type_of(goal.root, lemma.name) for lemma in offered}

        async def attempt(script: str) -> tuple[str | None, set[str]]:
            search = Search(trials, self.patience, note=self.note)
            return await search.close(goal.root, script), search.lemmas

        for index, script in enumerate(lemma_scripts(view, facts)):
            if trials.budget.seconds <= 0:
                break
            proof, used = await attempt(script)
            if not proof:
                continue
            for name in reversed(list(facts)):
                fewer = {other: fact for other, fact in facts.items() if other != name}
                shorter = lemma_scripts(view, fewer)[index]
                if shorter != script and (found := await attempt(shorter))[0]:
                    facts, script, (proof, used) = fewer, shorter, found
            return proof, used
        return None, set()

    async def _in_place(self, goal: GoalTrials, script: str) -> str | None:
        """The module with this proof, if Lean accepts it there too. The budget does not pay for that."""
        module = goal.module(script)
        found = await goal.trials.dissect(module, Budget(3 * self.seconds))
        if found.faults:
            self.note(f"The proof fails in its file:\n{script}\n{found.faults[0].text}")
            return None
        return with_linters_off(module, found.warnings)


def with_linters_off(module: str, warnings: Sequence[Diagnostic]) -> str:
    """Switches off the linters that the module trips, and no others."""
    said = "\n".join(each.text for each in warnings)
    fired = set(LINTER_HINT.findall(said)) | ({"linter.deprecated"} if "has been deprecated" in said else set())
    if not fired:
        return module
    options = "\n".join(f"set_option {linter} false" for linter in sorted(fired))
    body = header(module).end
    return "\n\n".join(filter(None, (module[:body], options, module[body:].lstrip("\n"))))
