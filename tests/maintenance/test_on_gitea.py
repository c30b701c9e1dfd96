"""Each intent from end to end on real Gitea, in a Python repository whose default branch is master."""

import json
import re

import pytest

from swarmd.maintenance.job import Intent
from swarmd.maintenance.states import JobState
from tests.support.maintain import BROKEN, CALC, CHECKS_ITSELF, action, answer
from tests.support.models import Run, Say, Write


@pytest.fixture
def project(projects, gitea):
    return projects(gitea)


async def test_automerge_goes_from_a_failing_check_through_repair_and_review_with_real_codex(project, model):
    def script(ask):
        output = re.search(r"swarmd-result-\w+\.json", ask.prompt)[0]
        if "Review a pull request" in ask.prompt:
            return [Say(json.dumps({"verdict": "pass", "summary": "Fine."}))]
        assert "add is wrong" in ask.prompt
        return [Run("sed -i 's/a - b/a + b/' calc.py"), Write(output, '{"outcome": "done", "summary": "Add again"}')]

    model.script = script
    project.configure(providers={"codex": model.table("codex")}, maintain={"provider": "codex"})
    number = project.pull({"calc.py": BROKEN + "# tidier\n"}, "automerge")
    project.repo.set_status(broken := project.head(number), "ci", "failure", "add is wrong")
    async with project.running() as daemon:
        assert "no check has reported" in (await daemon.job_at_rest())["reason"]
        repaired = project.head(number)
        assert repaired != broken
        project.repo.set_status(repaired, "ci", "success")
        assert f"merged {repaired[:10]}" in (await daemon.reaches(JobState.DONE, Intent.AUTOMERGE))["reason"]
        await daemon.lifecycle.settled()
        assert [run["task"] for run in (await daemon.ask("runs", run=None, goal=None, limit=9))["runs"]] == [
            *("review", "repair", "review")
        ]
    assert project.repo.read("calc.py") == CALC + "# tidier\n"
    assert project.files(".") == [".gitignore", "calc.py", "check.py"]
    assert f"Review of `{repaired[:10]}`: passed" in project.shown(number)


async def test_an_issue_becomes_a_pull_request_that_is_reviewed_and_not_merged(project):
    project.configure(maintain=CHECKS_ITSELF)
    project.agent(repair=f"echo 'ZERO = 0' > zero.py\n{answer(title='Add zero')}")
    issue = project.repo.open_issue("We need zero", user="stranger")
    project.say(issue, "implement")
    jobs = await project.settle()

    [pull] = project.repo.pulls()
    assert pull["title"] == "Add zero"
    assert pull["base"]["ref"] == "master"
    assert pull["user"]["login"] == "bot"
    assert pull["body"].endswith(f"Closes #{issue}")
    assert project.repo.read("zero.py", pull["head"]["ref"]) == "ZERO = 0\n"
    assert [(job["intent"], job["state"]) for job in jobs] == [
        *(("implement_issue", "done"), ("automerge_pr", "done"), ("review", "done"))
    ]
    assert f"opened pull request {pull['number']}" in project.shown(issue)


async def test_a_commit_finding_becomes_a_pull_request(project):
    commit = project.push({"calc.py": BROKEN})
    fields = {"commit_sha": commit, "allow_fix_pr": True, "source": "clawsweeper_commit", "body": "It subtracts."}
    project.agent(review="exit 1")
    async with project.running() as daemon:
        await daemon.ask("job_add", **project.job("", [], ["fix", "raise_pr"], **fields))
        assert "opened pull request" in (await daemon.reaches(JobState.DONE, Intent.FINDING))["reason"]
    [pull] = project.repo.pulls()
    assert project.repo.read("calc.py", pull["head"]["ref"]) == CALC
    assert project.repo.read("calc.py") == BROKEN


async def test_a_cluster_is_triaged(project):
    first, second = (project.repo.open_issue("It breaks", user="stranger") for _ in range(2))
    plan = action("label", second, label="duplicate"), action("close", second, duplicate_of=first)
    project.agent(repair=answer(*plan))
    [job] = await project.settle(project.job("repair_cluster", [first, second], ["comment", "label", "close"]))

    assert job["state"] == "done"
    assert project.is_open(first)
    assert not project.is_open(second)
    assert project.repo.labels(second) == ["duplicate"]
    assert f"in favour of #{first}" in project.shown(second)


async def test_a_low_signal_pull_request_is_told_why_and_closed(project):
    number = project.pull(user="stranger")
    project.agent(repair=answer(action("close", number, low_signal="churn")))
    await project.settle(
        project.job("low_signal_pr_cleanup", [number], ["comment", "close"], allow_low_signal_pr_close=True)
    )
    assert not project.is_open(number)
    assert "reopen it" in project.shown(number)
    assert [write.method for write in project.writes()] == ["POST", "PATCH"]


@pytest.mark.long
async def test_an_unwritable_fork_is_replaced_and_the_merge_keeps_its_credit(project):
    project.configure(maintain=CHECKS_ITSELF)
    number = project.pull({"new.py": "x = 1\n# BUG\n"}, user="stranger")
    project.repo.call("PATCH", f"/pulls/{number}", {"allow_maintainer_edit": False}, user="stranger")
    theirs = project.head(number)
    project.say(number, "automerge")
    await project.settle()

    original, replacement = project.repo.pulls("all")
    assert original["state"] == "closed"
    assert original["merged"] is False
    assert original["head"]["sha"] == theirs
    assert replacement["merged"]
    assert project.repo.read("new.py") == "x = 1\n"
    assert "Co-authored-by: stranger <" in project.repo.git("log", "-1", "--format=%B", project.repo.fetch())
