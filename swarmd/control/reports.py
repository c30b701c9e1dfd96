"""The shape of each command's answer. With `--json` these are printed as they are, so their keys are public."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from swarmd.goals.snapshot import Snapshot
from swarmd.maintenance.job_queue import JobRow
from swarmd.store.runs import RunRow


class BaseReport(TypedDict, total=False):
    exit: int  # the exit code, which is not printed; 0 where it is absent
    dry_run: list[str]  # each write and run that a dry run did not make


class MessageReport(BaseReport):
    message: str


class InitReport(MessageReport):
    config: str


class StoreMoveReport(MessageReport):
    rows: dict[str, int]  # by table


class VerifyReport(BaseReport):
    sound: bool
    reason: str


class DoctorCheck(TypedDict):
    name: str
    ok: bool
    detail: str
    fix: str


class DoctorReport(BaseReport):
    checks: list[DoctorCheck]


class UnreadableFile(TypedDict):
    path: str
    reason: str


class GoalsReport(BaseReport):
    commit: str
    counts: dict[str, int]  # by status
    invalid: list[UnreadableFile]


class GoalRemark(TypedDict):
    id: str
    reason: str


class NewGoalsReport(BaseReport):
    added: list[str]
    refused: list[GoalRemark]
    pulls: list[int]
    warnings: NotRequired[list[GoalRemark]]  # from `goals add`
    cycles: NotRequired[int]  # this and the next from `source`
    reason: NotRequired[str]


class ProveReport(BaseReport):
    proved: int
    split: int
    failed: int
    skipped: int
    reason: str


class RunSummary(BaseReport):
    seconds: float
    proved: int
    cycles: int
    sourced: int
    pool: dict[str, int]
    arms: dict[str, str]  # what each last said


class ExplainReport(BaseReport):
    subject: str
    state: str
    reason: str
    release: str
    next_try: float | None


class RunsReport(BaseReport):
    runs: list[RunRow]
    transcript: NotRequired[str | None]  # where one run was asked for


class JobCheckReport(BaseReport):
    intent: str
    lane: str


class JobAddReport(MessageReport):
    jobs: list[int]


class JobListReport(BaseReport):
    jobs: list[JobRow]


class ShownReview(TypedDict):
    version: str
    head: str
    verdict: str
    summary: str
    findings: Sequence[str]
    advice: Sequence[str]
    protected: Sequence[str]
    validation: str | None
    instructions: str


class JobShowReport(JobRow):
    mode: str
    may: list[str]
    candidates: Sequence[int]
    instructions: str
    log: Sequence[str]
    review: ShownReview | None


class Condition(TypedDict):
    """Of an arm or a provider."""

    state: str
    reason: str
    until: float | None


class RunningWork(TypedDict):
    lane: str
    subject: str
    stage: str
    seconds: int


class ForgeQuota(TypedDict):
    requests: int
    remaining: int | None
    resets_at: float | None
    paused_until: float | None
    reason: str


class Spend(TypedDict):
    used: float
    cap: float


class UnpublishedChange(TypedDict):
    kind: str
    subject: str
    pull: int | None
    reason: str


class Lane(TypedDict):
    cap: int
    running: int
    queued: int


class FleetHost(TypedDict):
    agent: str
    state: str
    doing: str
    silent_seconds: int


class StoredStatus(TypedDict, total=False):
    """The part of the status that the store has."""

    providers: dict[str, Condition]
    spend: dict[str, Spend]  # by unit: "usd", "tokens" and "runs"
    unpublished: list[UnpublishedChange]
    lanes: dict[str, Lane]  # this and the next while maintenance runs
    waiting: list[JobRow]
    hosts: list[FleetHost]  # with `--fleet`
    store_error: str  # in place of all these, while the store is away


class StatusReport(StoredStatus, BaseReport):
    healthy: bool
    agent: str
    now: float
    arms: dict[str, Condition]
    commit: str
    pool: dict[str, int]  # by status; empty while that is unknown
    invalid: list[UnreadableFile]
    workers: int
    running: list[RunningWork]
    forge: ForgeQuota | None


def unreadable_files(snapshot: Snapshot) -> list[UnreadableFile]:
    return [{"path": path, "reason": reason} for path, reason in sorted(snapshot.invalid.items())]
