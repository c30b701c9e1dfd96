"""An issue or a pull request: as the forge shows it now, and as the daemon remembers it."""

from dataclasses import dataclass, replace
from enum import StrEnum

from swarmd.forge.protocol import Item, Pull
from swarmd.maintenance.commands import CommentCommand
from swarmd.merging.policy import HUMAN_REVIEW
from swarmd.runtime.digest import digest

AUTOMERGE = "swarmd:automerge"
AUTOFIX = "swarmd:autofix"
OWN_LABELS = (AUTOMERGE, AUTOFIX, HUMAN_REVIEW)


@dataclass(frozen=True)
class LiveItem:
    number: int
    title: str = ""
    body: str = ""
    author: str = ""
    open: bool = True
    locked: bool = False
    labels: frozenset[str] = frozenset()
    is_attended: bool = False  # it has an assignee, or a reviewer was asked for
    head: str = ""  # only a pull request has this and the rest
    base: str = ""
    draft: bool = False
    merged: bool = False
    behind: bool = False
    auto_merge: bool = False  # the forge's own

    @classmethod
    def of(cls, item: Item) -> LiveItem:
        live = cls(
            item.number, item.title, item.body, item.author, item.open, item.locked, item.labels, bool(item.assignees)
        )
        if not isinstance(item, Pull):
            return live
        return replace(
            live,
            is_attended=bool(item.assignees or item.requested_reviewers),
            head=item.head_sha,
            base=item.base,
            draft=item.draft,
            merged=item.merged,
            behind=item.behind,
            auto_merge=item.auto_merge,
        )

    @property
    def is_pull(self) -> bool:
        return bool(self.head)

    @property
    def version(self) -> str:
        """What a review is bound to. Comments and labels, the daemon's own among them, leave it as it is."""
        return digest(self.head, self.base, self.title, self.body)


class Verdict(StrEnum):
    PASS = "pass"
    NEEDS_CHANGES = "needs_changes"
    NEEDS_HUMAN = "needs_human"


@dataclass(frozen=True)
class ReviewResult:
    """An agent's review of one version of an item."""

    version: str
    head: str
    verdict: Verdict
    summary: str = ""
    findings: tuple[str, ...] = ()  # these block
    advice: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()  # the protected paths that the pull request changes
    validation: str | None = None  # how the validation commands failed; empty if they passed, None if not run
    instructions: str = ""  # the maintainer's, for when it has to be done again


@dataclass(frozen=True)
class ItemRecord:
    """The authority on an item, stored as JSON. The item's comment and labels only show this."""

    loop: str = ""  # AUTOMERGE or AUTOFIX while it is opted in to being reviewed and repaired until it passes
    is_pull: bool = False  # False also where that is not known yet
    is_halted: bool = False  # it waits for a maintainer
    is_opted_out: bool = False  # a person removed its label
    stopped_at: tuple[float, int] = (0, 0)  # the time and id of the latest `stop`
    opted_at: tuple[float, int] = (0, 0)  # and of the latest `autofix` or `automerge`
    vouched: str = ""  # the head that a maintainer opted in, or the daemon's repair of it
    request: CommentCommand | None = None  # a repair that was asked for and is not yet made
    repaired: tuple[str, ...] = ()  # the head under each repair since a maintainer last spoke
    review: ReviewResult | None = None
    proposed: ReviewResult | None = None  # a review that has yet to be compared with the live item
    reply: str = ""  # to the latest command
    note: str = ""  # the latest news of its job
    is_shown: bool = False  # something that may comment has touched it
    label: str = ""
    is_labelled: bool = True  # the forge has been given `label`
    comment: int | None = None
    posted: str = ""  # the digest of that comment; empty while a write's outcome is unknown

    def labelled(self, label: str) -> ItemRecord:
        return replace(self, label=label, is_labelled=False)

    def out_of_loop(self, *, halted: bool, may_label: bool = True) -> ItemRecord:
        record = replace(self, loop="", request=None, is_halted=halted or self.is_halted)
        if not may_label:
            return record
        return record.labelled(HUMAN_REVIEW if record.is_halted else "")
