"""What only GitHub has."""

import anyio
import pytest

from swarmd.errors import ConfigError, Outage
from swarmd.forge.connect import open_forge
from swarmd.forge.protocol import CheckState, NotYet, Refused, ReviewDecision, UnknownOutcome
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
        await forge.arm_auto_merge(pull, "0" * 40)

    await forge.arm_auto_merge(pull, pull.head_sha)
    assert [p.auto_merge for p in await forge.open_pulls()] == [True]
    repo.add_check_run(pull.head_sha, "gate", "success")
    assert (await forge.pull(pull.number)).merged
    assert repo.read("new.txt") == "new\n"


async def test_auto_merge_is_refused_on_a_pull_request_that_can_merge_now(forge, pull):
    with pytest.raises(Refused, match="clean status"):
        await forge.arm_auto_merge(pull, pull.head_sha)


async def test_graphql_failures_that_come_with_status_200_are_told_apart(forge, repo, pull):
    for kind, expected, paused in [
        (None, UnknownOutcome, False),
        ("FORBIDDEN", Outage, False),
        ("RATE_LIMITED", Outage, True),
    ]:
        repo.proxy.reply("POST", "/graphql", 200, {"errors": [{"message": "No"} | ({"type": kind} if kind else {})]})
        with pytest.raises(Outage) as outage:
            await forge.arm_auto_merge(pull, pull.head_sha)
        assert type(outage.value) is expected
        assert bool(forge.quota().paused_until) is paused


async def test_a_base_that_moves_during_the_merge_means_not_yet(forge, repo, pull):
    repo.proxy.reply("PUT", "/merge", 405, {"message": "Base branch was modified. Review and try again."})
    with pytest.raises(NotYet):
        await forge.merge(pull, pull.head_sha)


async def test_mergeability_is_unknown_until_github_has_worked_it_out(forge, repo, pull):
    repo.push("main", {"other.txt": "other\n"})
    repo.protect("main", strict=True)

    first, second = await forge.pull(pull.number), await forge.pull(pull.number)

    assert first.mergeable is None
    assert first.behind is False
    assert second.mergeable is True
    assert second.behind is True


async def test_a_ruleset_requires_checks_and_approvals_too(forge, repo, pull):
    repo.protect("main", checks=["gate"], approvals=1, ruleset=True)
    assert await forge.required_checks("main") == {"gate"}
    assert await forge.review_decision(pull) is ReviewDecision.APPROVAL_REQUIRED

    repo.review(pull.number, approve=True)
    assert await forge.review_decision(pull) is ReviewDecision.SATISFIED


async def test_a_plan_without_rulesets_has_no_rules(forge, repo):
    repo.proxy.reply("GET", "/rules/", 403, {"message": "Upgrade to GitHub Pro or make this repository public"})
    assert await forge.required_checks("main") == frozenset()


async def test_a_failure_past_the_first_hundred_check_runs_is_seen(forge, repo):
    repo.add_check_run("abc", "oldest", "timed_out")
    repo.add_check_run("abc", "running", None)
    for n in range(120):
        repo.add_check_run("abc", f"shard {n}", ["success", "skipped", "neutral"][n % 3])
    repo.set_status("abc", "outside", "pending")

    checks = await forge.checks("abc")

    assert len(checks) == 123
    assert {check.name: check.state for check in checks if check.state is not CheckState.PASSED} == {
        "oldest": CheckState.FAILED,
        "running": CheckState.PENDING,
        "outside": CheckState.PENDING,
    }


async def test_a_namesake_hides_a_cancelled_run_and_never_a_failure(forge, repo):
    for name, conclusions in {"a": ["cancelled", "success"], "b": ["failure", "success"], "c": ["cancelled"]}.items():
        for conclusion in conclusions:
            repo.add_check_run("abc", name, conclusion)

    assert sorted(c.name for c in await forge.checks("abc") if c.state is CheckState.FAILED) == ["b", "c"]


async def test_a_failed_job_gives_the_end_of_its_log_and_runs_again(forge, repo):
    repo.add_check_run("abc", "tests", "failure", log="noise\n" * 200_000 + "FAILED test_it\n")
    (failed,) = await forge.checks("abc")

    log = await forge.check_log(failed)
    assert log.endswith("FAILED test_it\n")
    assert len(log) == 256 << 10

    await forge.rerun(failed)
    (queued,) = await forge.checks("abc")
    assert queued.state is CheckState.PENDING
    assert await forge.check_log(queued) is None
    with pytest.raises(Refused, match="already running"):
        await forge.rerun(queued)


async def test_another_apps_check_has_no_job(forge, repo):
    repo.add_check_run("abc", "scan", "failure", app="scanner")
    assert [check.id for check in await forge.checks("abc")] == [None]


async def test_queued_and_running_runs_of_one_workflow_are_counted(forge, repo):
    for status in ("queued", "queued", "in_progress", "completed"):
        repo.add_workflow_run("gate-a.yml", status)
    repo.add_workflow_run("gate-b.yml", "queued")

    assert await forge.active_runs("gate-a.yml") == 3
