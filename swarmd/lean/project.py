"""One Lake project at one commit: what its goals say, and verdicts on their proofs."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from swarmd.errors import WorkError
from swarmd.git.file_tree import FileTree
from swarmd.lean.checker import Checker
from swarmd.lean.compiler import Compiled
from swarmd.lean.environment import Environment
from swarmd.lean.layout import Layout
from swarmd.lean.modules import GOALS_FOLDER, Modules, header_of
from swarmd.lean.reader import Reader, Session
from swarmd.lean.reading import OpenTheorem, Reading
from swarmd.lean.server import MAX_FEEDBACK
from swarmd.lean.text import LeanFile


@dataclass(frozen=True)
class GoalFile:
    source: str
    module: str  # the name that its proof will have, because private names contain it
    path: str = ""


@dataclass(frozen=True, kw_only=True)
class Statement(GoalFile):
    """A goal file that Lean has read without error, and whose statement is sound."""

    reading: Reading

    @cached_property
    def file(self) -> LeanFile:
        return LeanFile(self.source, self.reading.outline)

    @property
    def theorem(self) -> OpenTheorem:
        """The goal. Where a file leaves several theorems open, it is the last, and a proof must close them all."""
        return self.reading.theorems[-1]


@dataclass(frozen=True)
class Lemma:
    """A proved result that a proof may import."""

    module: str
    name: str
    statement: str


def refuse_any(complaints: Iterable[object], opening: str = "") -> None:
    """Raises `WorkError` with these complaints, if there are any."""
    if text := "\n".join(map(str, complaints)):
        raise WorkError(opening + text[:MAX_FEEDBACK])


@dataclass
class Project:
    modules: Modules
    checker: Checker
    reader: Reader
    pins: tuple[str, ...] = ()

    @property
    def env(self) -> Environment:
        return self.modules.env

    @property
    def layout(self) -> Layout:
        return self.modules.layout

    @property
    def tree(self) -> FileTree:
        return self.modules.tree

    @property
    def consulted(self) -> set[str]:
        """Every path that a verdict so far rests on."""
        return self.modules.consulted

    @contextlib.asynccontextmanager
    async def session(
        self, module: str, source: str, assumed: Mapping[str, str] = {}, watch: bool = True
    ) -> AsyncIterator[Session]:
        """A reader for files that have the header of `source`. Start no other Lean inside the block."""
        imports = await self.modules.imports_of([source], assumed, forbidden=module, watch=watch)
        library = await self.modules.compile_all(imports)
        header = await header_of(source)
        # Assumed modules are a provider's unpublished text, so no process that has loaded them is kept.
        is_published = assumed.keys().isdisjoint(imports.sources)
        async with self.reader.session(self.env, header, library, module, keeps_warm=is_published) as session:
            yield session

    async def read_goal(self, goal_id: str, source: str, path: str = "", watch: bool = True) -> Statement:
        """Asks the reader alone. Raises `WorkError` for a file that is no goal, or that no proof could close."""
        module = self.layout.module(goal_id)
        async with self.session(module, source, watch=watch) as session:
            reading = await session.read(source)
        refuse_any(reading.outline.errors, "the goal does not compile: ")
        if not reading.theorems:
            raise WorkError("the goal has no theorem that ends in `sorry`")
        refuse_any(f"the statement of `{each.name}` {each.flaw}" for each in reading.theorems if each.flaw)
        return Statement(source, module, path, reading=reading)

    async def statement(self, goal_id: str, source: str, path: str = "") -> Statement:
        """Reads a goal, and has the compiler and the checker confirm it, as is due before anything is spent on it."""
        goal = await self.read_goal(goal_id, source, path)
        await self.confirm(goal)
        return goal

    async def confirm(self, goal: GoalFile) -> None:
        """Raises `WorkError` unless the goal compiles, and the checker finds its imports and its statement sound."""
        imports = await self.modules.imports_of([goal.source], forbidden=goal.module)
        library = await self.modules.compile_all(imports)
        try:
            compiled = await self.modules.compiler.compile(self.env, goal.module, goal.source, library)
        except WorkError as error:
            raise WorkError(f"the goal does not compile: {error}") from None
        await self.checker.judge(self.env, imports.trusted, library, compiled)

    async def verify(
        self, goal: GoalFile, proof: str, assumed: Mapping[str, str] = {}, allows_public_helpers: bool = False
    ) -> Compiled:
        """Judges a module as it is given: its syntax, and then what it compiles to.

        Raises `WorkError` with the reason for refusing. `assumed` holds goal files, by their future modules.
        """
        await self.screen(goal, proof, assumed)
        return await self.check(goal, proof, assumed, allows_public_helpers)

    async def screen(
        self, goal: GoalFile, source: str, assumed: Mapping[str, str] = {}, allows_types: bool = False
    ) -> LeanFile:
        """Raises `WorkError` unless the module parses, and adds to the goal file only what a provider may write."""
        async with self.session(goal.module, source, assumed) as session:
            file, _ = await session.outline(source, goal.source, allows_types=allows_types)
        refuse_any(file.errors)
        refuse_any(objection for command in file.commands for objection in command.objections)
        return file

    async def check(
        self, goal: GoalFile, proof: str, assumed: Mapping[str, str] = {}, allows_public_helpers: bool = False
    ) -> Compiled:
        """Compiles the module, and has the checker judge the result. This does not rely on `screen`."""
        allowed = await self.modules.imports_of([goal.source])
        imports = await self.modules.imports_of([goal.source, proof], assumed, forbidden=goal.module)
        for name, path in imports.paths.items():
            if path == goal.path or (path.startswith(GOALS_FOLDER) and name not in allowed.paths):
                raise WorkError(f"`{name}` is a goal file, and importing one proves nothing")
        compiled = await self.modules.compile(goal.module, proof, assumed)
        if self.env.refuses_warnings:
            refuse_any(compiled.warnings, "this library takes warnings for errors:\n")
        library = await self.modules.compile_all(imports)
        stated = await self.modules.compile(goal.module, goal.source)  # in a long round the cache may have shed it
        await self.checker.judge(
            self.env,
            imports.trusted,
            library,
            stated,
            compiled,
            assumed=assumed,
            allows_public_helpers=allows_public_helpers,
        )
        return compiled
