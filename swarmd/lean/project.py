"""One Lake project at one commit: where its modules are, and verdicts on goals and proofs in it."""

import contextlib
import graphlib
import posixpath
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field

from swarmd.config import LeanSettings
from swarmd.errors import WorkError
from swarmd.lean.checker import Checker
from swarmd.lean.compiler import MAX_FEEDBACK, Compiled
from swarmd.lean.environment import Environment
from swarmd.lean.lake import Library, module_file
from swarmd.lean.messages import Message
from swarmd.pool.lean_text import header
from swarmd.pool.snapshot import Snapshot
from swarmd.pool.statement import camel


@dataclass(frozen=True)
class Layout:
    """Where a project keeps proofs."""

    root: str
    folder: str
    prefix: str

    @classmethod
    def of(cls, root: str, settings: LeanSettings) -> "Layout":
        return cls(root, f"{root}library", "Unsorry") if root else cls(root, settings.library, settings.prefix)

    def module(self, goal_id: str) -> str:
        name = camel(goal_id)
        return f"{self.prefix}.«{name}»" if name[0].isdigit() else f"{self.prefix}.{name}"

    def module_path(self, goal_id: str) -> str:
        return posixpath.normpath(f"{self.folder}/{module_file(self.module(goal_id))}")

    def index_path(self, sha: str) -> str:
        return f"{self.root}library/index/{sha}.aisp"


@dataclass
class Imports:
    """All that some modules import, directly or not."""

    trusted: frozenset[str] = frozenset()  # from the toolchain and the packages
    sources: dict[str, str] = field(default_factory=dict)  # from the repository, dependencies first
    paths: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Statement:
    """A goal that compiles and whose statement is sound."""

    source: str
    compiled: Compiled
    path: str = ""


@dataclass
class Project:
    env: Environment
    layout: Layout
    checker: Checker
    snapshot: Snapshot
    read: Callable[[Snapshot, str], Awaitable[str]]
    pins: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.consulted = set(self.pins)  # every path that a verdict so far rests on

    async def statement(self, goal_id: str, source: str, path: str = "") -> Statement:
        """Compiled under the name that its proof will have, because private names contain it."""
        module = self.layout.module(goal_id)
        imports = await self.imports_of([source], forbidden=module)
        library = await self._compile_all(imports)
        try:
            compiled = await self.checker.compiler.compile(self.env, module, source, list(library.values()))
        except WorkError as error:
            raise WorkError(f"the goal does not compile: {error}") from None
        await self.checker.judge(self.env, imports.trusted, list(library.values()), compiled)
        return Statement(source, compiled, path)

    async def verify(self, goal: Statement, proof: str, assumed: Mapping[str, str] = {}) -> Compiled:
        """Raises `WorkError` with the reason for refusing. `assumed` holds goal files, by their future modules."""
        module = goal.compiled.module
        allowed = await self.imports_of([goal.source])
        imports = await self.imports_of([goal.source, proof], assumed, forbidden=module)
        for name, path in imports.paths.items():
            if path == goal.path or (path.startswith("goals/") and name not in allowed.paths):
                raise WorkError(f"`{name}` is a goal file, and importing one proves nothing")
        compiled = await self.compile(module, proof, assumed)
        if self.env.refuses_warnings and compiled.warnings:
            raise WorkError("this library takes warnings for errors:\n" + "\n".join(compiled.warnings)[:MAX_FEEDBACK])
        library = await self._compile_all(imports)
        taken_as_true = [library[name] for name in assumed if name in library]
        stated = await self.compile(module, goal.source)  # in a long round the cache may have shed it
        await self.checker.judge(self.env, imports.trusted, list(library.values()), stated, compiled, taken_as_true)
        return compiled

    async def compile(self, module: str, source: str, extra: Mapping[str, str] = {}) -> Compiled:
        library = await self._compile_all(await self.imports_of([source], extra))
        return await self.checker.compiler.compile(self.env, module, source, list(library.values()))

    @contextlib.asynccontextmanager
    async def elaborate(self, source: str) -> AsyncIterator[AsyncIterator[Message]]:
        """Makes a project a `Scratchpad`."""
        try:
            library = await self.build(header(source).imports)
        except WorkError as error:
            yield _only(Message("error", 1, str(error)))  # as Lean reports a bad import
            return
        async with self.checker.compiler.elaborate(self.env, "Scratch", source, library) as messages:
            yield messages

    async def build(self, modules: Iterable[str]) -> list[Compiled]:
        """Compiles these modules of the repository and what they import, and nothing else."""
        imports = await self.imports_of((f"import {module}" for module in modules), watch=False)
        return list((await self._compile_all(imports)).values())

    async def imports_of(
        self, sources: Iterable[str], extra: Mapping[str, str] = {}, forbidden: str | None = None, watch: bool = True
    ) -> Imports:
        """`extra` adds modules that are not on main. With `watch`, the files are noted as consulted."""
        found = Imports()
        graph: dict[str, list[str]] = {}
        texts: dict[str, str] = {}
        pending = [module for source in sources for module in header(source).imports]
        while pending:
            module = pending.pop()
            if module in graph or module in found.trusted:
                continue
            if forbidden and module_file(module) == module_file(forbidden):
                raise WorkError(f"`{module}` is the goal's own module, and importing it proves nothing")
            if module not in extra and self.env.provides(module):
                found.trusted |= {module}
                continue
            if module not in extra:
                found.paths[module] = self._locate(module, self.consulted if watch else set())
            texts[module] = extra.get(module) or await self.read(self.snapshot, found.paths[module])
            graph[module] = list(header(texts[module]).imports)
            pending += graph[module]
        try:
            order = graphlib.TopologicalSorter(graph).static_order()
            found.sources = {module: texts[module] for module in order if module in texts}
        except graphlib.CycleError as error:
            raise WorkError(f"these modules import each other: {', '.join(error.args[1])}") from None
        return found

    def _locate(self, module: str, consulted: set[str]) -> str:
        for library in (*self.env.libraries, Library("", self.layout.folder, (self.layout.prefix,))):
            if library.holds(module):
                consulted.add(path := library.path_of(module))
                if path in self.snapshot.blobs:
                    return path
        raise WorkError(f"there is no module `{module}` in the toolchain, the packages or the project's library")

    async def _compile_all(self, imports: Imports) -> dict[str, Compiled]:
        done: dict[str, Compiled] = {}
        needs: dict[str, set[str]] = {}
        for module, source in imports.sources.items():
            direct = [name for name in header(source).imports if name in done]
            needs[module] = set(direct).union(*(needs[name] for name in direct))
            try:
                below = [done[name] for name in needs[module]]
                done[module] = await self.checker.compiler.compile(self.env, module, source, below)
            except WorkError as error:
                raise WorkError(f"the imported module `{module}` does not compile: {error}") from None
        return done


async def _only(message: Message) -> AsyncIterator[Message]:
    yield message
