"""What must hold before any arm acts: no pause, a known main and, to spend, no drain and room on the disk."""

import shutil

from swarmd.config import LiveSettings, Settings
from swarmd.core.repo_view import RepoView
from swarmd.runtime.blocked import Blocked, Cause
from swarmd.runtime.clock import Clock
from swarmd.runtime.process import MB
from swarmd.store.database import Store
from swarmd.store.pauses import EVERYTHING, operator_pauses

DISK_RECHECK_SECONDS = 30


class Preconditions:
    def __init__(self, settings: LiveSettings, store: Store, view: RepoView, clock: Clock) -> None:
        self._settings = settings
        self._store = store
        self._view = view
        self._clock = clock
        self._is_draining = False

    def start_draining(self) -> None:
        self._is_draining = True

    @property
    def knows_main(self) -> bool:
        return bool(self._view.snapshot.commit) and self._view.fetch_error is None

    async def check(self, arm: str, spends: bool) -> Blocked | None:
        """Why that arm may not act now, if so. `spends` says that it would start new work."""
        pauses = await self._store.run(operator_pauses.keys)
        for name in (EVERYTHING, arm):
            if name in pauses:
                return Blocked(f"paused by the operator, until `swarmd resume {name}`", cause=Cause.PAUSE)
        if self._is_draining and spends:
            return Blocked("draining", cause=Cause.PAUSE)
        if self._view.fetch_error:
            return Blocked(str(self._view.fetch_error), cause=Cause.OUTAGE)
        if not self._view.snapshot.commit:
            return Blocked("main has not been fetched yet", cause=Cause.BRIEF)
        if spends and (reason := low_disk(self._settings.current)):
            return Blocked(reason, until=self._clock.now() + DISK_RECHECK_SECONDS, cause=Cause.OUTAGE)
        return None


def low_disk(settings: Settings) -> str | None:
    """Says which folder has too little room for new work, if one has."""
    least = settings.disk.min_free_mb
    for folder in (settings.state_dir, settings.cache):
        if folder.exists() and shutil.disk_usage(folder).free < least * MB:
            return f"less than {least} MB is free in {folder} (disk.min_free_mb)"
    return None
