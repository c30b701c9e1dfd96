"""Asks Lean what a file declares and means, and tries tactics on its goals.

A reader is kept warm for each import header. Every session gets a copy of that process, which ends with the session,
so no file is ever run in the process that is kept. Nothing that a reader says is a verdict on a proof.
"""

import contextlib
import sys
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Any

import anyio

from swarmd.errors import WorkError
from swarmd.lean.building import built_programs
from swarmd.lean.compiler import Compiled, Compiler, link_imports
from swarmd.lean.environment import Environment
from swarmd.lean.header import Header
from swarmd.lean.reading import Dissection, FoundDeclaration, GoalView, Message, Outline, Reading, ScriptResult, Tree
from swarmd.lean.server import MAX_FEEDBACK, Server
from swarmd.lean.text import LeanFile
from swarmd.runtime.files import scratch_folder
from swarmd.runtime.process import Command
from swarmd.runtime.sandbox import Access

MAX_HEADER = 64_000  # bytes; it is one argument of a command line
OUT_OF_TIME = 124  # the exit code of a session that its own deadline has ended
STOPPING_SECONDS = 0.5  # for a tactic to heed the request to stop, before its session is ended
GRACE_SECONDS = 10  # for a session to end at its deadline, before the whole reader is ended


class OutOfTime(WorkError):
    """A request passed its deadline. The session can go on, but has forgotten the files that it read."""


class Session:
    """A conversation with one copy of a reader, about files of one header that are to be one module."""

    def __init__(self, server: Server, module: str, seconds: float, is_ready: bool) -> None:
        self._server = server
        self._module = module
        self._seconds = seconds
        self._is_ready = is_ready  # a copy has said that it waits for requests

    async def not_imported(self, modules: Sequence[str]) -> list[str]:
        """Those of the modules that the header does not import already, directly or not."""
        return list(await self._ask({"notImported": {"modules": modules}}))

    async def outline(
        self, source: str, goal: str = "", *, home: str | None = None, allows_types: bool = False
    ) -> tuple[LeanFile, LeanFile]:
        """Parses a provider's text, and objects to whatever it may not add to the goal file. None of it is run.

        With `home`, the text is read where the goal's theorem of that name stands. Gives the text and the goal file.
        """
        fields = {"module": self._module, "goal": goal, "source": source, "home": home, "allowsTypes": allows_types}
        outline, goal_commands = await self._ask({"outline": fields})
        goal_outline = {"commands": goal_commands, "comments": [], "diagnostics": []}
        return LeanFile(source, await _parsed(Outline, outline)), LeanFile(goal, await _parsed(Outline, goal_outline))

    async def read(self, source: str, seconds: float | None = None) -> Reading:
        """Runs a file, and keeps the proof state at each of its holes."""
        return await _parsed(Reading, await self._ask({"read": {"module": self._module, "source": source}}, seconds))

    async def dissect(self, source: str, seconds: float | None = None) -> Dissection:
        """Runs a file that may have errors, and keeps the proof state at each of its holes."""
        question = {"dissect": {"module": self._module, "source": source}}
        return await _parsed(Dissection, await self._ask(question, seconds))

    async def choose(self, hole: int, negated: bool = False) -> int:
        """Gives the number of the proof state at a hole of the file that was last run, or of its negation."""
        return int(await self._ask({"choose": {"hole": hole, "negated": negated}}))

    async def view(self, state: int, seconds: float | None = None) -> GoalView:
        return await _parsed(GoalView, await self._ask({"view": {"state": state}}, seconds))

    async def type_of(self, state: int, name: str) -> Tree:
        return await _parsed(Tree, await self._ask({"typeOf": {"state": state, "name": name}}))

    async def attempt(self, state: int, script: str, heartbeats: int, seconds: float, is_step: bool) -> ScriptResult:
        """Tries a script. At its time it is asked to stop, and only one that will not costs the session its states."""
        trial = {"script": script, "heartbeats": heartbeats, "milliseconds": round(1000 * seconds), "isStep": is_step}
        result = await self._ask({"attempt": {"state": state, "trial": trial}}, seconds + STOPPING_SECONDS)
        return ScriptResult.model_validate(result)

    async def search(self, query: str, seconds: float) -> list[FoundDeclaration]:
        """The imported declarations with these words in their name, or this pattern in their type."""
        return list(map(FoundDeclaration.model_validate, await self._ask({"search": {"query": query}}, seconds)))

    async def names_like(self, name: str) -> list[str]:
        """The imported theorems whose names are spelt most like this."""
        return list(await self._ask({"namesLike": {"name": name}}))

    @property
    def has_index(self) -> bool:
        return self._server.has_index

    async def build_index(self) -> None:
        """Has the reader index its lemmas for `exact?`, once for all later sessions. This one forgets its files."""
        await self._wait_until_ready()
        self._server.has_index, self._is_ready = True, False
        await self._server.exchange({"question": "index", "milliseconds": 0}, self._seconds)

    async def finish(self) -> None:
        """Ends this copy. The reader then makes the next one, so that it is there when it is wanted."""
        if self._is_ready and self._server.is_usable:
            self._server.is_in_step = False
            with anyio.move_on_after(GRACE_SECONDS, shield=True), contextlib.suppress(anyio.BrokenResourceError):
                await self._server.send({"question": "finish", "milliseconds": 0})
                self._server.is_in_step = True

    async def _wait_until_ready(self) -> None:
        while not self._is_ready:
            kind, _ = await self._server.exchange(None, self._seconds)
            self._is_ready = kind == "ready"

    async def _ask(self, question: object, seconds: float | None = None) -> Any:
        seconds = self._seconds if seconds is None else min(seconds, self._seconds)
        await self._wait_until_ready()
        request = {"question": question, "milliseconds": max(0, round(1000 * seconds))}
        kind, value = await self._server.exchange(request, seconds + GRACE_SECONDS)
        if kind == "ok":
            return value
        if kind == "error":
            raise WorkError(str(value)[:MAX_FEEDBACK])
        if (kind, value) == ("ended", OUT_OF_TIME):
            self._is_ready = False
            raise OutOfTime(f"Lean ran out of time (the limit is {seconds:g} s)")
        raise self._server.death(value)


@dataclass
class Reader:
    compiler: Compiler

    @contextlib.asynccontextmanager
    async def session(
        self, env: Environment, header: Header, library: Sequence[Compiled], module: str, *, keeps_warm: bool = True
    ) -> AsyncIterator[Session]:
        """A session for files with this header. `library` is every module of the repository that they import.

        It holds its share of the memory budget, so start no other Lean inside the block.
        """
        if len(header.text.encode()) > MAX_HEADER:
            raise WorkError(f"its imports are past the limit of {MAX_HEADER:,} bytes")
        compiler = self.compiler
        program = await built_programs(env.toolchain, compiler.cache_root, compiler.sandbox) / "reader"
        is_new = False

        async def start() -> Server:
            nonlocal is_new
            is_new = True
            async with scratch_folder(compiler.scratch) as imports:  # needed only until they are loaded
                await anyio.to_thread.run_sync(link_imports, imports, library)
                variables = env.toolchain.env | {"LEAN_PATH": ":".join(map(str, [*env.search_path, imports]))}
                command = Command([program, header.text, *env.option_values], variables)
                command = compiler.sandbox.wrap(
                    command, Access([program, *env.readable, compiler.cache_dir(env), imports])
                )
                return await Server.start("Lean", command, env.memory_mb, compiler.seconds)

        key = (program, compiler.cache_dir(env), header.text, frozenset(library))
        async with compiler.memory.borrow(key, env.memory_mb, start, sys.maxsize if keeps_warm else 1) as server:
            session = Session(server, module, compiler.seconds, is_ready=is_new)
            try:
                yield session
            finally:
                await session.finish()


async def _parsed[R: Message](shape: type[R], value: object) -> R:
    return await anyio.to_thread.run_sync(shape.model_validate, value)
