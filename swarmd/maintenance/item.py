"""An issue or a pull request: as the forge shows it now, and as the daemon remembers it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import StrEnum

from swarmd.forge.protocol import CommentPlace, Item, LineNote, Pull
from swarmd.maintenance.commands import CommentCommand
from swarmd.merging.policy import HUMAN_REVIEW
from swarmd.runtime.digest import digest

AUTOMERGE = "swarmd:automerge"
AUTOFIX = "swarmd:autofix"
OWN_LABELS = (AUTOMERGE, AUTOFIX, HUMAN_REVIEW)
NOTING_SECONDS = 10  # Gitea takes a few to note a push in the timeline
UNKNOWN_HEAD = "an earlier head"  # is vouched for where the pull request was pushed to after the command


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
    notes: tuple[LineNote, ...] = ()  # the findings that are about a changed line
    at: float = 0
    updated_head: str = ""  # the latest head that only brings main into `head`
    answered_by: str = ""  # the maintainer who said to go on, after it had asked for one

    @property
    def heads(self) -> tuple[str, ...]:
        """The heads for which it holds, the latest last."""
        return (self.head, self.updated_head) if self.updated_head else (self.head,)

    def covers(self, item: LiveItem) -> bool:
        """Whether it is a review of the item as that is now."""
        return item.head in self.heads and replace(item, head=self.head).version == self.version


@dataclass(frozen=True)
class ItemRecord:
    """The authority on an item, stored as JSON. The item's comment and labels only show this."""

    loop: str = ""  # AUTOMERGE or AUTOFIX while it is opted in to being reviewed and repaired until it passes
    is_pull: bool = False  # False also where that is not known yet
    is_halted: bool = False  # it waits for a maintainer
    is_opted_out: bool = False  # a person removed its label
    stopped_at: tuple[float, int] = (0, 0)  # the time and id of the latest `stop`
    opted_at: tuple[float, int] = (0, 0)  # and of the latest `autofix` or `automerge`
    vouched: str = ""  # the head that a maintainer opted in, or a clean update or the daemon's repair of it
    halted_on: tuple[str, float] = ("", 0)  # the head on which its loop last stopped for a maintainer, and when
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
    shown_version: str = ""  # of the item, when that comment was last brought up to date
    posted_findings: str = ""  # digests of the last review on lines, and of the last commit status
    posted_status: str = ""
    last_repair: str = ""  # what it changed or concluded, as the comment says it
    asker: str = ""  # the login of the maintainer who last asked for work
    unanswered: tuple[tuple[CommentPlace, int], ...] = ()  # the commands that have yet to get a reaction
    call: str = ""  # a new comment for a person, which has yet to be written
    last_call: str = ""  # a digest of the latest, so that one wait calls once
    enqueued: str = ""  # the head that was handed to the forge's own merge queue
    must_dequeue: bool = False

    @property
    def known_heads(self) -> set[str]:
        """The heads whose review or opt-in a clean update would keep."""
        return {self.vouched, self.review.heads[-1] if self.review else ""} - {"", UNKNOWN_HEAD}

    def after_update(self, old_heads: Collection[str], new_head: str) -> ItemRecord:
        """The record once `new_head` is known to be a clean update of each of `old_heads`."""
        record = replace(self, vouched=new_head) if self.vouched in old_heads else self
        if self.review and self.review.heads[-1] in old_heads:
            return replace(record, review=replace(self.review, updated_head=new_head))
        return record

    def had_just_met(self, head: str, moment: float) -> bool:
        """Whether swarmd met this head just before `moment`, when the forge may not have noted its push yet."""
        met = [self.halted_on, *([(self.review.head, self.review.at)] if self.review else [])]
        return any(head == each and 0 <= moment - int(at) <= NOTING_SECONDS for each, at in met)

    def out_of_forge_queue(self) -> ItemRecord:
        return replace(self, enqueued="", must_dequeue=self.must_dequeue or bool(self.enqueued))

    def labelled(self, label: str) -> ItemRecord:
        return replace(self, label=label, is_labelled=False)

    def out_of_loop(self, *, halted: bool, may_label: bool = True) -> ItemRecord:
        record = replace(self.out_of_forge_queue(), loop="", request=None, is_halted=halted or self.is_halted)
        if not may_label:
            return record
        return record.labelled(HUMAN_REVIEW if record.is_halted else "")
