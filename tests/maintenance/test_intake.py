import httpx
import pytest
import structlog

from swarmd.errors import Outage
from swarmd.maintenance.states import JobState
from swarmd.maintenance.webhook import MAX_BODY
from swarmd.runtime.supervisor import ArmState
from tests.support.clock import FakeClock
from tests.support.maintain import REVIEWS, action, answer, delivery, job_file, verdict
from tests.support.swarm import WAITS, until


@pytest.fixture
async def hooked(project):
    """A daemon that never polls again, and a client of its webhook."""
    project.listen()
    project.configure(repo={"poll_seconds": 3600}, maintain={"review_pulls": True})
    async with project.running() as daemon, daemon.serving_webhook() as port:
        await daemon.lifecycle.settled()
        async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False) as client:
            yield daemon, client


async def test_a_delivery_is_acknowledged_before_it_is_answered_and_acts_once(project, hooked):
    daemon, client = hooked
    number = project.pull(user="bot")
    event = project.comment_event(number, project.say(number, "review"))
    project.repo.proxy.requests.clear()
    assert (await client.post("/", **event)).status_code == 202
    assert "accepted" in project.shown(number)
    await daemon.lifecycle.settled()
    assert len(project.repo.proxy.api_requests) <= 16

    await client.post("/", **event)
    await daemon.intake.poll_comments()
    await daemon.lifecycle.settled()
    assert project.runs() == ["review"]
    assert "passed" in project.shown(number)


async def test_unsigned_oversized_and_foreign_deliveries_do_nothing(project, hooked):
    daemon, client = hooked
    number = project.pull()
    event = project.comment_event(number, project.say(number, "review"))
    elsewhere = delivery("push", {"after": "abc", "repository": {"full_name": "other/repo"}})
    attempts = [event | {"headers": {}}, event | {"content": b" " * (MAX_BODY + 1)}, delivery("push", []), elsewhere]
    assert [(await client.post("/", **each)).status_code for each in attempts] == [401, 413, 400, 200]
    assert await daemon.jobs() == []


async def test_opened_and_ready_for_review_together_give_one_review_and_one_comment(project, hooked):
    daemon, client = hooked
    number = project.pull()
    payload = {"pull_request": project.repo.pull(number), "repository": {"full_name": project.repo.name}}
    for name in ("opened", "ready_for_review", "edited", "opened"):
        await client.post("/", **delivery("pull_request", payload | {"action": name}))
    await daemon.reaches(JobState.DONE)
    await daemon.lifecycle.settled()
    await daemon.watch_arm.poll()  # our own comment has changed its `updated_at`
    await daemon.lifecycle.settled()
    assert project.runs() == ["review"]
    assert "passed" in project.shown(number)


async def test_an_idle_daemon_spends_no_quota_and_logs_nothing(project, github):
    project.configure(repo={"poll_seconds": 0.02}, maintain={"review_pulls": True})
    project.pull()
    async with project.running() as daemon:

        async def polls(times):
            def seen():
                return sum("/issues/comments?" in request.path for request in project.repo.proxy.requests)

            enough = seen() + times
            await until(daemon, lambda: seen() >= enough)

        await daemon.reaches(JobState.DONE)
        await polls(5)
        await daemon.watch_arm.poll()
        with structlog.testing.capture_logs() as logged:
            spent = github.spent()
            await polls(5)
        assert github.spent() == spent
        assert logged == []


async def test_a_refusal_in_the_middle_of_a_scan_loses_no_command(project):
    first, second = project.repo.open_issue(), project.repo.open_issue()
    project.say(first, "help", user="owner")
    project.say(second, "status")
    rule = project.repo.proxy.reply("GET", "/collaborators/owner/", 403, {"message": "no"}, times=99)
    with pytest.raises(Outage):
        await project.settle()
    assert project.shown(first) == ""
    assert "in no loop" in project.shown(second)
    rule.left = 0
    await project.settle()
    assert "`automerge`" in project.shown(first)
    assert len(project.writes()) == 4  # a reply and a reaction each


async def test_a_schedule_runs_once_in_each_period_across_restarts(project, github):
    clock, number = FakeClock(), project.repo.open_issue(user="stranger")
    (file := project.folder / "triage.md").write_text(
        job_file(project.repo.name, "repair_cluster", [number], ["comment"])
    )
    project.configure(maintain={"schedules": [{"every_seconds": 3600, "job": file}, {"every_seconds": 3600}]})
    project.agent(repair=answer(action("comment", number)))
    project.pull()
    for seconds in (0, 0, 3600):
        clock.advance(seconds)
        await project.settle(clock=clock)
    assert sorted(project.runs()) == ["repair", "repair", "review"]


async def test_schedules_whose_files_share_a_name_both_run(project):
    files = [project.folder / folder / "triage.md" for folder in ("one", "two")]
    for file in files:
        file.parent.mkdir()
        number = project.repo.open_issue(user="stranger")
        file.write_text(
            job_file(project.repo.name, "repair_cluster", [number], ["comment"], cluster_id=file.parent.name)
        )
    project.configure(maintain={"schedules": [{"every_seconds": 3600, "job": file} for file in files]})
    project.agent(repair=answer())
    await project.settle(clock=FakeClock())
    assert project.runs() == ["repair", "repair"]


async def test_a_drifted_or_unwritable_item_holds_no_other_and_no_agent_runs_twice(project):
    project.configure(workers=8)
    project.agent(review=f"[ -e drifting.py ] && [ ! -e newer.py ] && {{ {WAITS}; }}\n{verdict()}")
    drifting, blocked, plain = project.pull({"drifting.py": ""}), project.pull(), project.pull()
    rule = project.repo.proxy.reply("POST", f"/issues/{blocked}/comments", 403, {"message": "no"}, times=99)
    for number in (drifting, blocked, plain):
        project.say(number, "review")
    async with project.running() as daemon:
        await project.arrival()
        newer = project.push_to(drifting, {"newer.py": ""})
        project.release()
        await until(daemon, lambda: "passed" in project.shown(plain) and "passed" in project.shown(drifting))
        assert newer[:10] in project.shown(drifting)
        assert project.shown(blocked) == ""
        rule.left = 0
        await until(daemon, lambda: "passed" in project.shown(blocked))
    assert len(project.runs()) == 4


async def test_a_lost_reply_a_deleted_comment_and_a_locked_thread_each_end(project):
    number = project.repo.open_issue()
    project.say(number, "help")
    project.repo.proxy.cut("POST", "/comments$", "after")
    async with project.running() as daemon:
        await until(daemon, lambda: project.shown(number) and daemon.maintain_arm.result.state is ArmState.IDLE)
    project.repo.call("DELETE", f"/issues/comments/{project.repo.comments(number)[-1]['id']}")
    project.say(number, "status")
    await project.settle()
    assert "in no loop" in project.shown(number)
    project.repo.lock(number)
    project.say(number, "review")
    [job] = await project.settle()
    assert job["state"] == "cancelled"
    assert job["attempts"] == 0
    assert project.runs() == []


async def test_a_provider_outage_costs_no_attempt_and_a_failure_costs_one(project, github):
    clock = FakeClock()
    project.configure(maintain={"attempts": 2})
    project.agent(review="exit 3")
    project.pull(command="review")
    async with project.running(clock) as daemon:
        assert (await daemon.stumbles(outages=1)).attempts == 0
        project.agent(review="exit 1")
        for attempts, state in ((1, JobState.QUEUED), (2, JobState.FAILED)):
            await until(daemon, lambda: daemon.maintain_arm.is_settled)
            clock.advance(60)
            job = await daemon.stumbles(attempts)
            assert job.state is state
            assert job.reason.startswith("the agent gave no result")
    assert job.attempts == 2
    assert len(project.runs()) == 3


async def test_an_items_spend_cap_holds_until_a_maintainer_speaks_again(project):
    project.script("agent", '. "$SHARED/$SWARMD_TASK.sh"', usd_per_run=1)
    project.configure(budget={"goal_runs": 1})
    number = project.pull({"new.py": "# BUG\n"}, "autofix")
    assert "cap is spent" in (await project.settle())[0]["reason"]
    project.say(number, "review")
    await project.settle()
    assert project.runs() == ["review", "review"]


async def test_a_schedule_does_not_pay_again_for_a_review_that_is_under_way(project):
    project.configure(maintain={"schedules": [{"every_seconds": 86400}]})
    project.agent(review=f"{WAITS}\n{REVIEWS}")
    project.pull()
    async with project.running() as daemon:
        await project.arrival()
        intake = daemon.intake
        await daemon.store.run(
            daemon.job_transactions.admit, await intake.triggers_of(daemon.settings.current.maintain.schedules[0])
        )
        assert len(await daemon.jobs()) == 1
