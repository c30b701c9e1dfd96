"""Other agents' queue branches, for which any dispatcher may open the pull request."""

import contextlib
import re
from collections.abc import Container
from dataclasses import dataclass, field

from swarmd.arms.parts import Parts
from swarmd.errors import WorkError
from swarmd.pool import titles
from swarmd.publish.shepherd import QUOTA_LABEL, QUOTA_WAIT


@dataclass
class OthersQueue:
    parts: Parts
    _passed_over: dict[str, float] = field(default_factory=dict)  # until when

    def waiting(self, own: Container[str | None] = ()) -> list[str]:
        parts = self.parts
        if not parts.settings.dispatch.others or parts.settings.fork.upstream or parts.door.is_rehearsing:
            return []
        queue, in_flight = parts.reader.queue(), titles.goals_in_flight(parts.pulls)
        self._passed_over = {branch: until for branch, until in self._passed_over.items() if branch in queue}
        return [
            branch
            for branch, goal in queue.items()
            if branch not in own and parts.clock.now() >= self._passed_over.get(branch, 0)
            if goal not in in_flight and goal not in parts.reader.snapshot.proofs
        ]

    async def open(self, branch: str) -> bool:
        parts, mirror, now = self.parts, self.parts.reader.mirror, self.parts.clock.now()
        earlier = await parts.forge.pulls_from(parts.forge.repo, branch, mirror.branch)
        retries = [
            (pull.closed_at or now) + QUOTA_WAIT if QUOTA_LABEL in pull.labels else float("inf") for pull in earlier
        ]
        self._passed_over[branch] = max(retries, default=0)
        if now < self._passed_over[branch]:
            return False
        await parts.look_again()  # a sibling may have been opened or merged
        if branch not in self.waiting():
            return False
        self._passed_over[branch] = now + QUOTA_WAIT
        sha, goal = mirror.refs[f"refs/heads/{branch}"], parts.reader.queue()[branch]
        title = (await mirror.git("log", "-1", "--format=%s", sha)).decode(errors="replace").strip()
        if not ((found := titles.PROOF.match(title)) and found[1] == goal and await self._is_only_a_proof(sha)):
            return False
        with contextlib.suppress(WorkError):  # another dispatcher was quicker
            return bool(await parts.shepherd.open(branch, title, sha))
        return False

    async def _is_only_a_proof(self, sha: str) -> bool:
        reader, library = self.parts.reader, re.escape(self.parts.settings.lean.library)
        touched = await reader.mirror.attempt(
            "diff", "--name-only", "--no-renames", "-z", f"{reader.snapshot.commit}...{sha}"
        )
        paths = touched.stdout.decode(errors="replace").split("\0")[:-1]
        folders = re.compile(rf"(library|goals|proof-runs|targets/[^/]+/_verify/library|{library})/")
        return bool(paths) and all(map(folders.match, paths))
