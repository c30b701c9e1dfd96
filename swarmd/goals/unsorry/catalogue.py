"""The statements that main holds: for refusing repeats, and for finding lemmas that may help a goal."""

from collections.abc import Callable, Iterable

import anyio
from cachetools import LRUCache

from swarmd import goals
from swarmd.errors import WorkError
from swarmd.git.mirror import Mirror
from swarmd.goals.snapshot import Goal, Snapshot, Status
from swarmd.goals.unsorry.duplicates import DuplicateIndex, GoalFingerprint, Taken
from swarmd.goals.unsorry.lemmas import LemmaFinder
from swarmd.goals.unsorry.paths import has_house_rules
from swarmd.goals.unsorry.reader import derived_from
from swarmd.goals.unsorry.shortlist import most_alike, symbols
from swarmd.lean.project import Lemma, Project, Statement
from swarmd.runtime.digest import key_of
from swarmd.runtime.saved import Saved
from swarmd.runtime.text import MAX_SOURCE, decode

RELATED = 6
RELATED_SHARE = 0.5


class FileIndex[T]:
    """What a function makes of each goal file. A file is read once, when it is first needed, and known by its blob."""

    def __init__(self, mirror: Mirror, work_out: Callable[[str], T], name: str) -> None:
        self.mirror, self._work_out = mirror, work_out
        self.known: dict[str, T | None] = {}
        self.saved = Saved[dict[str, T | None]](derived_from(mirror) / name, goals)
        self._learning = anyio.Lock()

    async def of(self, snapshot: Snapshot, wanted: Iterable[Goal]) -> dict[str, T | None]:
        """The result for each of these goals, by id. It is None where its file is missing or unreadable."""

        def unknown() -> list[str]:
            blobs.update((goal.id, snapshot.blobs.get(goal.lean, "")) for goal in wanted)
            return [blob for blob in blobs.values() if blob and blob not in self.known]

        def enter(batch: list[str], found: list[bytes | WorkError | None]) -> None:
            for blob, data in zip(batch, found, strict=True):
                try:
                    self.known[blob] = self._work_out(decode(data, blob)) if isinstance(data, bytes) else None
                except WorkError:
                    self.known[blob] = None

        blobs: dict[str, str] = {}
        async with self._learning:
            self.known = self.known or await self.saved.load() or {}
            new = await anyio.to_thread.run_sync(unknown)
            for batch in (new[start : start + 2000] for start in range(0, len(new), 2000)):
                await anyio.to_thread.run_sync(enter, batch, await self.mirror.read_many(batch, MAX_SOURCE))
                self.saved.unsaved += len(batch)
        return await anyio.to_thread.run_sync(lambda: {id: self.known.get(blob) for id, blob in blobs.items()})


class Catalogue:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._fingerprints, self._symbols = (
            FileIndex(mirror, GoalFingerprint.of, "fingerprints"),
            FileIndex(mirror, symbols, "symbols"),
        )
        self._duplicates = DuplicateIndex()
        self._indexing = anyio.Lock()
        self._likenesses: LRUCache[str, str] = LRUCache(20_000)  # by environment and source
        self._lemmas = LemmaFinder(mirror)

    async def save(self) -> None:
        await self._fingerprints.saved.save(self._fingerprints.known)
        await self._symbols.saved.save(self._symbols.known)

    async def taken(self, snapshot: Snapshot) -> Taken:
        """The ids, names and statements that main has."""
        async with self._indexing:
            fingerprints = await self._fingerprints.of(snapshot, snapshot.goals.values())
            self._duplicates = await anyio.to_thread.run_sync(self._duplicates.following, fingerprints)
            hashes = await anyio.to_thread.run_sync(_indexed_hashes, snapshot) if has_house_rules(snapshot) else {}
            return Taken(snapshot, self._duplicates, hashes)

    async def twins(self, project: Project, taken: Taken, goal: Statement, fingerprint: GoalFingerprint) -> list[str]:
        """The goals, on main or on their way there, that Lean finds to have this one's statement."""
        snapshot = taken.snapshot
        sources = {id: taken.joining_sources[id] for id in taken.joining.lookalikes(fingerprint)}
        for goal_id in await anyio.to_thread.run_sync(taken.on_main.lookalikes, fingerprint):
            if goal_id in snapshot.goals:  # the index may have moved on to a later main
                sources[goal_id] = await self._mirror.read_text(snapshot, snapshot.goals[goal_id].lean)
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
        self, project: Project, snapshot: Snapshot, statement: Statement, goal: Goal | None = None, most: int = RELATED
    ) -> list[Lemma]:
        """The goal's proved dependencies and sub-goals, then the most similar, as far as they import together."""
        needed = snapshot.proved_helpers(goal) if goal else []
        similar = await self._similar(snapshot, statement.source, most, closely=bool(goal))
        return await self._lemmas.importable(project, snapshot, statement, needed, similar)

    async def _similar(self, snapshot: Snapshot, source: str, most: int, closely: bool) -> list[str]:
        proved = (goal for goal in snapshot.goals.values() if goal.status is Status.PROVED)
        return await anyio.to_thread.run_sync(
            most_alike, source, await self._symbols.of(snapshot, proved), most, RELATED_SHARE if closely else 0
        )


def _indexed_hashes(snapshot: Snapshot) -> dict[str, str]:
    return {path.rpartition("/")[2].removesuffix(".aisp"): goal_id for path, goal_id in snapshot.index.items()}
