"""An issue or pull request: as the forge shows it now, and as the daemon remembers it."""

from dataclasses import dataclass, replace
from enum import StrEnum

from swarmd.jobs.commands import Command
from swarmd.runtime.digest import digest

AUTOMERGE, AUTOFIX, HUMAN_REVIEW = OWN_LABELS = ("swarmd:automerge", "swarmd:autofix", "swarmd:human-review")
MANUAL_ONLY = "swarmd:manual-only"


@dataclass(frozen=True)
class Live:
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

    @property
    def version(self) -> str:
        """What a review is bound to. Comments and labels, the daemon's own among them, leave it as it is."""
        return digest(self.head, self.base, self.title, self.body)


class Verdict(StrEnum):
    PASS = "pass"
    NEEDS_CHANGES = "needs_changes"
    NEEDS_HUMAN = "needs_human"


@dataclass(frozen=True)
class Review:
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
class Record:
    """The authority on an item. Its comment and labels only show this."""

    loop: str = ""  # AUTOMERGE or AUTOFIX while it is opted in
    is_pull: bool = False  # False also where that is not known yet
    is_halted: bool = False
    is_opted_out: bool = False  # a person removed its label
    stopped_at: tuple[float, int] = (0, 0)  # the time and id of the latest `stop`
    opted_at: tuple[float, int] = (0, 0)  # and of the latest `autofix` or `automerge`
    vouched: str = ""  # the head that a maintainer opted in, or the daemon's repair of it
    request: Command | None = None  # a repair that was asked for and is not yet made
    repaired: tuple[str, ...] = ()  # the head under each repair since a maintainer last spoke
    review: Review | None = None
    proposed: Review | None = None  # not yet reconciled with the live item
    reply: str = ""  # to the latest command
    note: str = ""  # the latest news of its job
    is_shown: bool = False  # something that may comment has touched it
    label: str = ""
    is_labelled: bool = True  # the forge has been given `label`
    comment: int | None = None
    posted: str = ""  # the digest of that comment; empty while a write's outcome is unknown

    def labelled(self, label: str) -> "Record":
        return replace(self, label=label, is_labelled=False)

    def out_of_loop(self, *, halted: bool, may_label: bool = True) -> "Record":
        record = replace(self, loop="", request=None, is_halted=halted or self.is_halted)
        return record.labelled(HUMAN_REVIEW if record.is_halted else "") if may_label else record
