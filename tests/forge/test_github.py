"""What only GitHub has."""

import anyio
import pytest

from swarmd.errors import ConfigError, Denied, Outage
from swarmd.forge.connect import open_forge
from swarmd.forge.pace import CREATIONS_PER_HOUR, WritePace
from swarmd.forge.protocol import CheckState, MergeMethod, NotYet, Readiness, Refused, ReviewDecision, UnknownOutcome
from swarmd.runtime.secrets import redact


@pytest.fixture
async def pull(forge, repo):
    repo.push("topic", {"new.txt": "new\n"})
    return await forge.pull(repo.open_pull("topic"))


def purchases(repo):
    return sum("access_tokens" in request.path for request in repo.proxy.requests)


async def test_an_app_buys_one_token_and_renews_it_before_it_expires(repo, clock):
    async with open_forge(repo.app_settings(), clock) as forge:
        assert repo.proxy.requests == []
        async with anyio.create_task_group() as together:
            for _ in range(5):
                together.start_soon(forge.open_pulls)
        first = await forge.git_authorization()
        clock.advance(2900)
        assert await forge.git_authorization() == first
        assert purchases(repo) == 1
        assert redact(first) == "Basic [secret]"

        clock.advance(200)
        assert (await forge.repository()).can_push
        assert await forge.git_authorization() != first
        assert purchases(repo) == 2


async def test_an_app_knows_its_name_and_replaces_a_revoked_token(repo, github, clock):
    number = repo.open_issue()
    async with open_forge(repo.app_settings(), clock) as forge:
        account = await forge.account()
        github.revoke_tokens(account.login)
        with pytest.raises(Outage, match="revoked"):
            await forge.create_comment(number, "hello")

        assert (await forge.create_comment(number, "hello")).author == account.login == "swarmd[bot]"


@pytest.mark.parametrize("setting", ["app_id", "installation_id"])
async def test_a_wrong_app_setting_is_named(repo, clock, setting):
    async with open_forge(repo.app_settings().model_copy(update={setting: 999}), clock) as forge:
        with pytest.raises(Outage, match=setting):
            await forge.item(1)


async def test_a_broken_app_key_is_a_configuration_error(repo, clock):
    settings = repo.app_settings()
    settings.app_key.file.write_text("not a key at all")
    async with open_forge(settings, clock) as forge:
        with pytest.raises(ConfigError, match="app_key"):
            await forge.open_pulls()


async def test_auto_merge_is_armed_on_the_head_and_merges_when_the_check_passes(forge, repo, pull):
    repo.protect("main", checks=["gate"])
    with pytest.raises(Refused, match="head"):
        await forge.arm_auto_merge(pull, "0" * 40, MergeMethod.SQUASH)

    await forge.arm_auto_merge(pull, pull.head_sha, MergeMethod.SQUASH)
    assert [p.auto_merge for p in await forge.open_pulls()] == [True]
    repo.add_check_run(pull.head_sha, "gate", "success")
    assert (await forge.pull(pull.number)).merged
    assert repo.read("new.txt") == "new\n"


async def test_auto_merge_is_refused_on_a_pull_request_that_can_merge_now(forge, pull):
    with pytest.raises(Refused, match="clean status"):
        await forge.arm_auto_merge(pull, pull.head_sha, MergeMethod.SQUASH)


async def test_graphql_failures_that_come_with_status_200_are_told_apart(forge, repo, pull):
    for kind, expected, paused in [
        (None, UnknownOutcome, False),
        ("FORBIDDEN", Denied, False),
        ("RATE_LIMITED", Outage, True),
    ]:
        repo.proxy.reply("POST", "/graphql", 200, {"errors": [{"message": "No"} | ({"type": kind} if kind else {})]})
        with pytest.raises(Outage) as outage:
            await forge.arm_auto_merge(pull, pull.head_sha, MergeMethod.SQUASH)
        assert type(outage.value) is expected
        assert bool(forge.quota().paused_until) is paused


async def test_a_base_that_moves_during_the_merge_means_not_yet(forge, repo, pull):
    repo.proxy.reply("PUT", "/merge", 405, {"message": "Base branch was modified. Review and try again."})
    with pytest.raises(NotYet):
        await forge.merge(pull, pull.head_sha, MergeMethod.SQUASH)


async def test_mergeability_is_unknown_until_github_has_worked_it_out(forge, repo, pull):
    repo.push("main", {"other.txt": "other\n"})
    repo.protect("main", strict=True)

    first, second = await forge.pull(pull.number), await forge.pull(pull.number)

    assert first.mergeable is None
    assert first.readiness is Readiness.UNKNOWN
    assert second.mergeable is True
    assert second.readiness is Readiness.BEHIND


async def test_a_ruleset_requires_checks_and_approvals_too(forge, repo, pull):
    repo.protect("main", checks=["gate"], approvals=1, ruleset=True)
    assert (await forge.branch_rules("main")).checks == {"gate"}
    assert (await forge.standing(pull)).reviews is ReviewDecision.APPROVAL_REQUIRED

    repo.review(pull.number, approve=True)
    assert (await forge.standing(pull)).reviews is ReviewDecision.SATISFIED


async def test_a_plan_without_rulesets_has_no_rules(forge, repo):
    repo.proxy.reply("GET", "/rules/", 403, {"message": "Upgrade to GitHub Pro or make this repository public"})
    assert (await forge.branch_rules("main")).checks == frozenset()


async def test_a_failure_past_the_first_hundred_check_runs_is_seen(forge, repo):
    repo.add_check_run("abc", "oldest", "timed_out")
    repo.add_check_run("abc", "running", None)
    run = repo.add_workflow_run("shards.yml", "completed", "success", sha="abc")
    for n in range(120):
        repo.add_check_run("abc", f"shard {n}", "success", run=run)
    repo.set_status("abc", "outside", "pending")

    checks = await forge.checks("abc")

    assert len(checks) == 123
    assert {check.name: check.state for check in checks if check.state is not CheckState.PASSED} == {
        "oldest": CheckState.FAILED,
        "running": CheckState.PENDING,
        "outside": CheckState.PENDING,
    }


@pytest.mark.parametrize(
    ("runs", "states"),
    [
        ([("ci", "push", "failure"), ("ci", "push", "success")], ["passed"]),
        ([("ci", "push", "success"), ("ci", "push", "failure")], ["failed"]),
        ([("ci", "push", "cancelled"), ("ci", "push", "success")], ["passed"]),
        ([("ci", "push", "failure"), ("ci", "push", "skipped")], ["failed"]),
        ([("ci", "push", "failure"), ("ci", "pull_request", "success")], ["failed", "passed"]),
        ([("ci", "push", "failure"), ("lint", "push", "success")], ["failed", "passed"]),
        ([("ci", "push", "cancelled")], ["inconclusive"]),
        ([("ci", "push", "skipped")], ["skipped"]),
    ],
)
async def test_the_newest_run_of_a_name_workflow_and_event_decides(forge, repo, runs, states):
    for workflow, event, conclusion in runs:
        run = repo.add_workflow_run(f"{workflow}.yml", "completed", conclusion, sha="abc", event=event)
        repo.add_check_run("abc", "tests", conclusion, run=run)
    assert sorted(check.state for check in await forge.checks("abc")) == states


@pytest.mark.parametrize(
    ("status", "conclusion", "state"),
    [
        ("queued", None, "pending"),
        ("waiting", None, "pending"),
        ("completed", "action_required", "pending"),
        ("completed", "startup_failure", "inconclusive"),
        ("completed", "failure", "inconclusive"),
        ("completed", "cancelled", "inconclusive"),
    ],
)
async def test_a_workflow_run_with_no_job_is_a_check_of_its_own(forge, repo, status, conclusion, state):
    repo.add_workflow_run("ci.yml", status, conclusion, sha="abc")
    assert [(check.name, check.state) for check in await forge.checks("abc")] == [("ci", state)]


async def test_a_failed_job_is_pending_until_its_run_or_a_newer_one_has_ended(forge, repo):
    run = repo.add_workflow_run("ci.yml", "in_progress", sha="abc")
    repo.add_check_run("abc", "tests", "failure", run=run)
    assert [check.state for check in await forge.checks("abc")] == ["pending"]
    run.update(status="completed", conclusion="failure")
    assert [check.state for check in await forge.checks("abc")] == ["failed"]
    repo.add_workflow_run("ci.yml", "queued", sha="abc")
    assert {check.state for check in await forge.checks("abc")} == {"pending"}


async def test_the_open_list_follows_more_changes_than_a_page_holds_and_in_the_end_a_deletion(forge, repo, clock):
    repo.add_pulls(f"Old {n}" for n in range(60))
    await forge.open_pulls()
    clock.advance(5)
    repo.close(1)
    repo.label(2, "bug")
    clock.advance(5)
    repo.add_pulls(f"New {n}" for n in range(60))

    pulls = await forge.open_pulls()
    assert [pull.number for pull in pulls] == list(range(2, 121))
    assert pulls[0].labels == {"bug"}

    del repo.state.items[2]
    clock.advance(3600)
    assert (await forge.open_pulls())[0].number == 3


async def test_writes_are_paced_to_eighty_a_minute_and_stop_for_the_hour(forge, repo, clock):
    number, began = repo.open_issue(), clock.now()
    for _ in range(80):
        await forge.create_comment(number, "Hello")
    assert 59 <= clock.now() - began <= 61

    pace = WritePace(clock)
    for _ in range(CREATIONS_PER_HOUR):
        await pace.wait_for_turn(creates=True)
    await pace.wait_for_turn(creates=False)
    with pytest.raises(Outage, match="share of writes"):
        await pace.wait_for_turn(creates=True)


@pytest.mark.parametrize(("left", "slowdown"), [(4000, 1), (501, 2), (251, 4), (5, 10)])
async def test_polls_slow_down_as_the_quota_falls(forge, github, left, slowdown):
    github.exhaust_quota(600, left=left)
    await forge.repository()
    assert forge.quota().slowdown == slowdown


async def test_edits_by_maintainers_are_offered_only_from_ones_own_fork(repo, clock):
    fork = repo.fork("acme")
    fork.grant("bot", "write")
    fork.push("topic", {"new.txt": "new\n"}, user="bot")
    async with open_forge(repo.settings(), clock) as forge:
        pull = await forge.create_pull(title="Hi", body="", head_repo=fork.name, head_ref="topic", base="main")
    assert pull.maintainer_can_modify is False


async def test_a_failed_job_gives_the_end_of_its_log_and_runs_again(forge, repo):
    repo.add_check_run("abc", "tests", "failure", log="noise\n" * 200_000 + "FAILED test_it\n")
    (failed,) = await forge.checks("abc")

    log = await forge.check_log(failed)
    assert log.endswith("FAILED test_it\n")
    assert len(log) == 256 << 10

    await forge.rerun(failed.run)
    (queued,) = await forge.checks("abc")
    assert queued.state is CheckState.PENDING
    assert await forge.check_log(queued) is None
    with pytest.raises(Refused, match="already running"):
        await forge.rerun(queued.run)


async def test_another_apps_check_has_no_job(forge, repo):
    repo.add_check_run("abc", "scan", "failure", app="scanner")
    assert [check.id for check in await forge.checks("abc")] == [None]


async def test_queued_and_running_runs_of_one_workflow_are_counted(forge, repo):
    for status in ("queued", "queued", "in_progress", "completed"):
        repo.add_workflow_run("gate-a.yml", status)
    repo.add_workflow_run("gate-b.yml", "queued")

    assert await forge.active_runs("gate-a.yml") == 3
