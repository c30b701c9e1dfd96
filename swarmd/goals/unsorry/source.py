"""unsorry's format as a `GoalSource`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from swarmd.config import Settings
from swarmd.errors import WorkError
from swarmd.forge.protocol import Pull
from swarmd.git.mirror import GOAL_BRANCHES, QUEUE, Mirror
from swarmd.git.repository import Draft
from swarmd.goals.changes import Change, NewGoals, Proof
from swarmd.goals.snapshot import Goal, Snapshot
from swarmd.goals.unsorry import new_records, titles
from swarmd.goals.unsorry.catalogue import Catalogue
from swarmd.goals.unsorry.drafts import CommitDrafter
from swarmd.goals.unsorry.paths import has_house_rules, queue_branches, record_path, statement_path
from swarmd.goals.unsorry.problem import GoalFileProblem
from swarmd.goals.unsorry.reader import RecordReader
from swarmd.lean.project import Project
from swarmd.runtime.blocked import Blocked


@dataclass(kw_only=True)
class UnsorrySource:
    settings: Settings
    mirror: Mirror
    reader: RecordReader
    catalogue: Catalogue
    agent: str

    async def update(self, old: Snapshot, commit: str) -> Snapshot:
        return await self.reader.update(old, commit)

    async def load(self, goal: Goal, snapshot: Snapshot, project: Project) -> GoalFileProblem:
        problem = await self._read(goal, snapshot, project)
        await problem.require_publishable()
        return problem

    def why_missing(self, goal_id: str, snapshot: Snapshot) -> Blocked | None:
        record = record_path(goal_id)
        if cause := snapshot.invalid.get(record):
            return Blocked(f"its record is unreadable: {cause}", "a fix on main")
        if statement_path(goal_id) in snapshot.blobs:
            reason = f"main has its statement, but no record {record}"
            return Blocked(reason, "removing that file, and `swarmd goals add`")
        return None

    def in_flight(self, pulls: Sequence[Pull]) -> dict[str, str]:
        found = {}
        for branch, goal_id in queue_branches(self.mirror.refs).items():
            found[goal_id] = f"the queue branch {branch} has a proof"
        for goal_id, number in titles.goals_in_flight(pulls).items():
            found[goal_id] = f"pull request #{number} is open for it"
        return found

    def may_have_new_pull(self, goal_id: str) -> bool:
        return any(ref.startswith(f"{GOAL_BRANCHES}{goal_id}-") for ref in self.mirror.refs)

    async def draft(self, change: Change, snapshot: Snapshot, made_at: float) -> Draft:
        return await CommitDrafter(self.mirror, snapshot, self.agent, made_at).draft(change)

    async def verify_again(self, proof: Proof, snapshot: Snapshot, project: Project) -> Proof:
        problem = await self._read(snapshot.goals[proof.subject], snapshot, project)
        await project.verify(problem.statement, proof.source)
        return await problem.proof(proof.source, proof.by)

    async def has_landed(self, change: Change, snapshot: Snapshot) -> bool:
        if not isinstance(change, Proof):
            return False
        return bool(await self.mirror.existing(snapshot, {new_records.run_path(change.subject, change.by)}))

    def branch_for(self, change: Change, snapshot: Snapshot) -> str:
        ending = f"{self.agent}-{os.urandom(3).hex()}"
        if isinstance(change, Proof) and self._queues_proofs(snapshot):
            return f"queued/prove/{change.subject}/{ending}"
        if isinstance(change, NewGoals):
            return f"feature/sourcing-{ending}"
        return f"feature/goal-{change.subject}-{change.kind}-{ending}"

    def announces_goal(self, branch: str) -> bool:
        ref = f"refs/heads/{branch}"
        return ref.startswith(QUEUE) and ref in self.mirror.refs

    def rival_of(self, change: Change, pulls: Sequence[Pull]) -> int | None:
        if isinstance(change, NewGoals):
            return titles.sourcing_in_flight(pulls) if change.is_sourced else None
        return titles.goals_in_flight(pulls).get(change.subject)

    async def _read(self, goal: Goal, snapshot: Snapshot, project: Project) -> GoalFileProblem:
        if goal.lean not in snapshot.blobs:
            raise WorkError(f"its file {goal.lean} is missing")
        statement = await project.statement(goal.id, await self.mirror.read_text(snapshot, goal.lean), goal.lean)
        return GoalFileProblem(goal, statement, snapshot, project, self.mirror, self.catalogue)

    def _queues_proofs(self, snapshot: Snapshot) -> bool:
        if self.settings.repo.land == "auto":
            return has_house_rules(snapshot) and not self.settings.fork.upstream
        return self.settings.repo.land == "queue"
