"""The statements that main holds: for refusing repeats, and for finding lemmas that may help a goal."""

import contextlib
import re
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

import anyio

from swarmd import pool
from swarmd.errors import WorkError
from swarmd.git.swarm import SwarmReader
from swarmd.lean.project import Project
from swarmd.pool import selection
from swarmd.pool.lean_text import MAX_SOURCE, Lemma, declarations, decode, open_theorem, proof_start
from swarmd.pool.marks import Marks, Register, Taken, most_alike, symbols
from swarmd.pool.records import Goal, Status
from swarmd.pool.snapshot import Snapshot
from swarmd.runtime.saved import Saved

T = TypeVar("T")

RELATED = 6
RELATED_SHARE = 0.5


class Study(Generic[T]):
    """What a function makes of each goal file. A file is read once, when it is first needed, and known by its blob."""

    def __init__(self, reader: SwarmReader, study: Callable[[str], T], name: str) -> None:
        self.reader, self.study = reader, study
        self.known: dict[str, T | None] = {}
        self.saved = Saved[dict[str, T | None]](reader.saved_in / name, pool)
        self._learning = anyio.Lock()

    async def of(self, snapshot: Snapshot, goals: Iterable[Goal]) -> dict[str, T | None]:
        """By goal. None where its file is missing or unreadable."""

        def unknown() -> list[str]:
            blobs.update((goal.id, snapshot.blobs.get(goal.lean, "")) for goal in goals)
            return [blob for blob in blobs.values() if blob and blob not in self.known]

        def enter(batch: list[str], found: list[bytes | WorkError | None]) -> None:
            for blob, data in zip(batch, found, strict=True):
                try:
                    self.known[blob] = self.study(decode(data, blob)) if isinstance(data, bytes) else None
                except WorkError:
                    self.known[blob] = None

        blobs: dict[str, str] = {}
        async with self._learning:
            self.known = self.known or await self.saved.load() or {}
            new = await anyio.to_thread.run_sync(unknown)
            for batch in (new[start : start + 2000] for start in range(0, len(new), 2000)):
                await anyio.to_thread.run_sync(enter, batch, await self.reader.mirror.read_many(batch, MAX_SOURCE))
                self.saved.unsaved += len(batch)
        return await anyio.to_thread.run_sync(lambda: {id: self.known.get(blob) for id, blob in blobs.items()})


class Catalogue:
    def __init__(self, reader: SwarmReader) -> None:
        self.reader = reader
        self._marks, self._symbols = Study(reader, Marks.of, "marks"), Study(reader, symbols, "symbols")
        self._register = Register()
        self._registering = anyio.Lock()

    def save(self) -> None:
        self._marks.saved.save(self._marks.known)
        self._symbols.saved.save(self._symbols.known)

    async def taken(self, snapshot: Snapshot) -> Taken:
        async with self._registering:
            marks = await self._marks.of(snapshot, snapshot.goals.values())
            self._register = await anyio.to_thread.run_sync(self._register.following, marks)
            return Taken(snapshot, self._register)

    async def lemmas(self, project: Project, source: str, goal: Goal | None = None, most: int = RELATED) -> list[Lemma]:
        """The goal's proved dependencies and sub-goals, then the most similar, as far as they import together."""
        snapshot = project.snapshot
        wanted = selection.helpers(snapshot, goal) if goal else []
        names = _public_names(source)
        lemmas: list[Lemma] = []
        for goal_id in dict.fromkeys([*wanted, *await self._similar(snapshot, source, most, bool(goal))]):
            with contextlib.suppress(WorkError, KeyError):
                stated = await self.reader.text(snapshot, snapshot.goals[goal_id].lean)
                theorem = open_theorem(stated)
                module = await self._module_of(project, goal_id, theorem.name, search=goal_id in wanted)
                imports = await project.imports_of([f"import {module}"], watch=goal_id in wanted)
                offered = {lemma.module for lemma in lemmas}
                declared = {n for m, text in imports.sources.items() if m not in offered for n in _public_names(text)}
                if names.isdisjoint(declared) and not re.search(r"^namespace\b", stated, re.MULTILINE):
                    names |= declared
                    statement = stated[theorem.start : proof_start(stated, theorem)]
                    lemmas.append(Lemma(module, theorem.name, " ".join(statement.split())[:2000]))
        return lemmas

    async def _module_of(self, project: Project, goal_id: str, name: str, search: bool) -> str:
        layout, snapshot = project.layout, project.snapshot
        if layout.module_path(goal_id) in snapshot.blobs or not search:
            return layout.module(goal_id)
        folder = layout.module_path(goal_id).rpartition("/")[0]
        pattern = rf"^(theorem|lemma) {re.escape(name)}([^[:alnum:]_']|$)"
        found = await self.reader.mirror.attempt("grep", "-lE", pattern, f"{snapshot.commit}:{folder}")
        path = found.stdout.decode(errors="replace").partition("\n")[0].rpartition(":")[2]
        return f"{layout.prefix}.{path.removesuffix('.lean').replace('/', '.')}" if path else layout.module(goal_id)

    async def _similar(self, snapshot: Snapshot, source: str, most: int, closely: bool) -> list[str]:
        proved = (goal for goal in snapshot.goals.values() if goal.status is Status.PROVED)
        return await anyio.to_thread.run_sync(
            most_alike, source, await self._symbols.of(snapshot, proved), most, RELATED_SHARE if closely else 0
        )


def _public_names(source: str) -> set[str]:
    kinds = ("def", "abbrev", "theorem", "lemma", "structure", "inductive", "class", "opaque")
    return {d.name for d in declarations(source) if d.keyword in kinds and not source.startswith("private", d.start)}
