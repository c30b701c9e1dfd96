"""The changes that swarmd makes to main.

A change holds facts, not files. A `GoalSource` drafts the commit afresh from them on whatever main is by then, so a
change never conflicts and every step of publishing it can be repeated. The fields are stored as JSON, so a new one
needs a default.
"""

from dataclasses import dataclass
from typing import ClassVar

from swarmd.errors import Guarded
from swarmd.goals.snapshot import Goal, Snapshot
from swarmd.lean.layout import Layout
from swarmd.store.spool import Proposal

RULES = 2  # raise this when the verifier begins to refuse more, so that unpublished proofs are judged again
VIABLE = -5  # the lowest affinity at which a goal is not parked
DEMOTION = 10  # the affinity that a failed round costs


class Superseded(Exception):
    """Main already has this change, or no longer wants it."""


class Vanished(Superseded):
    """Its goal is no longer on main."""


class Occupied(Guarded):
    """Main has a file where the change would make one."""


@dataclass(frozen=True)
class Provenance:
    """Who ran what, to get a result."""

    run_id: str
    solver: str
    agent: str
    provider: str
    ended: float
    seconds: int = 0
    attempts: int = 1
    lessons: int = 0
    model: str | None = None
    effort: str | None = None


@dataclass(frozen=True)
class Proof:
    kind: ClassVar[str] = "prove"

    subject: str  # the goal's id, as in the next three
    source: str
    name: str
    sha: str
    layout: Layout
    by: Provenance
    inputs: tuple[str, ...]  # the files that its verdict rests on
    fingerprint: str
    rules: int = 1  # the version of the verifier's rules that it has passed

    def needs_verifying_on(self, snapshot: Snapshot) -> bool:
        return self.rules < RULES or snapshot.fingerprint(self.inputs) != self.fingerprint

    @property
    def proposal(self) -> Proposal:
        """The proof as an answer that is yet to be judged."""
        return Proposal(self.by.run_id, self.by.provider, self.source, self.by.seconds, self.by.model, self.by.effort)


@dataclass(frozen=True)
class Decomposition:
    """A goal is split, and blocked until its sub-goals are proved."""

    kind: ClassVar[str] = "decompose"

    subject: str
    subs: tuple[str, ...]  # their goal files
    by: Provenance
    error: str


@dataclass(frozen=True)
class Demotion:
    """A round has failed, so the goal goes further back in every host's line."""

    kind: ClassVar[str] = "demote"

    subject: str
    by: Provenance
    error: str


@dataclass(frozen=True)
class Reopening:
    """A blocked goal's sub-goals are proved, so it is open again."""

    kind: ClassVar[str] = "unblock"

    subject: str


@dataclass(frozen=True)
class NewGoal:
    id: str
    lean: str
    description: str
    difficulty: int
    notes: dict[str, str]


@dataclass(frozen=True)
class NewGoals:
    kind: ClassVar[str] = "source"

    subject: str  # a name for the batch
    goals: tuple[NewGoal, ...]
    is_sourced: bool  # else a maintainer added them
    theme: str = ""


Change = Proof | Decomposition | Demotion | Reopening | NewGoals


def demoted_affinity(snapshot: Snapshot, goal: Goal) -> int:
    """The affinity after a failure. A parent whose sub-goals are proved is never parked by it."""
    lowered = goal.aff - DEMOTION
    return max(lowered, VIABLE) if snapshot.subs_proved(goal.id) else lowered
