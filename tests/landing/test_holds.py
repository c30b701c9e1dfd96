"""What keeps one of our own pull requests from merging, with its checks green, and what must not strand it."""

from unittest import mock

import pytest

from swarmd.errors import Outage
from swarmd.landing import outbox
from swarmd.landing.drafting import ChangeDrafter
from tests.support.pulls import DOUBLE, merge_as_maintainer, opened, pass_checks, proved
from tests.support.swarm import PROVES, next_problem, until


async def is_armed(daemon):
    return all(getattr(entry.state, "is_armed", False) for entry in await daemon.store.run(outbox.entries))


@pytest.mark.parametrize("rule", ["approval required", "changes requested"])
async def test_an_administrators_token_does_not_merge_ours_over_the_reviews(on, host, rule):
    swarm = on(host, DOUBLE, protect=False)
    swarm.repo.grant("bot", "admin")
    swarm.repo.protect("main", ["gate"], approvals=int(rule == "approval required"))
    swarm.configure(repo={"poll_seconds": 0.05})
    async with swarm.daemon() as daemon:
        pull = await opened(daemon, swarm, "prove(double)")
        if rule == "changes requested":
            swarm.repo.review(pull["number"], approve=False)
            if host.kind == "github":
                await next_problem(daemon)
        pass_checks(swarm, pull)

        async def is_reported():
            return rule in await next_problem(daemon)

        await until(daemon, is_reported)
        assert not swarm.repo.pull(pull["number"])["merged"]
        swarm.repo.review(pull["number"], approve=True)
        await proved(daemon, swarm)


@pytest.mark.parametrize("is_held", [True, False])
async def test_ours_is_disarmed_when_it_is_held_or_cannot_be_verified_again(on, github, monkeypatch, is_held):
    swarm = on(github, DOUBLE)
    async with swarm.daemon() as daemon:
        pull = await opened(daemon, swarm, "prove(double)")
        await until(daemon, lambda: is_armed(daemon))
        if is_held:
            swarm.repo.label(pull["number"], "security")
        monkeypatch.setattr(ChangeDrafter, "draft", mock.AsyncMock(side_effect=Outage("Lean cannot start")))
        await next_problem(daemon)
        pass_checks(swarm, pull)

        async def is_reported():
            return ("security" if is_held else "Lean cannot start") in await next_problem(daemon)

        await until(daemon, is_reported)
    assert not swarm.repo.pull(pull["number"])["merged"]


async def test_ours_is_not_merged_when_its_ci_never_ran(on, github):
    swarm = on(github, DOUBLE, protect=False)
    swarm.configure(repo={"poll_seconds": 0.05})

    def skipped(request):
        response = swarm.repo.proxy.forward(request)
        swarm.repo.add_check_run(swarm.repo.pull(1)["head"]["sha"], "gate", "skipped")
        return response

    swarm.repo.proxy.intercept("POST", "/pulls$", skipped)
    async with swarm.daemon() as daemon:
        assert "every check was skipped" in await next_problem(daemon)
    assert not swarm.repo.pull(1)["merged"]


async def test_update_branch_does_not_strand_ours(on, host):
    swarm = on(host, DOUBLE)
    async with swarm.daemon() as daemon:
        pull = await opened(daemon, swarm, "prove(double)")
        merge_as_maintainer(swarm, "news", {"NEWS.md": "News.\n"})
        updated = swarm.repo.update_branch(pull["number"])

        async def is_adopted():
            [entry] = await daemon.store.run(outbox.entries)
            return entry.state.branch.head == updated

        await until(daemon, is_adopted)
        swarm.repo.set_status(updated, "gate", "success")
        await proved(daemon, swarm)
    assert pull["head"]["ref"] not in swarm.repo.branches()


async def test_a_refused_arming_is_not_repeated_at_each_poll(on, github):
    swarm = on(github, DOUBLE)
    swarm.repo.state.allows_auto_merge = False
    async with swarm.daemon() as daemon:
        pull = await opened(daemon, swarm, "prove(double)")
        await until(daemon, lambda: sum("check-runs" in each.path for each in swarm.repo.proxy.requests) >= 3)
        pass_checks(swarm, pull)
        await proved(daemon, swarm)
    assert sum(b"enablePullRequestAutoMerge" in each.body for each in swarm.repo.proxy.requests) == 1


async def test_a_branch_that_cannot_be_deleted_does_not_keep_a_merged_change_in_the_outbox(on, github):
    swarm = on(github, DOUBLE)
    async with swarm.daemon() as daemon:
        pull = await opened(daemon, swarm, "prove(double)")
        swarm.repo.proxy.decline_pushes("push declined due to repository rule violations", refs=rb"feature/")
        pass_checks(swarm, pull)
        await proved(daemon, swarm)
    assert pull["head"]["ref"] in swarm.repo.branches()


async def test_a_merge_that_is_denied_for_good_is_said_once_and_goes_on_after_a_retry(on, github):
    swarm = on(github, DOUBLE, protect=False)
    swarm.configure(repo={"poll_seconds": 0.05})
    rule = swarm.repo.proxy.reply("PUT", "/merge$", 403, {"message": "Resource not accessible"}, times=99)
    async with swarm.daemon() as daemon:
        await opened(daemon, swarm, "prove(double)")
        [comment] = await until(daemon, lambda: swarm.repo.comments(1))
        await daemon.lifecycle.settled()
        assert "swarmd retry double" in comment["body"]
        assert rule.left == 96
        rule.left = 0
        await daemon.ask("retry", goal="double")
        await proved(daemon, swarm)


async def test_ours_gets_the_status_that_main_requires_and_goes_through_a_required_queue(on, github):
    swarm = on(github, DOUBLE, protect=False)
    swarm.repo.protect("main", ["swarmd/review"], queue=True)
    swarm.repo.state.allows_auto_merge = False
    async with swarm.daemon() as daemon:
        await opened(daemon, swarm, "prove(double)")
        await until(daemon, lambda: swarm.repo.state.items[1].is_in_queue)
        swarm.repo.run_merge_queue(passes=True)
        await proved(daemon, swarm)


async def test_a_fork_is_synced_before_it_is_pushed_to(on, swarms, host):
    upstream = on(host, protect=False).repo
    fork = upstream.fork("frank")
    main = upstream.push("main", DOUBLE)
    swarm = swarms(fork, user="frank")
    swarm.configure(fork={"upstream": upstream.name})
    swarm.proves_with(PROVES)
    async with swarm.daemon() as daemon:
        await until(daemon, lambda: daemon.view.pulls)
    assert fork.fetch() == main
