"""Other agents' queue branches. Under unsorry's protocol, any host may open the pull request for one."""

import contextlib
import math
import re
from collections.abc import Container
from dataclasses import dataclass, field

from swarmd.config import LiveSettings
from swarmd.core.repo_view import RepoView
from swarmd.errors import WorkError
from swarmd.forge.protocol import Pull
from swarmd.git.mirror import Mirror
from swarmd.goals.unsorry import titles
from swarmd.goals.unsorry.paths import QUEUE_BOARD, queue_branches
from swarmd.landing.own_pulls import OwnPulls
from swarmd.landing.policy import QUOTA_LABEL, QUOTA_WAIT
from swarmd.runtime.clock import Clock

MAX_BOARD = 1 << 25


@dataclass(kw_only=True)
class OthersQueue:
    settings: LiveSettings
    clock: Clock
    view: RepoView
    mirror: Mirror
    pulls: OwnPulls
    _passed_over: dict[str, float] = field(default_factory=dict)  # by branch: until when

    def waiting(self, own: Container[str | None] = ()) -> list[str]:
        """The branches that want a pull request, less those in `own`."""
        settings = self.settings.current
        if not settings.dispatch.others or settings.fork.upstream:
            return []
        queue = queue_branches(self.mirror.refs)
        self._passed_over = {branch: until for branch, until in self._passed_over.items() if branch in queue}
        in_flight, now = titles.goals_in_flight(self.view.pulls), self.clock.now()
        return [
            branch
            for branch, goal in queue.items()
            if branch not in own and now >= self._passed_over.get(branch, 0)
            if goal not in in_flight and goal not in self.view.snapshot.proofs
        ]

    async def board(self) -> bytes:
        """The swarm's own list of who has queued what. It is only a hint, and empty where it cannot be read."""
        blob = self.view.snapshot.blobs.get(QUEUE_BOARD)
        with contextlib.suppress(WorkError):
            return (await self.mirror.read(blob, MAX_BOARD) if blob else None) or b""
        return b""

    async def open(self, branch: str) -> bool:
        """Opens the branch's pull request, if it should have one and holds only a proof. Returns whether it did."""
        now = self.clock.now()
        earlier = await self.pulls.ever_from(branch)
        self._passed_over[branch] = max((_may_follow_at(pull, now) for pull in earlier), default=0)
        if now < self._passed_over[branch]:
            return False
        await self.view.refresh()  # a sibling may have been opened or merged
        if branch not in self.waiting():
            return False
        self._passed_over[branch] = now + QUOTA_WAIT
        sha, goal = self.mirror.refs[f"refs/heads/{branch}"], queue_branches(self.mirror.refs)[branch]
        title = (await self.mirror.git("log", "-1", "--format=%s", sha)).decode(errors="replace").strip()
        named = titles.PROOF.match(title)
        if not (named and named[1] == goal and await self._is_only_a_proof(sha)):
            return False
        try:
            await self.pulls.arm(await self.pulls.open(branch, title), sha)
        except WorkError:  # another dispatcher was quicker
            return False
        return True

    async def _is_only_a_proof(self, sha: str) -> bool:
        compared = f"{self.view.snapshot.commit}...{sha}"
        touched = await self.mirror.attempt("diff", "--name-only", "--no-renames", "-z", compared)
        paths = touched.stdout.decode(errors="replace").split("\0")[:-1]
        library = re.escape(self.settings.current.lean.library)
        folders = re.compile(rf"(library|goals|proof-runs|targets/[^/]+/_verify/library|{library})/")
        return bool(paths) and all(map(folders.match, paths))


def _may_follow_at(earlier: Pull, now: float) -> float:
    """When another pull request may follow this one. Only one that the quota closed is ever followed."""
    return (earlier.closed_at or now) + QUOTA_WAIT if QUOTA_LABEL in earlier.labels else math.inf
