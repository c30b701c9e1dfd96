"""Ways to a merge that nobody agreed to, or that nothing has tested. In each, every check that there is is green."""

import time

import pytest

from swarmd.maintenance.job import Intent
from swarmd.maintenance.states import JobState
from tests.support.maintain import CHECKS_ITSELF, WAITS_TO_PASS

NEW = {"new.py": "x = 1\n"}
MORE = {"more.py": "import os\n"}


@pytest.mark.parametrize("when", ["before it is heard", "during the review", "after the review"])
async def test_a_strangers_push_ends_the_opt_in(projects, host, when):
    def push():
        host.now = lambda: time.time() + 2  # the stand-in's times are whole seconds
        project.repo.set_status(project.push_to(number, MORE), "ci", "success")

    project = projects(host)
    project.agent(review=WAITS_TO_PASS)
    number = project.pull(NEW, "automerge", user="stranger")
    if when == "before it is heard":
        push()
    async with project.running() as daemon:
        if when != "before it is heard":
            await project.arrival()
            if when == "during the review":
                push()
            project.release(2)
        if when == "after the review":
            await daemon.job_at_rest()
            push()
        await daemon.reaches(JobState.FAILED, Intent.AUTOMERGE)
        await daemon.lifecycle.settled()
        assert not project.is_merged(number)
        assert project.repo.labels(number) == ["swarmd:human-review"]
        assert "@alice swarmd has stopped, since it has new commits" in project.called(number)[0]

        project.release(2)
        project.say(number, "automerge")
        await daemon.reaches(JobState.DONE, Intent.AUTOMERGE)
    assert project.repo.read("more.py") == MORE["more.py"]


async def test_a_push_to_another_branch_of_the_fork_does_not_end_it(project, github):
    number = project.pull(NEW, "automerge", user="stranger", green=True)
    github.now = lambda: time.time() + 2
    project.fork_of("stranger").push("unrelated", MORE, user="stranger")
    await project.settle()
    assert project.is_merged(number)


async def test_a_writers_push_is_reviewed_and_merged(project):
    number = project.pull(NEW, "automerge")
    await project.settle()
    project.repo.set_status(project.push_to(number, MORE), "ci", "success")
    await project.settle()
    assert project.runs() == ["review", "review"]
    assert project.is_merged(number)


@pytest.mark.parametrize("place", ["review", "line"])
async def test_a_stop_in_a_review_is_obeyed_though_no_poll_has_seen_it(projects, host, place):
    project = projects(host)
    project.configure(repo={"poll_seconds": 3600})
    project.agent(review=WAITS_TO_PASS)
    number = project.pull(NEW, "automerge", green=True)
    async with project.running() as daemon:
        await project.arrival()
        said = {"body": "/swarmd stop"} if place == "review" else {"lines": [("new.py", 1, "/swarmd stop")]}
        project.repo.review(number, approve=None, **said)
        project.release()
        await daemon.reaches(JobState.CANCELLED)
        await daemon.lifecycle.settled()
    assert not project.is_merged(number)


async def test_an_approval_opts_in_and_a_strangers_or_a_quoted_one_does_not(projects, host):
    project = projects(host)
    numbers = [project.pull(green=True) for _ in range(3)]
    async with project.running() as daemon:
        await daemon.lifecycle.settled()
        project.repo.review(numbers[2], approve=True, body="They said:\n\n> /swarmd automerge")
        project.repo.review(numbers[1], approve=True, body="/swarmd automerge", user="stranger")
        project.repo.review(numbers[0], approve=True, body="Thanks!\r\n\r\n/swarmd automerge")
        await daemon.reaches(JobState.DONE, Intent.AUTOMERGE)
        await daemon.lifecycle.settled()
    assert [project.is_merged(number) for number in numbers] == [True, False, False]
    assert len([write for write in project.repo.proxy.api_requests if b"eyes" in write.body.lower()]) == 1


@pytest.mark.parametrize(
    ("status", "conclusion"), [("completed", "action_required"), ("queued", None), ("completed", "startup_failure")]
)
async def test_a_workflow_that_never_ran_holds_the_merge_and_buys_no_repair(project, status, conclusion):
    number = project.pull(NEW, "automerge", green=True)
    project.repo.add_workflow_run("tests.yml", status, conclusion, sha=project.head(number))
    await project.settle()
    assert not project.is_merged(number)
    assert project.runs() == ["review"]


async def test_a_skipped_check_and_our_own_status_are_no_success(projects, host):
    project = projects(host)
    number = project.pull(NEW, "automerge")
    if host.kind == "github":
        project.repo.add_check_run(project.head(number), "ci", "skipped")
    else:
        project.repo.set_status(project.head(number), "ci", "skipped")
    async with project.running() as daemon:
        assert "every check was skipped" in (await daemon.job_at_rest())["reason"]
    assert project.repo.statuses(project.head(number))["swarmd/review"] == "success"
    assert not project.is_merged(number)


@pytest.mark.parametrize("rule", ["an approval", "requested changes", "signatures"])
async def test_an_administrators_token_merges_over_no_rule(project, rule):
    project.repo.grant("bot", "admin")
    rules = [{"type": "required_signatures"}] if rule == "signatures" else []
    project.repo.protect("master", approvals=int(rule == "an approval"), rules=rules)
    number = project.pull(NEW, "automerge", green=True)
    if rule == "requested changes":
        project.repo.review(number, approve=False)
    await project.settle()
    assert not project.is_merged(number)


async def test_two_that_are_broken_together_do_not_both_merge_where_only_validation_tests_them(projects, host):
    project = projects(host)
    project.configure(maintain=CHECKS_ITSELF | {"validation": ["! { test -e one.py && test -e two.py; }"]})
    project.agent(repair="exit 1")
    project.configure(maintain={"attempts": 1})
    numbers = [project.pull({name: "x = 1\n"}, "automerge") for name in ("one.py", "two.py")]
    async with project.running() as daemon:
        await daemon.reaches(JobState.FAILED)
    assert sorted(map(project.is_merged, numbers)) == [False, True]
    assert "With the newest base brought in, the validation commands fail" in project.prompt


async def test_a_head_that_was_turned_down_cannot_be_swapped_back_in_after_the_command(project, github):
    def later(seconds):
        github.now = lambda: time.time() + seconds

    number, fork = project.pull(NEW, "automerge", user="stranger"), project.fork_of("stranger")
    later(2)
    project.repo.set_status(turned_down := project.push_to(number, MORE), "ci", "success")
    await project.settle()
    later(60)
    project.push_to(number, {"more.py": None})
    project.say(number, "automerge")
    later(62)
    fork.git("push", "--force", "origin", f"{turned_down}:refs/heads/change-1", user="stranger")
    await project.settle()
    assert not project.is_merged(number)
