"""What one commit of main says about the pool. A `GoalSource` makes each snapshot from the one before."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from swarmd.git.file_tree import FileTree
from swarmd.lean.lake import has_project

MAX_UPDATES = 64


class Status(StrEnum):
    OPEN = "open"
    BLOCKED = "blocked"
    PROVED = "proved"
    ARCHIVED = "archived"
    TRANSLATED = "translated"
    FLAGGED = "flagged"


# Tuples, which are the quickest to save and load in their tens of thousands.
class Goal(NamedTuple):
    id: str
    phase: str
    status: Status
    lean: str  # the path of the file that states it
    aff: int = 0  # its affinity: the higher, the sooner it is tried
    depth: int = 0  # how many splits lie above it
    deps: tuple[str, ...] = ()


class Split(NamedTuple):
    parent: str
    subs: tuple[str, ...]


class Suite(NamedTuple):
    """Goals that a Lake project of their own builds."""

    root: str
    members: frozenset[str]


class Update(NamedTuple):
    since: str  # the commit before it
    touched: frozenset[str]  # paths of files, and ids of goals whose record, proof or split has changed


@dataclass(frozen=True)
class Snapshot(FileTree):
    """`goals` is keyed by id. The other tables are keyed by the path of the file that says so."""

    goals: Mapping[str, Goal] = field(default_factory=dict)
    index: Mapping[str, str] = field(default_factory=dict)  # the id of a goal that is proved
    splits: Mapping[str, Split] = field(default_factory=dict)
    suites: Mapping[str, Suite] = field(default_factory=dict)
    invalid: Mapping[str, str] = field(default_factory=dict)  # why the file cannot be read
    updates: tuple[Update, ...] = field(default=(), compare=False)  # the latest that led here, oldest first

    def touched_since(self, commit: str) -> set[str] | None:
        """The paths and goal ids that may differ from an earlier snapshot's. None when that is too far back to say."""
        touched: set[str] = set()
        if commit == self.commit:
            return touched
        for update in reversed(self.updates):
            touched |= update.touched
            if update.since == commit:
                return touched
        return None

    @cached_property
    def counts(self) -> dict[str, int]:
        counted = Counter(goal.status for goal in self.goals.values())
        return {status.value: counted[status] for status in Status}

    @cached_property
    def open(self) -> list[Goal]:
        return [goal for goal in self.goals.values() if goal.status is Status.OPEN]

    @cached_property
    def proofs(self) -> dict[str, str]:
        """For each proved goal, the path of the file that says so."""
        return {goal_id: path for path, goal_id in self.index.items()}

    @cached_property
    def subs(self) -> dict[str, tuple[str, ...]]:
        """The sub-goals of each goal that has been split."""
        subs: dict[str, tuple[str, ...]] = {}
        for split in self.splits.values():
            subs[split.parent] = tuple(dict.fromkeys(subs.get(split.parent, ()) + split.subs))
        return subs

    @cached_property
    def parents(self) -> dict[str, str]:
        return {sub: parent for parent, subs in self.subs.items() for sub in subs}

    @cached_property
    def reopenable(self) -> list[str]:
        """The blocked goals whose sub-goals are all proved."""
        blocked = (id for id in self.subs if id in self.goals and self.goals[id].status is Status.BLOCKED)
        return sorted(id for id in blocked if self.subs_proved(id) and id not in self.proofs)

    def subs_proved(self, goal_id: str) -> bool:
        subs = self.subs.get(goal_id, ())
        return bool(subs) and all(sub in self.proofs for sub in subs)

    def proved_helpers(self, goal: Goal) -> list[str]:
        """The goal's proved dependencies and sub-goals."""
        return [id for id in (*goal.deps, *self.subs.get(goal.id, ())) if id in self.proofs]

    def lineage(self, goal_id: str) -> list[str]:
        """The goal, then its parent, and so on up."""
        line = [goal_id]
        while (parent := self.parents.get(line[-1])) and parent not in line:
            line.append(parent)
        return line

    def project_of(self, goal_id: str) -> str:
        """The folder of the Lake project that builds this goal, as a path prefix: empty for the root."""
        for suite in self.suites.values():
            if has_project(self.blobs, suite.root) and not suite.members.isdisjoint(self.lineage(goal_id)):
                return suite.root
        return ""

    def _version_of(self, path: str) -> str | bool:
        return self.blobs.get(path, path in self.index)
