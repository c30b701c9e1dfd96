"""The port between swarmd and a way of keeping goals in a repository.

Proving and landing know goals only through these protocols. A format says which goals main has, what counts as a proof
of one, which files a change writes, and how hosts keep out of each other's way.
"""

from collections.abc import Awaitable, Callable, Collection, Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from swarmd.forge.protocol import Pull
from swarmd.git.repository import Draft
from swarmd.goals.changes import Change, Proof, Provenance
from swarmd.goals.snapshot import Goal, Snapshot
from swarmd.lean.compiler import Compiled
from swarmd.lean.definitions import ImportedDefinition
from swarmd.lean.project import Lemma, Project, Statement
from swarmd.runtime.blocked import Blocked

NeededGoals = Callable[[], Awaitable[Container[str]]]  # says which goals' claims must stay


class Claim(NamedTuple):
    goal: str
    agent: str
    expires: float


@dataclass(frozen=True)
class Briefing:
    """What a provider is told about a goal, beyond its statement."""

    lemmas: Sequence[Lemma]
    definitions: Sequence[ImportedDefinition]
    files: Sequence[str]  # those of main that its workspace needs
    compiled: Sequence[Compiled]  # and what is compiled of them
    has_house_rules: bool


@dataclass(frozen=True)
class CheckedSplit:
    sub_goals: tuple[str, ...]  # their files
    recomposition: str  # the module that will prove the parent once they are proved


class Problem(Protocol):
    """One goal as Lean has read it at one commit. What judges an answer raises `WorkError` to refuse it."""

    @property
    def statement(self) -> Statement: ...

    @property
    def output(self) -> str:
        """The path in the repository at which a provider writes its answer."""

    @property
    def can_split(self) -> bool: ...

    async def lemmas(self) -> Sequence[Lemma]:
        """The proved results that a proof may use."""

    async def briefing(self) -> Briefing: ...

    async def lessons(self) -> list[str]:
        """Why earlier runs on this goal failed, newest first."""

    async def verify(self, answer: str) -> str:
        """Judges an answer, and returns the text to publish for it."""

    async def proof(self, verified: str, by: Provenance) -> Proof:
        """The change that publishes what `verify` has just returned."""

    async def check_split(self, answer: str, main: Snapshot) -> CheckedSplit:
        """Judges a proposed split, against the goals that `main` has."""


class SnapshotReader(Protocol):
    async def update(self, old: Snapshot, commit: str) -> Snapshot:
        """The snapshot of `commit`, at a cost that follows what has changed since `old`."""


class GoalSource(SnapshotReader, Protocol):
    async def load(self, goal: Goal, snapshot: Snapshot, project: Project) -> Problem:
        """Reads a goal. Raises `WorkError` for one that no proof could close, so that nothing is spent on it."""

    def why_missing(self, goal_id: str, snapshot: Snapshot) -> Blocked | None:
        """Why main has something of this goal, and yet the pool does not."""

    def in_flight(self, pulls: Sequence[Pull]) -> dict[str, str]:
        """Where someone's change to each goal is waiting, for the goals that have one."""

    def may_have_new_pull(self, goal_id: str) -> bool:
        """Whether the origin hints at a pull request for this goal, which the last list may lack."""

    async def draft(self, change: Change, snapshot: Snapshot, made_at: float) -> Draft:
        """The commit that makes this change on that main. Raises `Superseded`, or `WorkError` from a guard."""

    async def verify_again(self, proof: Proof, snapshot: Snapshot, project: Project) -> Proof:
        """Judges a stored proof on a newer main. Raises `WorkError` to refuse it."""

    async def has_landed(self, change: Change, snapshot: Snapshot) -> bool:
        """Whether main is known to have this very change, rather than a rival's."""

    def branch_for(self, change: Change, snapshot: Snapshot) -> str:
        """A new name for the branch that carries this change."""

    def announces_goal(self, branch: str) -> bool:
        """Whether other hosts keep off a goal just because the origin has this branch."""

    def rival_of(self, change: Change, pulls: Sequence[Pull]) -> int | None:
        """The number of an open pull request that does what this change would."""


class Claims(Protocol):
    """Tells hosts that share no store which goals this one is working on."""

    async def refresh_fleet(self) -> None:
        """Learns which hosts share this one's store. Among those the leases decide, and claims do not count."""

    async def of_others(self) -> dict[str, Claim]:
        """By goal, the claim that lasts longest."""

    async def take(self, goal_id: str, needed: NeededGoals) -> float | None:
        """Takes or renews a claim, and fetches main. Returns its expiry, or None when a rival has the goal."""

    async def needless(self, needed: NeededGoals) -> Collection[str]:
        """Names the claims that `release` would give up."""

    async def release(self, needed: NeededGoals) -> bool:
        """Gives up the claims that are not needed. Returns False where that must be tried again."""

    async def release_all(self) -> None:
        """Gives up every claim, as the daemon stops."""
