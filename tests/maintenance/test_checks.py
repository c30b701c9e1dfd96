"""What a red check costs."""

import pytest

from swarmd.maintenance.job import Intent
from swarmd.maintenance.states import JobState
from tests.support.maintain import answer


def reruns(project):
    return [write for write in project.writes() if write.path.endswith("/rerun-failed-jobs")]


@pytest.mark.parametrize(("second_try", "runs"), [("success", ["review"]), ("failure", ["review", "repair"])])
async def test_failed_jobs_are_run_again_once_their_run_has_ended_and_before_any_repair(project, second_try, runs):
    project.agent(repair=answer(outcome="needs_human"))
    number = project.pull(command="automerge")
    run = project.repo.add_workflow_run("ci.yml", "in_progress", sha=(head := project.head(number)))
    project.repo.add_check_run(head, "tests", "failure", run=run)
    async with project.running() as daemon:
        await daemon.job_at_rest()
        assert reruns(project) == []
        run.update(status="completed", conclusion="failure")
        await daemon.job_at_rest()
        project.repo.add_check_run(head, "tests", second_try, run=run)
        run.update(status="completed", conclusion=second_try)
        await (daemon.job_at_rest() if second_try == "failure" else daemon.reaches(JobState.DONE, Intent.AUTOMERGE))
    assert len(reruns(project)) == 1
    assert project.runs() == runs


async def test_a_run_that_github_will_not_start_again_is_repaired(project):
    project.agent(repair=answer(outcome="needs_human"))
    project.repo.add_check_run(project.head(project.pull(command="automerge")), "tests", "failure")
    project.repo.proxy.reply("POST", "/rerun-failed-jobs", 403, {"message": "This run is over a month old"})
    await project.settle()
    assert project.runs() == ["review", "repair"]


async def test_a_superseded_failure_costs_nothing(project):
    number = project.pull(command="automerge")
    for conclusion in ("failure", "success"):
        project.repo.add_check_run(project.head(number), "tests", conclusion)
    await project.settle()
    assert project.runs() == ["review"]
    assert project.is_merged(number)


async def test_a_check_that_is_cancelled_or_only_warns_buys_no_repair_and_green_resumes(projects, host):
    project = projects(host)
    number = project.pull(command="automerge", green=True)
    head = project.head(number)
    report = project.repo.add_check_run if host.kind == "github" else project.repo.set_status
    report(head, "tests", "cancelled" if host.kind == "github" else "warning")
    async with project.running() as daemon:
        assert "only warn: tests" in (await daemon.job_at_rest())["reason"]
        report(head, "tests", "success")
        await daemon.reaches(JobState.DONE, Intent.AUTOMERGE)
    assert project.runs() == ["review"]
    assert project.is_merged(number)


@pytest.mark.parametrize("outcome", ["done", "needs_human"])
async def test_a_check_that_no_repair_could_mend_calls_once_and_resumes_the_job_when_green(project, outcome):
    project.agent(repair=answer(outcome=outcome, summary="The runner is out of disk."))
    number = project.pull(command="automerge")
    project.repo.set_status(project.head(number), "ci", "failure")
    async with project.running() as daemon:
        await daemon.job_at_rest()
        await daemon.job_at_rest()
        [call] = project.called(number)
        assert "@alice" in call
        assert "changed nothing**\n\nThe runner is out of disk." in project.shown(number)
        project.pass_checks(number)
        await daemon.reaches(JobState.DONE, Intent.AUTOMERGE)
    assert project.is_merged(number)


async def test_a_whole_workflow_can_be_ignored(project):
    project.configure(maintain={"ignored_checks": ["nightly"]})
    number = project.pull(command="automerge", green=True)
    run = project.repo.add_workflow_run("nightly.yml", "completed", "failure", sha=project.head(number))
    project.repo.add_check_run(project.head(number), "fuzz", "failure", run=run)
    await project.settle()
    assert project.is_merged(number)
