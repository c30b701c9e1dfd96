"""How far a job has come. It is stored as JSON at each step, so a new field needs a default."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from swarmd.maintenance.commands import CommentCommand
from swarmd.maintenance.decisions import MergeTrial, Repair
from swarmd.maintenance.results import Action

LAG_SECONDS = 60  # a forge shows a push or a re-run, or works out a conflict, this much later at most


class Stage(StrEnum):
    EDIT = "edit"
    VALIDATE = "validate"
    READY = "ready"


@dataclass(frozen=True)
class Patch:
    """A commit in the making."""

    origin: str  # the commit that the forge has: a pull request's head, or the default branch
    base: str
    start: str  # what the agent is first given: `origin`, or that brought up to date
    parents: tuple[str, ...]
    commit: str
    stage: Stage = Stage.EDIT
    conflicts: tuple[str, ...] = ()
    pack: str = ""  # the objects that the forge lacks, in base64
    edits: int = 0
    feedback: str = ""
    title: str = ""
    summary: str = ""

    @classmethod
    def on(cls, start: str, *, origin: str, base: str, stage: Stage = Stage.EDIT) -> Patch:
        """A patch with no edits yet, which will be a commit on top of `start`."""
        return cls(origin, base, start, (start,), start, stage)


class Since(NamedTuple):
    what: str = ""
    at: float = 0


class CachedObjection(NamedTuple):
    reviews: str = ""  # a digest of the pull request's reviews when the forge objected
    objection: str = ""


class ExpectedChecks(NamedTuple):
    checks: tuple[str, ...] = ()  # they passed before an update
    head: str = ""  # the update
    since: float = 0


@dataclass(frozen=True)
class JobProgress:
    repair: Repair | None = None
    request: CommentCommand | None = None  # the one that this repair answers
    change: Patch | None = None
    marks: dict[int, str] = field(default_factory=dict)  # a digest of each item, as the agent saw it
    actions: tuple[Action, ...] = ()  # not yet carried out
    log: tuple[str, ...] = ()
    waiting: Since = Since()  # the version of the pull request that the job has been waiting on
    replaced: Since = Since()  # the head that the last push replaced
    unapproved: CachedObjection = CachedObjection()
    refusals: int = 0  # of the merge, of a kind that passes in a moment
    rejections: int = 0  # of any other kind
    updates: int = 0  # since its review
    replacement: bool = False  # a replacement pull request may have been opened
    reruns: dict[int, float] = field(default_factory=dict)  # when the forge was asked to run each workflow run again
    expected: ExpectedChecks = ExpectedChecks()
    unwritable: str = ""  # a head whose update was refused
    must_be_up_to_date: bool = False  # the forge has refused its merge for being behind
    needs_trial: bool = False
    trial: MergeTrial | None = None
    was_stacked: bool = False
    denials: int = 0  # in a row

    def logging(self, line: str) -> JobProgress:
        return replace(self, log=(*self.log, line))
