"""Tries scripts on the proof state at a hole, and on the states that steps leave, against a wall clock."""

import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field

import anyio

from swarmd.errors import WorkError
from swarmd.lean import splice
from swarmd.lean.header import with_imports
from swarmd.lean.project import Project, Statement
from swarmd.lean.reader import OutOfTime, Session
from swarmd.lean.reading import Dissection, GoalView, ScriptResult, Tree
from swarmd.lean.server import Stopped

HEARTBEATS = 40_000  # a fifth of what a whole proof may take


class Unusable(WorkError):
    """Lean did not get as far as the proof state."""


@dataclass
class Budget:
    """The seconds that are left for a search. They stand still while Lean starts, imports or waits for memory."""

    seconds: float

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        start = anyio.current_time()
        try:
            yield
        finally:
            self.seconds -= anyio.current_time() - start


@dataclass(eq=False)
class State:
    """A proof state, with the way to it, so that it can be made again after Lean has had to be ended."""

    origin: State | str  # the state that a step was taken from, or the file that has the hole
    position: int  # among the goals of that step, or among the holes of that file
    script: str = ""
    is_negated: bool = False
    key: str = ""
    tag: str = ""
    number: tuple[int, int] | None = None  # the process that has it, and what that calls it


@dataclass(frozen=True)
class Trial:
    script: str
    result: ScriptResult
    subgoals: Sequence[State] = ()
    has_died: bool = False  # Lean crashed on it, or ran out of memory


@dataclass
class Trials:
    """A reader for the files of one module and one header. After a script that hangs or crashes, it starts afresh."""

    project: Project
    module: str
    header_source: str
    budget: Budget
    _sessions: contextlib.AsyncExitStack = field(default_factory=contextlib.AsyncExitStack)
    _session: Session | None = None
    _process: int = 0
    _last_run: tuple[str, Dissection] | None = None

    @classmethod
    @contextlib.asynccontextmanager
    async def on(cls, project: Project, module: str, source: str, budget: Budget) -> AsyncIterator[Trials]:
        """Opens trials for files that have the header of `source`. Start no other Lean inside the block."""
        trials = cls(project, module, source, budget)
        async with trials._sessions:
            yield trials

    async def dissect(self, source: str, budget: Budget | None = None) -> Dissection:
        """Runs a file, at the cost of the search's budget unless it is given another. Raises `Unusable`."""
        budget = budget or self.budget
        if self._last_run and self._last_run[0] == source:
            return self._last_run[1]
        async with self._asking() as session:
            with budget.spending():
                self._last_run = source, await session.dissect(source, budget.seconds)
        return self._last_run[1]

    async def view(self, state: State) -> GoalView:
        number = await self._number(state)
        async with self._asking() as session:
            with self.budget.spending():
                return await session.view(number, max(self.budget.seconds, 1))

    async def type_of(self, state: State, name: str) -> Tree:
        number = await self._number(state)
        async with self._asking() as session:
            return await session.type_of(number, name)

    async def names_like(self, name: str) -> list[str]:
        async with self._asking() as session:
            with self.budget.spending():
                return await session.names_like(name)

    async def attempt(self, state: State, script: str, patience: float, is_step: bool = False) -> Trial:
        """Tries one script, for at most `patience` seconds."""
        if "exact?" in script:
            await self._have_index()
        number = await self._number(state)
        assert self._session
        try:
            with self.budget.spending():
                seconds = max(0, min(patience, self.budget.seconds))
                result = await self._session.attempt(number, script, HEARTBEATS, seconds, is_step)
        except (OutOfTime, Stopped) as error:
            await self._forget(error)
            return Trial(
                script, ScriptResult(is_slow=isinstance(error, OutOfTime)), has_died=isinstance(error, Stopped)
            )
        subgoals = [
            State(state, position, script, key=each.key, tag=each.tag, number=(self._process, each.state))
            for position, each in enumerate(result.subgoals or ())
        ]
        return Trial(script, result, subgoals)

    async def _have_index(self) -> None:
        """Indexing Mathlib takes longer than a move may. Like importing, it is done once, and is not charged."""
        async with self._asking() as session:
            if not session.has_index:
                await session.build_index()
                self._forget_states()

    async def _number(self, state: State) -> int:
        """What the running process calls the state. Raises `Unusable` if it cannot be made."""
        if state.number and state.number[0] == self._process:
            return state.number[1]
        if isinstance(state.origin, str):
            await self.dissect(state.origin)
            async with self._asking() as session:
                state.number = self._process, await session.choose(state.position, state.is_negated)
        else:
            again = await self.attempt(state.origin, state.script, self.budget.seconds, is_step=True)
            if len(again.subgoals) <= state.position:
                raise Unusable("a step could not be repeated in time")
            state.number = again.subgoals[state.position].number
        assert state.number
        return state.number[1]

    @contextlib.asynccontextmanager
    async def _asking(self) -> AsyncIterator[Session]:
        try:
            if not self._session:
                opening = self.project.session(self.module, self.header_source, watch=False)
                self._session = await self._sessions.enter_async_context(opening)
            yield self._session
        except WorkError as error:
            if isinstance(error, OutOfTime | Stopped):
                await self._forget(error)
            raise Unusable(str(error)) from None

    def _forget_states(self) -> None:
        self._process += 1
        self._last_run = None

    async def _forget(self, error: WorkError) -> None:
        self._forget_states()
        if isinstance(error, Stopped):
            self._session = None
            await self._sessions.aclose()


@dataclass(frozen=True)
class GoalTrials:
    """Trials on the theorem of a goal file, with some further imports."""

    trials: Trials
    root: State
    goal: Statement
    imports: Sequence[str]

    @classmethod
    @contextlib.asynccontextmanager
    async def on(
        cls, project: Project, goal: Statement, budget: Budget, imports: Sequence[str] = (), is_negated: bool = False
    ) -> AsyncIterator[GoalTrials]:
        """Raises `Unusable`. Start no other Lean inside the block."""
        source = _module(goal, "sorry", imports)
        async with Trials.on(project, goal.module, source, budget) as trials:
            found = await trials.dissect(source)
            own = [index for index, hole in enumerate(found.holes) if hole.declaration == goal.theorem.name]
            if found.faults or not own:
                raise Unusable(f"Lean did not reach the statement: {''.join(each.text for each in found.faults[:1])}")
            yield cls(trials, State(source, own[-1], is_negated=is_negated), goal, imports)

    def module(self, script: str) -> str:
        """The goal file with this script for its proof."""
        return _module(self.goal, script, self.imports)


def _module(goal: Statement, script: str, imports: Sequence[str]) -> str:
    return with_imports(splice.with_tactics(goal.file, goal.theorem.name, script), imports)
