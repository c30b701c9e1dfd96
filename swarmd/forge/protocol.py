"""What swarmd needs from a forge. The writing half is in `writer`.

Every call raises `Outage` when the forge cannot be reached, is throttling or rejects the credential,
so an unanswered question never looks like an empty answer.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Protocol

from swarmd.errors import Outage, WorkError


class Refused(WorkError):
    """The forge understood a write and declined it. Nothing changed."""


class HeadMoved(Refused):
    """A merge named a commit that is no longer the head."""


class NotYet(Refused):
    """The base has just moved, or the head has; ask again later. On Gitea it can also mean a conflict."""


class Behind(Refused):
    """The base forbids merging a branch that is not up to date. Gitea says so only when it refuses the merge."""


class Gone(Refused):
    """The repository is in sight, and the item or comment is not in it. Reads raise this too."""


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
    id: int | None = None  # set where the forge can re-run the check
    url: str = ""  # of its page; Gitea Actions gives only the path


def unreported(required: Iterable[str], checks: Iterable[Check]) -> list[str]:
    """The required checks that have not even started. Gitea names them by pattern."""
    names = {check.name for check in checks}
    return sorted(
        wanted for wanted in required if wanted not in names and not any(fnmatchcase(name, wanted) for name in names)
    )


@dataclass(frozen=True, kw_only=True)
class Item:
    """An issue, or what a pull request has in common with one."""

    number: int
    title: str
    body: str
    author: str
    open: bool
    labels: frozenset[str]
    updated_at: float
    closed_at: float | None = None
    locked: bool = False
    assignees: frozenset[str] = frozenset()
    is_pull: bool = False


@dataclass(frozen=True, kw_only=True)
class Pull(Item):
    merged: bool
    draft: bool
    base: str
    head_ref: str
    head_sha: str
    head_repo: str  # owner/name; empty when the fork was deleted
    # None: the forge has not said. Gitea also says False for a moment after the base has moved.
    mergeable: bool | None = None
    behind: bool = False  # the forge requires the branch to be brought up to date
    maintainer_can_modify: bool = False
    auto_merge: bool = False
    node_id: str = ""
    requested_reviewers: frozenset[str] = frozenset()  # users and teams
    is_pull: bool = True


@dataclass(frozen=True)
class Comment:
    id: int
    item: int
    author: str
    body: str
    created_at: float
    updated_at: float


class ReviewState(StrEnum):
    APPROVED = "approved"
    CHANGES_REQUESTED = "changes requested"
    COMMENTED = "commented"
    DISMISSED = "dismissed"


@dataclass(frozen=True)
class Review:
    id: int
    author: str
    state: ReviewState
    body: str
    sha: str  # the commit that was reviewed


@dataclass(frozen=True)
class LineComment:
    author: str
    path: str
    line: int | None  # None when it is about the whole file, or a line that is gone
    body: str


class ReviewDecision(StrEnum):
    SATISFIED = "satisfied"  # also when no approval is required
    APPROVAL_REQUIRED = "approval required"
    CHANGES_REQUESTED = "changes requested"


@dataclass(frozen=True)
class Account:
    login: str
    name: str
    email: str  # the forge's no-reply address, for commits


@dataclass(frozen=True)
class RepoInfo:
    name: str  # owner/name
    can_push: bool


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

    async def repository(self) -> RepoInfo: ...

    async def open_pulls(self) -> list[Pull]:
        """GitHub leaves `mergeable`, `behind` and `maintainer_can_modify` out of lists; `pull` has them."""

    async def pull(self, number: int) -> Pull: ...

    async def pulls_from(self, head_repo: str, head_ref: str, base: str) -> list[Pull]:
        """Pull requests from that branch in any state, newest first."""

    async def is_auto_merge_armed(self, pull: Pull) -> bool:
        """Whether the forge would merge it by itself. On Gitea, `Pull.auto_merge` cannot tell."""

    async def checks(self, sha: str) -> list[Check]: ...

    async def active_runs(self, workflow: str) -> int:
        """Queued and running CI runs of a workflow file; 0 where the repository has no such workflow."""

    async def required_checks(self, branch: str) -> frozenset[str]:
        """What must pass before a merge into `branch`; see `unreported`."""

    async def check_log(self, check: Check) -> str | None:
        """The end of the check's log, or None where the forge has none."""

    async def item(self, number: int) -> Item: ...

    async def comments(self, number: int) -> list[Comment]:
        """An item's comments, oldest first."""

    async def comments_since(self, moment: float) -> list[Comment]:
        """Comments on any item that were written or edited at or after `moment`, oldest change first."""

    async def reviews(self, number: int) -> list[Review]:
        """Submitted reviews by anyone, oldest first."""

    async def line_comments(self, number: int) -> list[LineComment]:
        """What reviewers wrote beside the diff."""

    async def review_decision(self, pull: Pull) -> ReviewDecision:
        """Only reviewers with the right to approve count, and the base's required approvals apply."""

    async def can_write(self, login: str) -> bool:
        """Whether the user really has write access to the repository."""
