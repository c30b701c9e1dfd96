"""The statements that main holds: for refusing repeats, and for finding lemmas that may help a goal."""

import contextlib
import heapq
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import anyio

from swarmd.errors import WorkError
from swarmd.git.swarm import SwarmReader
from swarmd.lean.project import Project
from swarmd.pool import selection
from swarmd.pool.lean_text import MAX_SOURCE, Lemma, code_only, declarations, decode, open_theorem, proof_start
from swarmd.pool.records import Goal, Status
from swarmd.pool.snapshot import Snapshot
from swarmd.pool.statement import camel, likeness, statement_hash

T = TypeVar("T")

RELATED = 6
RELATED_SHARE = 0.5


@dataclass(frozen=True, slots=True)
class Marks:
    """What no two goals may share."""

    sha: str
    likeness: str
    name: str

    @classmethod
    def of(cls, source: str) -> "Marks":
        return cls(statement_hash(source), likeness(source), open_theorem(source).name)


class Taken:
    """The ids and statements in use. Each table names the goal that has the mark."""

    def __init__(self, snapshot: Snapshot, marks: Mapping[str, Marks]) -> None:
        self.snapshot = snapshot
        self.modules = {camel(id): id for id in snapshot.goals}
        self.hashes = {path.rpartition("/")[2].removesuffix(".aisp"): e.goal for path, e in snapshot.index.items()}
        self.likenesses: dict[str, str] = {}
        self.names: dict[str, str] = {}
        for goal_id, mark in marks.items():
            self.add(goal_id, mark)

    def add(self, goal_id: str, marks: Marks) -> None:
        self.modules[camel(goal_id)] = self.hashes[marks.sha] = self.likenesses[marks.likeness] = goal_id
        self.names[marks.name] = goal_id

    def check(self, goal_id: str, marks: Marks, repeats_are_fine: bool = False) -> None:
        other = self.modules.get(camel(goal_id))
        if other == goal_id or any(f"goals/{goal_id}.{end}" in self.snapshot.blobs for end in ("aisp", "lean")):
            raise WorkError(f"the id {goal_id} is taken")
        if other:
            raise WorkError(f"{goal_id} and {other} would have the same module")
        if not repeats_are_fine and (other := self.likenesses.get(marks.likeness)):
            raise WorkError(f"{goal_id} is a duplicate of {other}")
        if other := self.hashes.get(marks.sha):
            raise WorkError(f"{goal_id} and {other} have the same statement hash; rename the theorem")
        if self.snapshot.has_house_rules and (other := self.names.get(marks.name)):
            raise WorkError(f"{goal_id} and {other} both name their theorem {marks.name}")


class Catalogue:
    """Reads each goal file once, when it is first needed, and remembers it by blob."""

    def __init__(self, reader: SwarmReader) -> None:
        self.reader = reader
        self._marks: dict[str, Marks | None] = {}
        self._symbols: dict[str, tuple[str, ...] | None] = {}

    async def taken(self, snapshot: Snapshot) -> Taken:
        blobs = await self._learn(snapshot, snapshot.goals.values(), self._marks, Marks.of)
        return await anyio.to_thread.run_sync(
            lambda: Taken(snapshot, {id: marks for id, blob in blobs.items() if (marks := self._marks[blob])})
        )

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
        blobs = await self._learn(snapshot, proved, self._symbols, _symbols)

        def rank() -> list[str]:
            wanted, scored = set(_symbols(source)), []
            for goal_id, blob in blobs.items():
                symbols = self._symbols[blob] or ()
                shared = len(wanted.intersection(symbols))
                if (share := shared / (len(wanted) + len(symbols) - shared)) >= (RELATED_SHARE if closely else 0):
                    scored.append((-share, goal_id))
            return [goal_id for _, goal_id in heapq.nsmallest(most, scored)]

        return await anyio.to_thread.run_sync(rank)

    async def _learn(
        self, snapshot: Snapshot, goals: Iterable[Goal], known: dict[str, T | None], study: Callable[[str], T]
    ) -> dict[str, str]:
        """Gives each goal's blob, having entered the new ones in `known`."""

        def listed() -> tuple[dict[str, str], list[str]]:
            blobs = {goal.id: blob for goal in goals if (blob := snapshot.blobs.get(goal.lean))}
            return blobs, [blob for blob in blobs.values() if blob not in known]

        def enter(new: list[str], found: list[bytes | WorkError | None]) -> None:
            for blob, data in zip(new, found, strict=True):
                try:
                    known[blob] = study(decode(data, blob)) if isinstance(data, bytes) else None
                except WorkError:
                    known[blob] = None

        blobs, new = await anyio.to_thread.run_sync(listed)
        for start in range(0, len(new), 2000):
            batch = new[start : start + 2000]
            await anyio.to_thread.run_sync(enter, batch, await self.reader.mirror.read_many(batch, MAX_SOURCE))
        return blobs


def _symbols(source: str) -> tuple[str, ...]:
    """What a statement is about: its operators and constants, without its variables."""
    code = code_only(source)
    stated = code[max(code.rfind("theorem "), code.rfind("lemma "), 0) :].rpartition(":=")[0].split(maxsplit=2)
    return tuple(map(sys.intern, set(re.findall(r"\w{3,}|\d+|[^\w\s():,.]", stated[-1] if stated else "")) or {""}))


def _public_names(source: str) -> set[str]:
    kinds = ("def", "abbrev", "theorem", "lemma", "structure", "inductive", "class", "opaque")
    return {d.name for d in declarations(source) if d.keyword in kinds and not source.startswith("private", d.start)}
