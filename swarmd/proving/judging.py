"""Judges the answers to one goal, mends those that are refused, and keeps the best sketch that comes of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from swarmd.errors import WorkError
from swarmd.goals.source import Problem
from swarmd.lean.project import Project
from swarmd.providers.base import Judgement
from swarmd.proving.goal_states import sketches
from swarmd.proving.sketch import Sketch
from swarmd.runtime.logs import log
from swarmd.store.database import Store
lazy from swarmd.proving.salvage import Salvager

SAYS_FALSE = re.compile(r"\s*-- *FALSE:(.*)")


@dataclass
class AnswerJudge:
    goal_id: str
    problem: Problem
    project: Project
    store: Store
    salvage_seconds: float
    _refused: dict[str, str] = field(default_factory=dict)  # the reason for each answer, so that none is judged twice
    _sketches: dict[str, Sketch | None] = field(default_factory=dict)  # likewise, what was salvaged of it

    async def verified(self, answer: str, may_mend: bool = True) -> str:
        """The text to publish for this answer, or for what it is mended into. Raises `WorkError` with the reason."""
        if said := SAYS_FALSE.match(answer):
            raise WorkError(f"the provider holds the statement to be false: {said[1].strip()[:500]}")
        if answer not in self._refused:
            try:
                return await self.problem.verify(answer)
            except WorkError as error:
                self._refused[answer] = str(error)
        if may_mend and self.salvage_seconds and (mended := await self._mended(answer)):
            return mended
        raise WorkError(self._refused[answer])

    async def judgement(self, answers: Sequence[str]) -> Judgement:
        """Judges the texts that may be a model's answer, in the middle of its run. Only the likeliest is mended."""
        reason = ""
        for answer, may_mend in [*((each, False) for each in answers), (answers[0], True)]:
            try:
                return Judgement(await self.verified(answer, may_mend))
            except WorkError as error:
                reason = str(error)
        if SAYS_FALSE.match(answers[0]):  # that is its answer, and asking again would only press it to change it
            return Judgement(answers[0])
        sketch = self._sketches.get(answers[0])
        return Judgement(None, f"{reason}\n\n{sketch.offered()}" if sketch else reason)

    def has_left_a_sketch(self, answer: str) -> bool:
        return self._sketches.get(answer) is not None

    async def best_sketch(self) -> Sketch | None:
        """The best that any provider has left, in any round."""
        sketch = await self.store.run(sketches.get, self.goal_id)
        return sketch if sketch and sketch.is_for(self.problem.statement) else None

    async def _mended(self, answer: str) -> str | None:
        if answer in self._sketches:
            return None
        sketch = await Salvager(self.project, self.problem.statement, self.salvage_seconds).salvage(answer)
        self._sketches[answer] = sketch if sketch and sketch.goals else None
        if sketch and sketch.goals:
            best = await self.best_sketch()
            if best is None or sketch.worth >= best.worth:
                await self.store.run(sketches.put, self.goal_id, sketch)
        elif sketch:
            try:
                verified = await self.problem.verify(sketch.module)
            except WorkError:
                return None
            log.info("proof.salvaged", message=f"Mended a refused proof of {self.goal_id}.")
            return verified
        return None
