"""Reads the swarm's state out of the mirror, at a cost that follows what changed."""

import contextlib
import gc
import os
import re
from collections.abc import Iterable, Mapping

import anyio

from swarmd import pool
from swarmd.errors import WorkError
from swarmd.git.mirror import CLAIMS, QUEUE, Mirror
from swarmd.pool import records
from swarmd.pool.records import MAX_RECORD, Claim
from swarmd.pool.snapshot import Snapshot, is_record
from swarmd.runtime.logs import log
from swarmd.runtime.saved import Saved
from swarmd.runtime.text import MAX_SOURCE, decode


class SwarmReader:
    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self.saved_in = mirror.path / "swarmd"  # what is worked out from the mirror goes with it
        self._saved = Saved[Snapshot](self.saved_in / "snapshot", pool)
        self.snapshot = Snapshot()
        self._claims: dict[str, Claim] = {}
        self._claims_tip: str | None = None
        self._updating = anyio.Lock()

    async def fetch(self) -> Snapshot:
        await self.mirror.fetch()
        return await self.current()

    async def current(self) -> Snapshot:
        """Main as last fetched or pushed."""
        async with self._updating:
            old, tip = self.snapshot, self.mirror.refs.get(self.mirror.main, "")
            if tip == old.commit:
                return old
            self.snapshot = await self._advanced(old if old.commit else await self._saved.load() or old, tip)
            if not old.commit:
                gc.freeze()  # or each full collection would walk every record, and hold the loop up
            for path, cause in self.snapshot.invalid.items():
                if old.invalid.get(path) != cause:
                    log.warning("record.invalid", message=f"Set aside {path}: {cause}.", path=path)
            return self.snapshot

    async def _advanced(self, old: Snapshot, tip: str) -> Snapshot:
        if old.commit == tip:
            return old
        # A rebuilt mirror has lost the commits that a force-push left behind.
        if old.commit and await self.mirror.read(f"{old.commit}:", limit=1 << 30) is None:
            old = Snapshot()
        changed = await self.mirror.changes(old.commit, tip, ":!proof-runs")
        wanted = {path: blob for path, blob in changed.items() if blob and is_record(path)}
        found = await self.mirror.read_many(list(wanted.values()), MAX_RECORD)
        contents = {path: data for path, data in zip(wanted, found, strict=True) if data is not None}
        self._saved.unsaved += len(changed)
        return await anyio.to_thread.run_sync(_derive, old, tip, changed, contents)

    async def aclose(self) -> None:
        gc.unfreeze()
        await self.mirror.close()
        if self.snapshot.commit:
            self._saved.save(self.snapshot)

    async def text(self, snapshot: Snapshot, path: str) -> str:
        return decode((await self.files(snapshot, [path]))[path], path)

    async def files(self, snapshot: Snapshot, paths: Iterable[str]) -> dict[str, bytes]:
        paths = list(paths)
        names = [snapshot.blobs.get(path, f"{snapshot.commit}:{path}") for path in paths]
        files = {}
        for path, data in zip(paths, await self.mirror.read_many(names, MAX_SOURCE), strict=True):
            if not isinstance(data, bytes):
                raise WorkError(f"{path}: {data or 'there is no such file on main'}")
            files[path] = data
        return files

    async def claims(self) -> Mapping[str, Claim]:
        """By path. A claim that cannot be read binds nobody."""
        async with self._updating:
            tip = self.mirror.refs.get(CLAIMS)
            if tip != self._claims_tip:
                listed = await self._listing(f"{tip}:claims") if tip else {}
                claims = {}
                for name, data in zip(listed, await self.mirror.read_many(list(listed.values())), strict=True):
                    with contextlib.suppress(WorkError):
                        if isinstance(data, bytes):
                            claims[f"claims/{name}"] = records.parse_claim(data)
                self._claims, self._claims_tip = claims, tip
            return self._claims

    def queue(self) -> dict[str, str]:
        """Each queue branch's goal."""
        queued = (ref for ref in self.mirror.refs if ref.startswith(QUEUE))
        return {ref.removeprefix("refs/heads/"): ref.removeprefix(QUEUE).partition("/")[0] for ref in queued}

    async def lessons(self, snapshot: Snapshot, goal_id: str) -> list[str]:
        runs = await self._listing(f"{snapshot.commit}:proof-runs", f"{goal_id}.")
        found = await self.mirror.read_many(list(runs.values()), MAX_RECORD)
        return records.lessons([data for data in found if isinstance(data, bytes)])

    async def _listing(self, folder: str, prefix: str = "") -> dict[str, str]:
        """The records in one folder whose names start so, found in the tree's bytes without listing the rest."""
        tree = await self.mirror.read(folder, limit=1 << 30) or b""
        entry = rb"100644 (%s[\w.-]*\.aisp)\0(.{20})" % re.escape(prefix.encode())
        return {os.fsdecode(name): blob.hex() for name, blob in re.findall(entry, tree, re.DOTALL)}


class TipReader(SwarmReader):
    """For a repository that holds no goals: it follows the default branch and reads nothing on it."""

    async def current(self) -> Snapshot:
        self.snapshot = Snapshot(commit=self.mirror.refs.get(self.mirror.main, ""))
        return self.snapshot


def _derive(
    old: Snapshot, tip: str, changed: Mapping[str, str | None], contents: Mapping[str, bytes | WorkError]
) -> Snapshot:
    snapshot = old.updated(tip, changed, contents)
    _ = snapshot.counts, snapshot.open, snapshot.proofs, snapshot.reopenable  # computed here, off the loop
    return snapshot
