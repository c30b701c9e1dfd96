"""Reads unsorry's records out of the mirror, at a cost that follows what has changed."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import anyio

from swarmd import goals
from swarmd.errors import WorkError
from swarmd.git.mirror import Mirror
from swarmd.goals.snapshot import MAX_UPDATES, Snapshot, Suite, Update
from swarmd.goals.unsorry import records
from swarmd.goals.unsorry.paths import CANDIDATES, PROTOCOL, QUEUE_BOARD
from swarmd.lean.lake import PINS
from swarmd.runtime.saved import Saved
from swarmd.runtime.tasks import off_loop_if_large

MAX_REMEMBERED = 2000  # paths of one update; after a larger one, it is as quick to look at everything

RECORD = re.compile(
    r"(?:(?P<goal>goals)"
    r"|(?P<index>(?:packages/[^/]+/|targets/[^/]+/_verify/)?library/index)"
    r"|(?P<split>decompositions)"
    r"|(?P<suite>targets/[^/]+(?=/skeleton\.aisp)))"
    r"/(?P<stem>[^/]+)\.aisp"
)


class RecordReader:
    """Between processes the last snapshot is kept beside the mirror, so that a start reads only what is new."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._saved = Saved[Snapshot](derived_from(mirror) / "snapshot", goals)
        self._latest = Snapshot()

    async def update(self, old: Snapshot, commit: str) -> Snapshot:
        start = old if old.commit else await self._saved.load() or old
        self._latest = await self._advanced(start, commit)
        return self._latest

    async def save(self) -> None:
        if self._latest.commit:
            await self._saved.save(self._latest)

    async def _advanced(self, old: Snapshot, commit: str) -> Snapshot:
        if old.commit == commit:
            return old
        # A rebuilt mirror has lost the commits that a force-push left behind.
        if old.commit and await self._mirror.read(f"{old.commit}:", limit=1 << 30) is None:
            old = Snapshot()
        changed = await self._mirror.changes(old.commit, commit, ":!proof-runs")
        wanted = {path: blob for path, blob in changed.items() if blob and _is_record(path)}
        found = await self._mirror.read_many(list(wanted.values()), records.MAX_RECORD)
        contents = {path: data for path, data in zip(wanted, found, strict=True) if data is not None}
        self._saved.unsaved += len(changed)
        return await anyio.to_thread.run_sync(updated, old, commit, changed, contents)


def derived_from(mirror: Mirror) -> Path:
    """The folder for what is worked out from the mirror, which must go when the mirror does."""
    return mirror.path / "swarmd"


def updated(
    old: Snapshot, commit: str, changed: Mapping[str, str | None], contents: Mapping[str, bytes | WorkError]
) -> Snapshot:
    """The next snapshot. `changed` has each path's new blob, or None where it is gone. `contents` has the records."""
    tables = _Tables(old)
    for path, blob in changed.items():
        tables.note_blob(path, blob)
        if place := RECORD.fullmatch(path):
            tables.forget_record(place)
            tables.read_record(place, contents.get(path))
    updates: tuple[Update, ...] = ()
    if old.commit and len(changed) <= MAX_REMEMBERED:
        updates = (*old.updates, Update(old.commit, frozenset({*changed, *tables.touched_goals})))[-MAX_UPDATES:]
    new = Snapshot(
        commit, tables.blobs, tables.goals, tables.index, tables.splits, tables.suites, tables.invalid, updates
    )
    _ = new.counts, new.open, new.proofs, new.reopenable  # worked out here, off the loop
    return new


class _Tables:
    """A snapshot's tables, while they are being changed."""

    def __init__(self, old: Snapshot) -> None:
        self.blobs = dict(old.blobs)
        self.goals = dict(old.goals)
        self.index = dict(old.index)
        self.splits = dict(old.splits)
        self.suites = dict(old.suites)
        self.invalid = dict(old.invalid)
        self.touched_goals: set[str] = set()

    def note_blob(self, path: str, blob: str | None) -> None:
        if blob is None:
            self.blobs.pop(path, None)
        elif _is_tracked(path):
            self.blobs[path] = blob

    def forget_record(self, place: re.Match[str]) -> None:
        path = place.string
        self.invalid.pop(path, None)
        self.suites.pop(path, None)
        if place["goal"]:
            self.goals.pop(place["stem"], None)
            self.touched_goals.add(place["stem"])
        elif path in self.index:
            self.touched_goals.add(self.index.pop(path))
        elif path in self.splits:
            self.touched_goals.add(self.splits.pop(path).parent)

    def read_record(self, place: re.Match[str], data: bytes | WorkError | None) -> None:
        try:
            if isinstance(data, WorkError):
                raise data
            if data is not None:
                self._enter(place, data)
        except WorkError as error:
            self.invalid[place.string] = str(error)

    def _enter(self, place: re.Match[str], data: bytes) -> None:
        path = place.string
        if place["goal"]:
            self.goals[place["stem"]] = records.parse_goal(data, place["stem"])
        elif place["index"]:
            self.index[path] = records.parse_index(data)
            self.touched_goals.add(self.index[path])
        elif place["split"]:
            self.splits[path] = records.parse_split(data)
            self.touched_goals.add(self.splits[path].parent)
        else:
            self.suites[path] = Suite(f"{place['suite']}/_verify/", records.parse_suite_members(data))


async def read_records(mirror: Mirror, folder: str, prefix: str = "") -> dict[str, bytes]:
    """By name, the records in the git tree `folder` whose names start so. The other names are never listed."""
    tree = await mirror.read(folder, limit=1 << 30) or b""
    entry = re.compile(rb"100644 (%s[\w.-]*\.aisp)\0(.{20})" % re.escape(prefix.encode()), re.DOTALL)
    blobs = {os.fsdecode(name): blob.hex() for name, blob in await off_loop_if_large(entry.findall, tree)}
    found = await mirror.read_many(list(blobs.values()), records.MAX_RECORD)
    return {name: data for name, data in zip(blobs, found, strict=True) if isinstance(data, bytes)}


def _is_record(path: str) -> bool:
    return path.endswith(".aisp") and RECORD.fullmatch(path) is not None


def _is_tracked(path: str) -> bool:
    """Whether a snapshot remembers this file's blob."""
    return path.endswith((".lean", *PINS)) or path.startswith(("goals/", CANDIDATES)) or path in (PROTOCOL, QUEUE_BOARD)
