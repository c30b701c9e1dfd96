"""Main and the open pull requests as one value, which every arm reads without a request of its own.

The two belong together. A pull request that has left the list must be on main already, or its goal would look free. So
the list is read first and main second, and both are put in place at once.
"""

import gc
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import anyio

from swarmd.errors import Outage
from swarmd.forge.protocol import Forge, Pull
from swarmd.git.mirror import Mirror
from swarmd.goals.snapshot import Snapshot
from swarmd.goals.source import SnapshotReader
from swarmd.runtime.logs import log


@dataclass(frozen=True)
class RepoState:
    snapshot: Snapshot = field(default_factory=Snapshot)  # with no commit until main has been fetched
    pulls: tuple[Pull, ...] = ()

    def pull(self, number: int | None) -> Pull | None:
        return next((pull for pull in self.pulls if pull.number == number), None)


class CommitOnly:
    """The `SnapshotReader` of a daemon that only maintains pull requests. It reads nothing on main."""

    async def update(self, old: Snapshot, commit: str) -> Snapshot:
        return Snapshot(commit)


class RepoView:
    def __init__(self, mirror: Mirror, forge: Forge, reader: SnapshotReader, on_change: Callable[[], None]) -> None:
        self.state = RepoState()
        self.fetch_error: Outage | None = None  # why the last poll failed, which leaves `state` out of date
        self._mirror = mirror
        self._forge = forge
        self._reader = reader
        self._on_change = on_change
        self._refreshing = anyio.Lock()  # held by whatever changes the list, so an older one never replaces a newer
        self._reading = anyio.Lock()  # held while a snapshot is made, which never waits for the network

    @property
    def snapshot(self) -> Snapshot:
        return self.state.snapshot

    @property
    def pulls(self) -> tuple[Pull, ...]:
        return self.state.pulls

    @property
    def default_branch(self) -> str:
        return self._mirror.branch

    async def refresh(self) -> RepoState:
        """Reads both afresh. A failure changes nothing, since to the arms no list would mean no pull request."""
        async with self._refreshing:
            pulls = tuple(await self._forge.open_pulls())
            await self._mirror.fetch()
            return await self._catch_up(pulls)

    async def fetch_main(self) -> Snapshot:
        await self._mirror.fetch()
        return (await self.current()).snapshot

    async def current(self) -> RepoState:
        """The state with main as last fetched or pushed. It asks nothing of the origin."""
        return await self._catch_up(None)

    async def note_opened(self, pull: Pull) -> None:
        async with self._refreshing:
            self.state = replace(self.state, pulls=(*self._without(pull), pull))

    async def note_closed(self, pull: Pull) -> None:
        async with self._refreshing:
            self.state = replace(self.state, pulls=self._without(pull))

    def note_poll(self, error: Outage | None) -> None:
        """Records how the latest poll ended."""
        if error is not self.fetch_error:
            self.fetch_error = error
            self._on_change()

    def _without(self, pull: Pull) -> tuple[Pull, ...]:
        return tuple(other for other in self.pulls if other.number != pull.number)

    async def _catch_up(self, pulls: tuple[Pull, ...] | None) -> RepoState:
        """Brings the snapshot up to the mirror, and puts it in place together with a new list, if there is one."""
        async with self._reading:
            snapshot = await self._next_snapshot(self.snapshot, self._mirror.main_tip)
            old = self.state
            self.state = RepoState(snapshot, old.pulls if pulls is None else pulls)
        if pulls is not None and (snapshot is not old.snapshot or pulls != old.pulls):
            self._on_change()
        return self.state

    async def _next_snapshot(self, old: Snapshot, commit: str) -> Snapshot:
        if commit == old.commit:
            return old
        new = await self._reader.update(old, commit)
        if not old.commit:
            gc.freeze()  # or each full collection would walk every record, and hold the loop up
        for path, cause in new.invalid.items():
            if old.invalid.get(path) != cause:
                log.warning("record.invalid", message=f"Set aside {path}: {cause}.", path=path)
        return new
