"""Looking after our own pull requests, on real Gitea and the GitHub stand-in."""

import pytest

from swarmd.landing import policy
from tests.support.pulls import DOUBLE, merge_as_maintainer, opened, pass_checks, proved
from tests.support.swarm import (
    EASY,
    easy,
    goal_files,
    next_problem,
    theorem,
    until,
    until_published,
)


async def test_our_conflicted_pull_request_is_rebuilt_and_a_superseded_one_is_closed(on, host):
    swarm = on(host, DOUBLE, goal_files("other", easy(1)))
    swarm.repo.push("theirs", {"x": "x"})
    theirs = swarm.repo.open_pull("theirs", "chore: not ours")
    async with swarm.daemon() as daemon:
        conflicted, superseded = (
            await opened(daemon, swarm, "prove(double)"),
            await opened(daemon, swarm, "prove(other)"),
        )
        demoted, done = goal_files("double", aff=-10), goal_files("other", easy(1), status="archived")
        merge_as_maintainer(swarm, "demotion", demoted | done)
        swarm.passing[conflicted["head"]["ref"]] = conflicted["head"]["sha"]
        await proved(daemon, swarm)
    assert swarm.goal("double").aff == -9
    assert len(swarm.calls()) == 2
    assert swarm.repo.pull(superseded["number"])["merged"] is False
    assert [pull["number"] for pull in swarm.repo.pulls()] == [theirs]


async def test_where_main_takes_only_an_up_to_date_branch_the_second_proof_is_rebuilt(on, host):
    swarm = on(host, DOUBLE, goal_files("other", easy(1)), protect=False)
    swarm.repo.protect("main", ["gate"], strict=True)
    async with swarm.daemon() as daemon:
        for pull in [await opened(daemon, swarm, title) for title in ("prove(double)", "prove(other)")]:
            pass_checks(swarm, pull)
        await proved(daemon, swarm, 2)
    assert len(swarm.calls()) == 2


async def test_a_branch_is_deleted_though_its_last_rebuild_never_arrived(on, github):
    def drop_rebuilds(request):
        return None if b"feature/" in request.body and b"PACK" in request.body else proxy.forward(request)

    swarm = on(github, DOUBLE)
    async with swarm.daemon() as daemon:
        branch, proxy = (await opened(daemon, swarm, "prove(double)"))["head"]["ref"], swarm.repo.proxy
        proxy.intercept("POST", "git-receive-pack", drop_rebuilds, times=1000)
        merge_as_maintainer(swarm, "demotion", goal_files("double", aff=-10))
        assert "cannot push" in await next_problem(daemon)
        merge_as_maintainer(swarm, "archive", goal_files("double", status="archived"))
        await until_published(daemon)
    assert branch not in swarm.repo.branches()


async def test_a_pull_request_that_is_green_before_auto_merge_can_be_armed_is_merged(on, github):
    swarm = on(github, DOUBLE, goal_files("other", easy(1)))
    swarm.repo.proxy.before("POST", "/graphql$", lambda: pass_checks(swarm, swarm.repo.pulls()[0]))
    async with swarm.daemon() as daemon:
        await until(daemon, lambda: len(swarm.repo.pulls("all")) == 2)
        pass_checks(swarm, swarm.repo.pulls("all")[1])
        await proved(daemon, swarm, 2)


@pytest.mark.long
async def test_a_merge_that_gitea_keeps_putting_off_is_reported_and_not_pushed_again(on, gitea, monkeypatch):
    monkeypatch.setattr(policy, "DEFERRAL_SECONDS", 0.5)
    swarm = on(gitea, DOUBLE, protect=False)
    rule = swarm.repo.proxy.reply("POST", "/merge$", 405, {"message": "Please try again later"}, times=10**6)
    async with swarm.daemon() as daemon:
        pull = await opened(daemon, swarm, "prove(double)")
        assert "keeps putting its merge off" in await next_problem(daemon)
        rule.left = 0
        await proved(daemon, swarm)
    assert swarm.repo.pull(pull["number"])["head"]["sha"] == pull["head"]["sha"]


async def test_a_flaked_check_is_run_again_twice_and_then_reported(on, github):
    swarm = on(github, DOUBLE)
    swarm.configure(repo={"poll_seconds": 0.05})
    async with swarm.daemon() as daemon:
        pull = await opened(daemon, swarm, "prove(double)")

        def reruns():
            return [request for request in swarm.repo.proxy.api_requests if "rerun" in request.path]

        for count in (1, 2):
            swarm.repo.add_check_run(pull["head"]["sha"], "gate", "failure")
            await until(daemon, lambda count=count: len(reruns()) == count)
        swarm.repo.add_check_run(pull["head"]["sha"], "gate", "failure")
        assert "its checks fail: gate" in await next_problem(daemon)
        assert "its checks fail" in (await daemon.ask("explain", subject=f"#{pull['number']}"))["reason"]
        assert len(reruns()) == 2


async def test_a_head_that_someone_else_pushed_is_not_merged(on, host):
    swarm = on(host, DOUBLE)
    async with swarm.daemon() as daemon:
        pull = await opened(daemon, swarm, "prove(double)")
        foreign = swarm.repo.push(pull["head"]["ref"], {"library/Unsorry/Double.lean": theorem("double", EASY)})
        assert "someone else has pushed to its branch" in await next_problem(daemon)
        swarm.repo.set_status(foreign, "gate", "success")
        await daemon.lifecycle.settled()
    assert swarm.status_of("double") == "open"
    assert swarm.repo.branches()[pull["head"]["ref"]] == foreign


async def test_a_proof_whose_pull_request_was_closed_is_kept_until_the_operator_retries(on, github):
    swarm = on(github, DOUBLE)
    async with swarm.daemon() as daemon:
        swarm.repo.close((await opened(daemon, swarm, "prove(double)"))["number"])
        assert "someone closed it" in await next_problem(daemon)
        await daemon.ask("retry", goal="double")
        pass_checks(swarm, await opened(daemon, swarm, "prove(double)"))
        await proved(daemon, swarm)
    assert len(swarm.calls()) == 1
    assert len(swarm.repo.pulls("all")) == 2
    assert sorted(swarm.repo.branches()) == ["claims", "main"]


async def test_a_holding_label_keeps_our_pull_request_from_merging_with_maintenance_off(on, gitea):
    swarm = on(gitea, DOUBLE)
    async with swarm.daemon() as daemon:
        swarm.repo.label((await opened(daemon, swarm, "prove(double)"))["number"], "security")
        assert "it has the label security" in await next_problem(daemon)


@pytest.mark.parametrize("objection", ["changed its base", "swarmd:human-review"])
async def test_our_pull_request_is_not_merged_into_another_branch_or_after_a_stop(on, gitea, objection):
    swarm = on(gitea, DOUBLE, protect=False)
    swarm.configure(maintain={"provider": swarm.script("agent", "false")})
    swarm.repo.push("release", {"x": "x"})

    def overtaken(request):
        response = swarm.repo.proxy.forward(request)
        if objection == "changed its base":
            swarm.repo.call("PATCH", "/pulls/1", {"base": "release"})
        else:
            swarm.repo.comment(1, "/swarmd stop")
        swarm.repo.set_status(swarm.repo.pull(1)["head"]["sha"], "gate", "pending")
        return response

    swarm.repo.proxy.intercept("POST", "/pulls$", overtaken)
    async with swarm.daemon() as daemon:
        assert objection in await next_problem(daemon)
    assert not swarm.repo.pull(1)["merged"]
