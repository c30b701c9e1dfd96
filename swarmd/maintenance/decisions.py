"""What the policy knows about an opted-in pull request, and what it can decide."""

from dataclasses import dataclass

from swarmd.forge.protocol import Readiness, Standing
from swarmd.maintenance.item import ItemRecord, LiveItem, ReviewResult
from swarmd.maintenance.job import Job
from swarmd.merging.policy import Checks, Enqueue, Merge
from swarmd.runtime.blocked import Blocked


@dataclass(frozen=True)
class Base:
    """How the pull request stands against main, as fetched just now."""

    tip: str
    is_in_head: bool  # so its checks have tested what would land
    is_required_in_head: bool = False  # by the forge


@dataclass(frozen=True)
class MergeTrial:
    """A run of the validation commands on the merge of one head with one main."""

    head: str
    tip: str
    failure: str  # empty if they passed


@dataclass(frozen=True)
class LoopFacts:
    job: Job
    pull: LiveItem
    record: ItemRecord
    default_branch: str
    is_under_review: bool = False
    has_outside_pusher: bool = False  # its head is not the vouched one, and someone who cannot write may have pushed it
    was_stacked: bool = False
    place: int | None = None  # in the line to merge: how many are ahead of it
    spent_reruns: frozenset[int] = frozenset()  # workflow runs that the forge would not start again
    is_unwritable: bool = False  # an update of this head was refused
    trial: MergeTrial | None = None
    readiness: Readiness = Readiness.READY
    # These are None until they are needed.
    checks: Checks | None = None  # of the live head
    conflicts: bool | None = None  # as git says, since a forge's word on it lags
    is_armed: bool | None = None  # the forge's own auto-merge; Gitea takes a request of its own to tell
    standing: Standing | None = None
    parent: int | None = None  # the open pull request that it is stacked on; 0 for none
    base: Base | None = None

    @property
    def current_review(self) -> ReviewResult | None:
        review = self.record.review
        return review if review and review.covers(self.pull) else None


@dataclass(frozen=True)
class AskReview:
    reason: str


@dataclass(frozen=True)
class RerunJobs:
    reason: str
    runs: tuple[int, ...]


@dataclass(frozen=True)
class Repair:
    reason: str
    head: str
    rebases: bool
    edits: bool  # False: a clean rebase is enough
    is_for_checks_only: bool = False  # so it is needless once they pass


@dataclass(frozen=True)
class InLine:
    """Wait in the line to merge, and join it if need be."""

    reason: str


@dataclass(frozen=True)
class UpdateBranch:
    """Merge main into its branch, so that its checks test what will land."""

    reason: str


@dataclass(frozen=True)
class Validate:
    """Run the validation commands on its merge with main."""

    reason: str


@dataclass(frozen=True)
class InForgeQueue:
    reason: str = "it is in the forge's merge queue"


@dataclass(frozen=True)
class AskPerson:
    """Tell a person once, and wait. The job goes on by itself when they have acted."""

    reason: str
    remedy: str
    is_for_author: bool = False


@dataclass(frozen=True)
class Finish:
    reason: str
    opts_out: bool = False


@dataclass(frozen=True)
class Halt:
    """A maintainer must look, and ask again."""

    reason: str
    remedy: str = "Once that is dealt with"  # the command that goes on follows these words


Wait = Blocked | InLine | InForgeQueue | AskPerson
Decision = Merge | Enqueue | UpdateBranch | Validate | AskReview | RerunJobs | Repair | Wait | Finish | Halt
