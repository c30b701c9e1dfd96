"""Pushes a job's commit and opens its pull request. Each step looks first, so repeating it writes nothing twice."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from swarmd.errors import Outage
from swarmd.forge.protocol import Forge, Pull
from swarmd.git.mirror import Mirror
from swarmd.publish.door import Door, Guarded
from swarmd.store.leases import Lease

DENIED = re.compile(
    r"error: 403|denied to|permission denied for|refusing to allow|protected (branch|from)|not allowed|rule violations",
    re.IGNORECASE,
)


class Pushed(Enum):
    DONE = auto()
    LOST_RACE = auto()
    UNWRITABLE = auto()


def branch_for(cluster_id: str, commit: str) -> str:
    return f"swarmd/{cluster_id}/{commit[:10]}"


@dataclass(frozen=True)
class Pusher:
    door: Door
    forge: Forge
    lease: Lease

    async def update(self, pull: Pull, commit: str, expected: str) -> Pushed:
        """Moves a pull request's branch from exactly `expected`."""
        ref, why = f"refs/heads/{pull.head_ref}", f"repair #{pull.number}"
        if not (remote := self._remote(pull)):
            return Pushed.UNWRITABLE
        if (tip := await remote.remote_tip(ref)) != expected:
            return Pushed.DONE if tip == commit else Pushed.LOST_RACE
        try:
            target = f"{pull.head_repo}:{ref}"
            moved = await self.door.write("push", target, why, lambda: remote.push(ref, commit, expected), self.lease)
        except Outage as error:
            if DENIED.search(str(error)):
                return Pushed.UNWRITABLE
            raise
        return Pushed.LOST_RACE if moved is False else Pushed.DONE

    async def opened_from(self, branch: str) -> Pull | None:
        return next(iter(await self.forge.pulls_from(self.forge.repo, branch, self.door.mirror.branch)), None)

    async def open(self, branch: str, commit: str, title: str, body: str) -> Pull | None:
        """None on a dry run."""
        ref = f"refs/heads/{branch}"
        is_there = await self.door.mirror.remote_tip(ref) == commit
        if not (is_there or await self.door.push(ref, commit, None, title, self.lease)):
            raise Guarded(f"someone else has made the branch {branch}")
        return await self.door.create_pull(title, body, branch, self.lease)

    def _remote(self, pull: Pull) -> Mirror | None:
        """Where the branch lives, if a job may write there. It never may on the default branch."""
        mirror, settings, name = self.door.mirror, self.door.settings.forge, pull.head_repo.lower()
        assert settings
        if name == settings.repo.lower():
            return None if pull.head_ref == mirror.branch else mirror
        site, found, _ = mirror.url.lower().rpartition(settings.repo.lower())
        if not (name and pull.maintainer_can_modify and settings.may_write(name) and found):
            return None
        url = f"{mirror.url[: len(site)]}{pull.head_repo}.git"
        return Mirror(mirror.path, url, authorization=self.forge.git_authorization)
