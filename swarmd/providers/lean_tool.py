"""Lean's help for one run: `check`, `goals`, `try` and `search`.

The run's text is screened as an answer is, and then run in a fresh copy of a reader that has the imports loaded. So a
call is quick, and nothing that one run does can reach another.
"""

import contextlib
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

import anyio

from swarmd.errors import Outage, WorkError
from swarmd.lean.answers import runnable_module
from swarmd.lean.header import with_imports
from swarmd.lean.project import GoalFile, Project, Statement
from swarmd.lean.reading import Dissection, Hole
from swarmd.lean.text import SourceText
from swarmd.providers.base import ToolReply
from swarmd.runtime.text import decode
lazy from swarmd.tactics.holes import HoleProver, key_of_hole
lazy from swarmd.tactics.proof_text import indented
lazy from swarmd.tactics.trials import Budget, Trials

MAX_CALLS = 200
MAX_REPLY = 16_000
MAX_QUERY = 500
TRY_SECONDS = 40
MOVE_SECONDS = 4
SEARCH_SECONDS = 60
MAX_SEARCHED_MODULES = 8  # of the project's, beyond those that the goal imports
SCRATCH = GoalFile("", "Scratch")


@dataclass
class RunLeanTool:
    project: Project
    goal: Statement | None  # None while new goals are being proposed
    check: Callable[[str], Awaitable[object]] | None  # raises `WorkError` to refuse an answer
    sources: Mapping[str, bytes]  # of the project's own modules, by name
    _calls: int = 0
    _passed: list[str] = field(default_factory=list)
    _turn: anyio.Lock = field(default_factory=anyio.Lock)

    @property
    def commands(self) -> Sequence[str]:
        return [*(["check"] if self.check else []), "goals", "try", "search"]

    @property
    def passed(self) -> str | None:
        return self._passed[-1] if self._passed else None

    async def call(self, command: str, text: str) -> ToolReply:
        if command not in self.commands:
            return ToolReply(False, f"this task has only {', '.join(self.commands)}")
        self._calls += 1
        if self._calls > MAX_CALLS:
            return ToolReply(False, f"this run has had its {MAX_CALLS} calls; save your best answer and finish")
        actions = {"check": self._check, "goals": self._goals, "try": self._try, "search": self._search}
        try:
            async with self._turn:
                reply = await actions[command](decode(text.encode(), "the text"))
        except WorkError as error:
            reply = ToolReply(False, f"{'refused' if command == 'check' else 'error'}: {error}")
        except Outage as error:
            reply = ToolReply(False, f"Lean is unavailable, which says nothing of your text; try again: {error}")
        return ToolReply(
            reply.is_good, reply.text if len(reply.text) <= MAX_REPLY else f"{reply.text[:MAX_REPLY]}\n[cut]"
        )

    async def better_than(self, output: str) -> str | None:
        if not (self._passed and self.check) or output in self._passed:
            return None
        with contextlib.suppress(WorkError, Outage):
            await self.check(output)
            return None
        return self._passed[-1]

    async def _check(self, text: str) -> ToolReply:
        assert self.check
        await self.check(text)
        self._passed.append(text)
        return ToolReply(True, "accepted")

    async def _goals(self, text: str) -> ToolReply:
        module = await self._screened(text)
        async with self.project.session(self._file.module, module, watch=False) as session:
            found = await session.dissect(module)
        file = SourceText(module)
        said = [*_errors(file, found), *(f"{_place(file, hole)}\n{hole.described()}" for hole in found.holes)]
        return ToolReply(not found.faults, "\n\n".join(said) or "There is no error and no `sorry`.")

    async def _try(self, text: str) -> ToolReply:
        module = await self._screened(text)
        async with Trials.on(self.project, self._file.module, module, Budget(TRY_SECONDS)) as trials:
            found = await trials.dissect(module)
            prover = HoleProver(trials, MOVE_SECONDS)
            left = await prover.prove_each(module, found)
        file = SourceText(module)
        said = _errors(file, found)
        for hole in found.holes:
            proof = prover.proofs.get(key_of_hole(hole))
            result = f"is proved by\n{indented(proof)}" if proof else f"stays open:\n{hole.described()}"
            said.append(f"{_place(file, hole)} {result}")
        return ToolReply(not (left or found.faults), "\n\n".join(said) or "There is no `sorry`.")

    async def _search(self, query: str) -> ToolReply:
        query = " ".join(query.split())[:MAX_QUERY]
        plain = self.goal.source if self.goal else "import Mathlib" * self.project.env.provides("Mathlib")
        further = await anyio.to_thread.run_sync(self._modules_about, query)
        try:
            return await self._search_in(with_imports(plain, further), query)
        except WorkError:
            if not further:
                raise
        return await self._search_in(plain, query)  # those modules do not compile, or clash

    async def _search_in(self, source: str, query: str) -> ToolReply:
        async with self.project.session(self._file.module, source, watch=False) as session:
            await session.dissect(source)  # for the goal's `open`s
            found = await session.search(query, SEARCH_SECONDS)
        said = "\n".join(f"{each.type}\n  -- in {each.module}" for each in found)
        return ToolReply(bool(found), said or "Nothing was found.")

    def _modules_about(self, query: str) -> list[str]:
        """The project's modules that have every long word of the query, those with most of its signs first."""
        words = [word.encode() for word in re.findall(r"[^\W_]{3,}", query.lower())]
        signs = {sign.encode() for sign in query.split()}
        texts = ((module, text.lower()) for module, text in self.sources.items() if module != self._file.module)
        found = [
            (-sum(sign in text for sign in signs), module) for module, text in texts if all(w in text for w in words)
        ]
        return sorted(module for _, module in sorted(found)[:MAX_SEARCHED_MODULES])

    @property
    def _file(self) -> GoalFile:
        return self.goal or SCRATCH

    async def _screened(self, text: str) -> str:
        module = await runnable_module(self.project, self.goal, text) if self.goal else text
        await self.project.screen(self._file, module)
        return module


def _place(file: SourceText, hole: Hole) -> str:
    return f"The `sorry` on line {file.line_number(hole.span.start)}"


def _errors(file: SourceText, found: Dissection) -> list[str]:
    said = []
    for fault in found.faults:
        goal = f"\nIts goal was:\n{fault.goal}" if fault.goal and "⊢" not in fault.text else ""
        said.append(f"line {fault.line}: error: {fault.text}\n{file.quoted(fault.line)}{goal}")
    return said
