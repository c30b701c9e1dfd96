"""What swarmd needs from a forge. The writing half is in `writer`.

Every call raises `Outage` when the forge cannot be reached, is throttling or rejects the credential,
so an unanswered question never looks like an empty answer.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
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
    SKIPPED = "skipped"  # it neither holds a merge up nor speaks for one
    INCONCLUSIVE = "inconclusive"  # it was cancelled, could not start or only warns, so no edit would mend it


@dataclass(frozen=True)
class Check:
    name: str
    state: CheckState
    summary: str = ""
    id: int | None = None  # of its job, on GitHub Actions
    url: str = ""  # of its page; Gitea Actions gives only the path
    run: int | None = None  # the workflow run that it belongs to, where the forge can run that again
    attempt: int = 1  # of that run
    workflow: str = ""  # that run's name

    @property
    def has_gone_wrong(self) -> bool:
        return self.state in (CheckState.FAILED, CheckState.INCONCLUSIVE)

    def while_its_run_goes_on(self) -> Check:
        """A job that has not passed counts as pending until then, since nothing can be done about it before."""
        return replace(self, state=CheckState.PENDING) if self.has_gone_wrong else self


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


class Readiness(Enum):
    """What the forge says of its own rules for merging a pull request. An administrator could merge against them."""

    UNKNOWN = auto()  # it has not worked that out yet, or was not asked
    READY = auto()
    BEHIND = auto()  # the branch must be brought up to date first
    BLOCKED = auto()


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
    readiness: Readiness = Readiness.UNKNOWN
    # The last push to any branch of `head_repo`, if the forge tells. A change to it is no news about this pull request.
    head_repo_pushed_at: float | None = field(default=None, compare=False)
    maintainer_can_modify: bool = False
    auto_merge: bool = False
    node_id: str = ""
    requested_reviewers: frozenset[str] = frozenset()  # users and teams
    is_pull: bool = True


class CommentPlace(StrEnum):
    """Where a comment was written. Each place numbers its comments by itself."""

    CONVERSATION = "comment"
    REVIEW = "review"
    LINE = "line comment"


@dataclass(frozen=True)
class Comment:
    id: int
    item: int
    author: str
    body: str
    created_at: float
    updated_at: float
    place: CommentPlace = CommentPlace.CONVERSATION
    sha: str = ""  # the commit that its author was reviewing
    path: str = ""
    line: int | None = None  # None when it is about the whole file, or a line that is gone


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
    submitted_at: float

    def as_comment(self, item: int) -> Comment:
        at = self.submitted_at
        return Comment(self.id, item, self.author, self.body, at, at, CommentPlace.REVIEW, self.sha)


@dataclass(frozen=True)
class LineNote:
    """A comment to be written beside one line of a pull request's diff."""

    path: str
    line: int
    body: str


class ReviewDecision(StrEnum):
    SATISFIED = "satisfied"  # also when no approval is required
    APPROVAL_REQUIRED = "approval required"
    CHANGES_REQUESTED = "changes requested"


@dataclass(frozen=True)
class Standing:
    """How a pull request stands with its reviewers, and with the forge's own merge queue."""

    reviews: ReviewDecision
    needs_queue: bool = False
    is_in_queue: bool = False


class MergeMethod(StrEnum):
    """In the order in which swarmd prefers them."""

    SQUASH = "squash"
    MERGE = "merge"
    REBASE = "rebase"


@dataclass(frozen=True)
class BranchRules:
    """What the forge asks of changes to a branch, as far as it tells someone who is no administrator."""

    checks: frozenset[str] = frozenset()  # see `unreported`
    approvals: int = 0
    methods: frozenset[MergeMethod] = frozenset(MergeMethod)
    needs_up_to_date: bool = False  # where this is False, a pull request may yet turn out to be `BEHIND`
    needs_signatures: bool = False
    forbids_deletion: bool = False


@dataclass(frozen=True)
class CommitStatus:
    name: str
    state: CheckState
    description: str


@dataclass(frozen=True)
class Account:
    login: str
    name: str
    email: str  # the forge's no-reply address, for commits


@dataclass(frozen=True)
class RepoInfo:
    name: str  # owner/name
    can_push: bool
    methods: frozenset[MergeMethod] = frozenset(MergeMethod)


def preferred_method(repository: RepoInfo, rules: BranchRules) -> MergeMethod | None:
    return next((method for method in MergeMethod if method in repository.methods & rules.methods), None)


@dataclass(frozen=True)
class Quota:
    """What status shows of the forge's rate limits. Reading it costs no request."""

    requests: int = 0  # sent by this process
    remaining: int | None = None
    resets_at: float | None = None
    paused_until: float | None = None
    reason: str = ""
    slowdown: float = 1  # polls are so many times further apart, since the quota is running low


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
        """GitHub leaves `mergeable`, `readiness` and `maintainer_can_modify` out of lists; `pull` has them."""

    async def pull(self, number: int) -> Pull: ...

    async def pulls_from(self, head_repo: str, head_ref: str, base: str) -> list[Pull]:
        """Pull requests from that branch in any state, newest first."""

    async def is_auto_merge_armed(self, pull: Pull) -> bool:
        """Whether the forge would merge it by itself. On Gitea, `Pull.auto_merge` cannot tell."""

    async def was_pushed_after(self, pull: Pull, comment: Comment) -> bool:
        """Whether the head came later than that comment in the conversation. True where the forge cannot tell."""

    async def checks(self, sha: str) -> list[Check]:
        """The checks that count: the newest of each, and one for each workflow run that has none to show."""

    async def active_runs(self, workflow: str) -> int:
        """Queued and running CI runs of a workflow file; 0 where the repository has no such workflow."""

    async def branch_rules(self, branch: str) -> BranchRules: ...

    async def rules_for_new_branch(self, name: str) -> BranchRules:
        """The rules that a branch of this name would have."""

    async def check_log(self, check: Check) -> str | None:
        """The end of the check's log, or None where the forge has none."""

    async def item(self, number: int) -> Item: ...

    async def comments(self, number: int) -> list[Comment]:
        """An item's comments, oldest first."""

    async def comments_since(self, moment: float) -> list[Comment]:
        """Comments on any item that were written or edited at or after `moment`, oldest change first."""

    async def reviews(self, number: int) -> list[Review]:
        """Submitted reviews by anyone, oldest first."""

    async def line_comments(self, number: int) -> list[Comment]:
        """What reviewers wrote beside the diff."""

    async def standing(self, pull: Pull) -> Standing:
        """Only reviewers with the right to approve count, and the base's required approvals apply."""

    async def can_write(self, login: str) -> bool:
        """Whether the user really has write access to the repository."""
