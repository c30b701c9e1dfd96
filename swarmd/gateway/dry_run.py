"""The gateway of a dry run. It applies the same guards, and then describes each write in place of making it.

Most writes are taken to have succeeded, so that the work goes on to show the next one. Work that cannot go on without
the real thing, which is a new main or a pull request, meets `DryRunStop`.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable

from swarmd.config import Settings
from swarmd.errors import DryRunStop
from swarmd.forge.writer import ForgeWriter
from swarmd.gateway.identity import Identity
from swarmd.gateway.writes import Write, WriteGateway
from swarmd.git.mirror import Mirror
from swarmd.runtime.clock import Clock
from swarmd.store.database import Store
from swarmd.store.leases import Lease


class DryRunGateway(WriteGateway):
    def __init__(
        self,
        settings: Settings,
        mirror: Mirror,
        forge: ForgeWriter,
        store: Store,
        identity: Identity,
        clock: Clock,
        skipped: list[str],
    ) -> None:
        """Each write is described at the end of `skipped`."""
        super().__init__(settings, mirror, forge, store, identity, clock)
        self._skipped = skipped
        self._labels: defaultdict[int, set[str]] = defaultdict(set)

    async def land(self, sha: str, expected: str, why: str, lease: Lease | None = None) -> bool:
        await super().land(sha, expected, why, lease)
        raise DryRunStop("nothing is published on a dry run")

    async def add_label(self, number: int, label: str, lease: Lease) -> None:
        await super().add_label(number, label, lease)
        self._labels[number].add(label)

    def unwritten_labels(self, number: int) -> frozenset[str]:
        return frozenset(self._labels[number])

    async def _perform[T](self, write: Write, act: Callable[[], Awaitable[T]]) -> None:
        self._skipped.append(f"{write.action} {write.target}: {write.detail}")
