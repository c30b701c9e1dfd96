"""The statements that main holds: for refusing repeats, and for finding lemmas that may help a goal."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

import anyio
from cachetools import LRUCache

from swarmd import pool
from swarmd.arms.lemmas import LemmaFinder
from swarmd.errors import WorkError
from swarmd.git.swarm import SwarmReader
from swarmd.lean.project import Project, Statement
from swarmd.pool import selection
from swarmd.pool.marks import Marks, Register, Taken
from swarmd.pool.records import Goal, Status
from swarmd.pool.shortlist import most_alike, symbols
from swarmd.pool.snapshot import Snapshot
from swarmd.providers.base import Lemma
from swarmd.runtime.digest import key_of
from swarmd.runtime.saved import Saved
from swarmd.runtime.text import MAX_SOURCE, decode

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
        self._likenesses: LRUCache[str, str] = LRUCache(20_000)  # by environment and source
        self._lemmas = LemmaFinder(reader)

    def save(self) -> None:
        self._marks.saved.save(self._marks.known)
        self._symbols.saved.save(self._symbols.known)

    async def taken(self, snapshot: Snapshot) -> Taken:
        async with self._registering:
            marks = await self._marks.of(snapshot, snapshot.goals.values())
            self._register = await anyio.to_thread.run_sync(self._register.following, marks)
            return Taken(snapshot, self._register)

    async def twins(self, project: Project, taken: Taken, goal: Statement, marks: Marks) -> list[str]:
        """The goals, on main or on their way there, that Lean finds to have this one's statement."""
        snapshot = taken.snapshot
        sources = {id: taken.joining_sources[id] for id in taken.joining.lookalikes(marks)}
        for goal_id in await anyio.to_thread.run_sync(taken.on_main.lookalikes, marks):
            if goal_id in snapshot.goals:  # the register may have moved on to a later main
                sources[goal_id] = await self.reader.text(snapshot, snapshot.goals[goal_id].lean)
        self._likenesses[key_of(project.env.key, goal.source)] = goal.theorem.likeness
        return [
            id for id, source in sources.items() if await self._likeness(project, id, source) == goal.theorem.likeness
        ]

    async def _likeness(self, project: Project, goal_id: str, source: str) -> str:
        """Empty for a goal that Lean cannot read, which is then like no other."""
        key = key_of(project.env.key, source)
        if (likeness := self._likenesses.get(key)) is None:
            try:
                likeness = (await project.read_goal(goal_id, source, watch=False)).theorem.likeness
            except WorkError:
                likeness = ""
            self._likenesses[key] = likeness
        return likeness

    async def lemmas(
        self, project: Project, statement: Statement, goal: Goal | None = None, most: int = RELATED
    ) -> list[Lemma]:
        """The goal's proved dependencies and sub-goals, then the most similar, as far as they import together."""
        needed = selection.helpers(project.snapshot, goal) if goal else []
        similar = await self._similar(project.snapshot, statement.source, most, closely=bool(goal))
        return await self._lemmas.importable(project, statement, needed, similar)

    async def _similar(self, snapshot: Snapshot, source: str, most: int, closely: bool) -> list[str]:
        proved = (goal for goal in snapshot.goals.values() if goal.status is Status.PROVED)
        return await anyio.to_thread.run_sync(
            most_alike, source, await self._symbols.of(snapshot, proved), most, RELATED_SHARE if closely else 0
        )
