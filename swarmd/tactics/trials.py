"""Tries tactic scripts on a goal's saved proof state, against a wall clock."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import anyio

from swarmd.errors import WorkError
from swarmd.lean import splice
from swarmd.lean.header import with_imports
from swarmd.lean.project import Project, Statement, refuse_any
from swarmd.lean.reader import OutOfTime, Session
from swarmd.lean.reading import GoalView, Reading, ScriptResult, Tree
from swarmd.lean.server import Stopped

HEARTBEATS = 20_000  # ends most hopeless attempts after a second or two
SUGGESTION = "Try this:"


class Unusable(WorkError):
    """Lean did not get as far as the goal's proof state."""


class TrialOutcome(Enum):
    PROVED = auto()
    FAILED = auto()
    SLOW = auto()
    DIED = auto()


@dataclass(frozen=True)
class Trial:
    script: str
    outcome: TrialOutcome
    attempt: ScriptResult | None = None  # None where Lean gave no answer

    @property
    def lemmas(self) -> list[str]:
        return self.attempt.lemmas if self.attempt else []

    @property
    def suggestion(self) -> str | None:
        """What `exact?` found."""
        said = (each.text for each in (self.attempt.diagnostics if self.attempt else ()))
        found = (text.removeprefix(SUGGESTION).strip() for text in said if text.startswith(SUGGESTION))
        return next((" ".join(text.removeprefix("[apply]").split()) for text in found), None)


@dataclass
class Budget:
    """The seconds that are left for a search. They stand still while Lean starts and imports."""

    seconds: float

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        start = anyio.current_time()
        try:
            yield
        finally:
            self.seconds -= anyio.current_time() - start


class Trials:
    """One goal, with some further imports. After a script that hangs or crashes, its proof state is made again."""

    def __init__(
        self, project: Project, goal: Statement, budget: Budget, imports: Sequence[str], is_negated: bool
    ) -> None:
        self.project, self.goal, self.budget, self.imports = project, goal, budget, imports
        self._is_negated = is_negated
        self._sessions = contextlib.AsyncExitStack()
        self._session: Session | None = None
        self._has_state = False

    @classmethod
    @contextlib.asynccontextmanager
    async def on(
        cls, project: Project, goal: Statement, budget: Budget, imports: Sequence[str] = (), is_negated: bool = False
    ) -> AsyncIterator[Trials]:
        """Start no other Lean inside the block."""
        trials = cls(project, goal, budget, imports, is_negated)
        async with trials._sessions:
            yield trials

    def module(self, script: str) -> str:
        """The goal file with this script for its proof."""
        return with_imports(splice.with_tactics(self.goal.file, self.goal.theorem.name, script), self.imports)

    async def view(self) -> GoalView:
        return await (await self._at_the_goal()).view()

    async def type_of(self, name: str) -> Tree:
        return await (await self._at_the_goal()).type_of(name)

    async def attempt(self, script: str, patience: float, shows_rest: bool = False) -> Trial:
        """Tries one script, for at most `patience` seconds."""
        session = await self._at_the_goal()
        try:
            with self.budget.spending():
                attempt = await session.attempt(script, HEARTBEATS, min(patience, self.budget.seconds), shows_rest)
        except (OutOfTime, Stopped) as error:
            await self._forget(error)
            return Trial(script, TrialOutcome.SLOW if isinstance(error, OutOfTime) else TrialOutcome.DIED)
        return Trial(script, TrialOutcome.PROVED if attempt.is_proved else TrialOutcome.FAILED, attempt)

    async def each(self, scripts: Iterable[str], patience: float) -> AsyncIterator[Trial]:
        """Tries the scripts in order, for as long as there is time."""
        remaining = iter(scripts)
        while self.budget.seconds > 0 and (script := next(remaining, None)):
            yield await self.attempt(script, patience)

    async def in_place(self, script: str) -> Reading | None:
        """What Lean makes of the whole file with this script, if that has no error. The budget does not pay for it."""
        session = await self._at_the_goal()
        try:
            reading = await session.read(self.module(script))
        except (OutOfTime, Stopped) as error:
            await self._forget(error)
            return None
        return None if reading.outline.errors else reading

    async def _at_the_goal(self) -> Session:
        try:
            if not self._session:
                opening = self.project.session(self.goal.module, self.module("sorry"), watch=False)
                self._session = await self._sessions.enter_async_context(opening)
            if not self._has_state:
                with self.budget.spending():
                    reading = await self._session.read(self.module("sorry"), self.budget.seconds)
                refuse_any(reading.outline.errors)
                own = [i for i, hole in enumerate(reading.holes) if hole.declaration == self.goal.theorem.name]
                await self._session.choose(own[-1], self._is_negated)
                self._has_state = True
        except WorkError as error:
            raise Unusable(f"Lean did not reach the statement: {error}") from None
        return self._session

    async def _forget(self, error: WorkError) -> None:
        self._has_state = False
        if isinstance(error, Stopped):
            self._session = None
            await self._sessions.aclose()
