"""Works out which of a commit's check runs count.

GitHub keeps every check run that a commit ever had. And a workflow run has none at all while it is queued, while it
awaits approval, or after it has failed to start. So the workflow runs are read too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

from swarmd.forge import wire
from swarmd.forge.protocol import Check, CheckState

CONCLUSIONS = {
    "success": CheckState.PASSED,
    "failure": CheckState.FAILED,
    "timed_out": CheckState.FAILED,
    "skipped": CheckState.SKIPPED,
    "neutral": CheckState.SKIPPED,
    "action_required": CheckState.PENDING,
}


@dataclass(frozen=True)
class WorkflowRun:
    id: int
    suite: int | None
    series: tuple[str, str]  # its workflow and its event; a newer run in the same series takes its place
    check: Check  # the run as a whole


@dataclass(frozen=True)
class CheckRun:
    id: int
    suite: int | None
    app: str
    check: Check


def workflow_run(data: Any) -> WorkflowRun:
    name = data.get("name") or wire.workflow_file(data)
    summary = data["conclusion"] or data["status"] or ""
    check = Check(name, _state(data), summary, url=data["html_url"], run=data["id"], attempt=data.get("run_attempt", 1))
    return WorkflowRun(data["id"], data.get("check_suite_id"), (data["path"], data["event"]), check)


def check_run(data: Any) -> CheckRun:
    app = (data["app"] or {}).get("slug", "")
    job = data["id"] if app == "github-actions" else None  # the check run of an Actions job has the job's id
    summary = data["output"]["title"] or data["conclusion"] or ""
    check = Check(data["name"], _state(data), summary, job, data["html_url"] or "")
    return CheckRun(data["id"], (data["check_suite"] or {}).get("id"), app, check)


def current(runs: Sequence[WorkflowRun], jobs: Sequence[CheckRun]) -> list[Check]:
    """The newest check of each name, workflow and event, and a check for each run that says more than its jobs do."""
    by_suite = {run.suite: run for run in runs if run.suite}
    # A run that did nothing, as one for a new label often does, takes no other's place.
    newest_runs = {run.series: run for run in sorted(runs, key=attrgetter("id")) if not _is_skipped(run.check)}
    newest: dict[object, Check] = {}
    for job in sorted(jobs, key=lambda job: (not _is_skipped(job.check), job.id)):
        run = by_suite.get(job.suite) if job.suite else None
        if run is None:
            newest[job.check.name, job.app] = job.check
            continue
        latest = newest_runs.get(run.series, run)
        if run is latest or job.check.state is not CheckState.INCONCLUSIVE:  # a newer run cancels an older one's jobs
            newest[job.check.name, run.series] = _as_part_of(job.check, run, latest)
    checks = list(newest.values())
    return checks + [check for run in newest_runs.values() if (check := _beyond_its_jobs(run, checks))]


def _as_part_of(job: Check, run: WorkflowRun, latest: WorkflowRun) -> Check:
    job = replace(job, run=run.id, attempt=run.check.attempt, workflow=run.check.name)
    return job.while_its_run_goes_on() if latest.check.state is CheckState.PENDING else job


def _beyond_its_jobs(run: WorkflowRun, checks: Sequence[Check]) -> Check | None:
    """A check for a run that has not passed, unless one of its jobs shows that."""
    if run.check.state is CheckState.PASSED:
        return None
    jobs = [check for check in checks if check.run == run.id]
    if run.check.state is CheckState.PENDING:
        return None if any(job.state is CheckState.PENDING for job in jobs) else run.check
    if any(job.has_gone_wrong for job in jobs):
        return None
    return replace(run.check, state=CheckState.INCONCLUSIVE)  # the fault is in the workflow, which no agent may edit


def _is_skipped(check: Check) -> bool:
    return check.state is CheckState.SKIPPED


def _state(data: Any) -> CheckState:
    if data["status"] != "completed":
        return CheckState.PENDING
    return CONCLUSIONS.get(data["conclusion"], CheckState.INCONCLUSIVE)
