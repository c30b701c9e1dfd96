"""How far a job has come. It is stored at each step, so that any host can take the next."""

from dataclasses import dataclass, field
from enum import StrEnum

from swarmd.jobs.commands import Command
from swarmd.jobs.gate import Repair
from swarmd.jobs.results import Action


class JobState(StrEnum):
    QUEUED = "queued"  # for a worker
    ACTING = "acting"  # its next step is code's alone
    WAITING = "waiting"  # for checks, a review or a person
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


LIVE = (JobState.QUEUED, JobState.ACTING, JobState.WAITING)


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


@dataclass(frozen=True)
class Progress:
    repair: Repair | None = None
    request: Command | None = None  # the one that this repair answers
    change: Patch | None = None
    marks: dict[int, str] = field(default_factory=dict)  # each candidate as the agent saw it
    actions: tuple[Action, ...] = ()  # not yet carried out
    log: tuple[str, ...] = ()
    waiting: tuple[str, float] = ("", 0)  # on which version of the pull request, and since when
    replaced: tuple[str, float] = ("", 0)  # the head that the last push replaced, and when
    unapproved: tuple[str, str] = ("", "")  # the state of the reviews when the forge last objected, and its objection
    refusals: int = 0  # of the merge
    replacement: bool = False  # a replacement pull request may have been opened
