"""The modules of one project at one commit: finds what a file imports, and compiles that and nothing else."""

import graphlib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field

import anyio

from swarmd.errors import WorkError
from swarmd.git.file_tree import FileTree
from swarmd.lean.compiler import Compiled, Compiler
from swarmd.lean.environment import Environment
from swarmd.lean.header import Header, header
from swarmd.lean.lake import Library, module_file
from swarmd.lean.layout import Layout

GOALS_FOLDER = "goals/"
SHORT_FILE = 4000  # characters; to scan one takes less than to hand it to a thread


@dataclass
class Imports:
    """All that some modules import, directly or not."""

    trusted: frozenset[str] = frozenset()  # from the toolchain and the packages
    sources: dict[str, str] = field(default_factory=dict)  # from the repository, dependencies first
    paths: dict[str, str] = field(default_factory=dict)
    direct: dict[str, tuple[str, ...]] = field(default_factory=dict)  # what each of `sources` imports itself


async def header_of(source: str) -> Header:
    return header(source) if len(source) < SHORT_FILE else await anyio.to_thread.run_sync(header, source)


@dataclass
class Modules:
    env: Environment
    layout: Layout
    tree: FileTree
    compiler: Compiler
    read: Callable[[FileTree, str], Awaitable[str]]
    consulted: set[str]  # every path that a verdict so far rests on

    async def imports_of(
        self, sources: Iterable[str], extra: Mapping[str, str] = {}, forbidden: str | None = None, watch: bool = True
    ) -> Imports:
        """All that these files import. `extra` adds modules that are not on main.

        With `watch`, the files are noted as consulted.
        """
        found = Imports()
        texts: dict[str, str] = {}
        pending = list(dict.fromkeys([module for source in sources for module in (await header_of(source)).imports]))
        while pending:
            module = pending.pop()
            if module in found.direct or module in found.trusted:
                continue
            if forbidden and module_file(module) == module_file(forbidden):
                raise WorkError(f"`{module}` is the goal's own module, and importing it proves nothing")
            if module not in extra and self.env.provides(module):
                found.trusted |= {module}
                continue
            if module not in extra:
                found.paths[module] = self._locate(module, watch)
            texts[module] = extra.get(module) or await self.read(self.tree, found.paths[module])
            found.direct[module] = (await header_of(texts[module])).imports
            pending += found.direct[module]
        try:
            order = graphlib.TopologicalSorter(found.direct).static_order()
            found.sources = {module: texts[module] for module in order if module in texts}
        except graphlib.CycleError as error:
            raise WorkError(f"these modules import each other: {', '.join(error.args[1])}") from None
        return found

    async def compile_all(self, imports: Imports) -> list[Compiled]:
        """The repository's modules among these imports, dependencies first."""
        done: dict[str, Compiled] = {}
        needs: dict[str, set[str]] = {}
        for module, source in imports.sources.items():
            direct = [name for name in imports.direct[module] if name in done]
            needs[module] = set(direct).union(*(needs[name] for name in direct))
            try:
                below = [done[name] for name in needs[module]]
                done[module] = await self.compiler.compile(self.env, module, source, below)
            except WorkError as error:
                raise WorkError(f"the imported module `{module}` does not compile: {error}") from None
        return list(done.values())

    async def compile(self, module: str, source: str, extra: Mapping[str, str] = {}) -> Compiled:
        library = await self.compile_all(await self.imports_of([source], extra))
        return await self.compiler.compile(self.env, module, source, library)

    async def build(self, modules: Iterable[str], watch: bool = False) -> list[Compiled]:
        """Compiles these modules of the repository and what they import."""
        return await self.compile_all(await self.imports_of([f"import {module}" for module in modules], watch=watch))

    def library_paths(self) -> dict[str, str]:
        """The path of each module of the project's libraries. Goal files are left out, since none may be imported."""
        sources = [path for path in self.tree.blobs if path.endswith(".lean") and not path.startswith(GOALS_FOLDER)]
        found = ((library.module_at(path), path) for library in self._libraries for path in sources)
        return {module: path for module, path in found if module}

    @property
    def _libraries(self) -> list[Library]:
        return [*self.env.libraries, Library("", self.layout.folder, (self.layout.prefix,))]

    def _locate(self, module: str, watch: bool) -> str:
        for library in self._libraries:
            if library.holds(module):
                path = library.path_of(module)
                if watch:
                    self.consulted.add(path)
                if path in self.tree.blobs:
                    return path
        raise WorkError(f"there is no module `{module}` in the toolchain, the packages or the project's library")
