"""The pull requests that jobs open. Each step looks first, so repeating it writes nothing twice."""

from dataclasses import dataclass

from swarmd.errors import Guarded
from swarmd.forge.protocol import Forge, Pull
from swarmd.gateway.writes import WriteGateway
from swarmd.git.mirror import Mirror
from swarmd.maintenance.job import Job
from swarmd.store.leases import Lease

BRANCH_PREFIX = "swarmd/"


def job_branch(job: Job, commit: str) -> str:
    return f"{BRANCH_PREFIX}{job.cluster_id}/{commit[:10]}"


@dataclass(frozen=True)
class JobPulls:
    mirror: Mirror
    forge: Forge
    gateway: WriteGateway

    async def opened_from(self, branch: str) -> Pull | None:
        """The newest pull request from this branch, in any state."""
        return next(iter(await self.forge.pulls_from(self.forge.repo, branch, self.mirror.branch)), None)

    async def open(self, branch: str, commit: str, title: str, body: str, lease: Lease) -> Pull:
        """Pushes the commit as a new branch, and opens its pull request."""
        ref = f"refs/heads/{branch}"
        is_there = await self.mirror.remote_tip(ref) == commit
        if not is_there and not await self.gateway.push(ref, commit, None, title, lease):
            raise Guarded(f"someone else has made the branch {branch}")
        return await self.gateway.create_pull(title, body, branch, lease)
