"""What one worker has in hand while it is at one goal."""

from dataclasses import dataclass, replace
from enum import StrEnum

from swarmd.core.workers import Work
from swarmd.goals.snapshot import Goal, Snapshot
from swarmd.lean.project import Project
from swarmd.proving.retry_policy import GoalState, state_fingerprint
from swarmd.store.leases import Lease


class GoalOutcome(StrEnum):
    PROVED = "proved"
    SPLIT = "split"
    FAILED = "failed"
    SKIPPED = "skipped"
    POSTPONED = "postponed"  # through no fault of the goal's


@dataclass(frozen=True)
class HeldGoal:
    """A goal whose lease this worker holds, on the commit at which it was chosen."""

    goal: Goal
    snapshot: Snapshot
    project: Project
    lease: Lease
    work: Work

    @property
    def id(self) -> str:
        return self.goal.id

    def stamped(self, state: GoalState) -> GoalState:
        """The state, marked to hold for as long as the files that have been consulted stay as they are."""
        inputs = tuple(sorted(self.project.consulted))
        return replace(state, inputs=inputs, fingerprint=state_fingerprint(self.snapshot, self.goal, inputs))
