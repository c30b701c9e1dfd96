"""What swarmd needs from a forge. Only `publish` may use the writing half.

Every call raises `Outage` when the forge cannot be reached, is throttling or rejects the credential,
so an unanswered question never looks like an empty answer.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from swarmd.errors import Outage, WorkError


class Refused(WorkError):
    """The forge understood a write and declined it. Nothing changed."""


class HeadMoved(Refused):
    """A merge named a commit that is no longer the head."""


class UnknownOutcome(Outage):
    """A write may or may not have happened. Look before repeating it."""


class CheckState(StrEnum):
    PASSED = "passed"
    PENDING = "pending"
    FAILED = "failed"


@dataclass(frozen=True)
class Check:
    name: str
    state: CheckState
    summary: str = ""
    id: int | None = None  # set where the forge can re-run the check or give its log


@dataclass(frozen=True)
class Pull:
    number: int
    title: str
    body: str
    author: str
    url: str
    open: bool
    merged: bool
    draft: bool
    base: str
    head_ref: str
    head_sha: str
    head_repo: str  # owner/name; empty when the fork was deleted
    labels: frozenset[str]
    created_at: float
    updated_at: float
    closed_at: float | None = None
    mergeable: bool | None = None  # None: the forge has not said
    behind: bool = False  # the forge requires the branch to be brought up to date
    maintainer_can_modify: bool = False
    auto_merge: bool = False
    node_id: str = ""


@dataclass(frozen=True)
class Account:
    login: str
    name: str
    email: str  # the forge's no-reply address, for commits


@dataclass(frozen=True)
class Repository:
    name: str  # owner/name
    default_branch: str
    can_push: bool
    parent: str | None = None  # set on a fork


@dataclass(frozen=True)
class Quota:
    """What status shows of the forge's rate limits. Reading it costs no request."""

    requests: int = 0  # sent by this process
    remaining: int | None = None
    resets_at: float | None = None
    paused_until: float | None = None
    reason: str = ""


class Forge(Protocol):
    """The reading half."""

    @property
    def repo(self) -> str: ...

    @property
    def pins_auto_merge(self) -> bool:
        """Whether the forge's own auto-merge is safe to arm. If not, swarmd merges the head itself."""

    def quota(self) -> Quota: ...

    async def git_authorization(self) -> str | None:
        """The value of the Authorization header for git over HTTP."""

    async def account(self) -> Account: ...

    async def repository(self) -> Repository: ...

    async def open_pulls(self) -> list[Pull]: ...

    async def pull(self, number: int) -> Pull: ...

    async def pulls_from(self, head_repo: str, head_ref: str, base: str) -> list[Pull]:
        """Pull requests from that branch in any state, newest first."""

    async def checks(self, sha: str) -> list[Check]: ...

    async def active_runs(self, workflow: str) -> int:
        """Queued and running CI runs of a workflow file; 0 where the repository has no such workflow."""


class ForgeWriter(Forge, Protocol):
    """The writing half. No write is retried here."""

    async def create_pull(self, *, title: str, body: str, head_repo: str, head_ref: str, base: str) -> Pull: ...

    async def close_pull(self, number: int) -> None: ...

    async def merge(self, pull: Pull, sha: str) -> None:
        """Squash-merge exactly `sha`, or raise `HeadMoved` or `Refused`."""

    async def arm_auto_merge(self, pull: Pull, sha: str) -> None:
        """Raises `Refused` when it cannot be armed, as on a pull request that can already merge."""

    async def rerun(self, check: Check) -> None: ...
