"""Several hosts on one PostgreSQL database."""

import signal
import time
from unittest import mock

import anyio
import pytest

from swarmd import config
from swarmd.daemon import open_daemon
from swarmd.runtime.clock import Clock
from swarmd.store.fleet import hosts
from tests.support.clock import FakeClock
from tests.support.swarm import PROVES, WAITS, at_rest, easy, goal_files, until


@pytest.fixture
def fleet(swarms, postgres):
    first, url = swarms(), postgres.database()
    hosts = [first, swarms(first.repo)]
    for name, host in zip(("one", "two"), hosts, strict=True):
        host.configure(store={"url": url, "lease_seconds": 3}, identity={"agent": name})
        host.proves_with(PROVES, workers=1)
    return hosts


async def test_a_private_fleet_shares_the_goals_and_one_spend_cap_with_no_git_claims(fleet):
    fleet[0].push(*(goal_files(f"goal-{n}", easy(n)) for n in range(8)))

    async def work(host):
        host.configure(repo={"claims": False}, budget={"day_usd": 6})
        host.proves_with(PROVES, provider={"usd_per_run": 1})
        async with host.daemon() as daemon:
            await until(daemon, lambda: daemon.view.snapshot.counts["proved"] == 6)
            assert "budget.day_usd" in (await at_rest(daemon, "prove")).reason

    async with anyio.create_task_group() as group:
        for host in fleet:
            group.start_soon(work, host)
    proved = [call[2] for host in fleet for call in host.calls()]
    assert len(proved) == 6
    assert len(set(proved)) == 6
    assert list(fleet[0].repo.branches()) == ["main"]


async def test_a_pause_holds_every_host_and_its_end_is_heard_without_a_poll(fleet):
    one, two = fleet
    one.push(goal_files("double"))
    one.cli("pause", "prover")
    two.configure(repo={"poll_seconds": 3600})
    async with two.daemon() as daemon:
        assert "prover is paused by the operator" in (await at_rest(daemon, "prove")).reason
        await anyio.to_thread.run_sync(one.cli, "resume")
        await until(daemon, lambda: daemon.view.snapshot.counts["proved"])


async def test_a_frozen_hosts_goal_is_picked_up_and_it_cannot_publish_when_it_wakes(fleet):
    one, two = fleet
    one.push(goal_files("double"))
    for host in fleet:
        host.proves_with(f"{WAITS}; {PROVES}")
    frozen = one.start()
    await one.arrival()
    frozen.send_signal(signal.SIGSTOP)
    async with two.daemon() as daemon:
        await two.arrival()
        assert two.claims() == ["claims/double.two.aisp"]
        hosts = (await daemon.ask("status", fleet=True))["hosts"]
        assert [(host["agent"], host["state"]) for host in hosts] == [("one", "silent"), ("two", "healthy")]

        one.release()
        frozen.send_signal(signal.SIGCONT)
        await anyio.to_thread.run_sync(frozen.wait_for, "goal.lost")
        assert one.status_of("double") == "open"
        two.release()
        await until(daemon, lambda: daemon.view.snapshot.counts["proved"])
    assert one.log()[-1] == "prove(double): double by two"
    assert len(one.files("proof-runs")) == 1


async def test_a_member_that_is_back_keeps_its_new_claim(fleet):
    one, two = fleet
    await one.until_idle()
    one.proves_with(f"{WAITS}; {PROVES}")
    async with open_daemon(config.load(two.file), Clock()) as bystander:
        claims = bystander.claims
        await claims.refresh_fleet()
        assert not (await bystander.store.run(hosts))["one"].is_alive
        one.push(goal_files("double"))
        async with one.daemon():
            await one.arrival()
            await bystander.view.fetch_main()
            await claims.release(mock.AsyncMock(return_value=()))
            assert one.claims() == ["claims/double.one.aisp"]


async def test_while_the_database_is_away_nothing_starts_and_finished_work_is_kept(fleet, postgres):
    host = fleet[0]
    host.push(goal_files("first", easy(1)), goal_files("second", easy(2)))
    host.proves_with(f"{WAITS}; {PROVES}")
    async with host.daemon() as daemon:
        await host.arrival()
        with postgres.down():
            host.release(2)
            await until(
                daemon, lambda: not daemon.prove_arm.working and "is unavailable" in daemon.prove_arm.result.reason
            )
            status = await daemon.ask("status")
            assert status["healthy"] is True
            assert "store_error" in status
            assert len(host.calls()) == 1
        await until(daemon, lambda: daemon.view.snapshot.counts["proved"] == 2)
    assert [call[2] for call in host.calls()] == ["first", "second"]


async def test_a_host_with_a_wrong_clock_waits_out_a_providers_pause_on_its_own_clock(fleet):
    host, clock = fleet[0], FakeClock(now=time.time() + 7200)
    host.push(goal_files("double"))
    host.proves_with("exit 3")
    async with host.daemon(clock) as daemon:
        await until(daemon, lambda: daemon.interruptions.current() or daemon.prove_arm.result.outage)
        until_then = (await daemon.ask("status"))["providers"]["prover"]["until"]
    assert 0 < until_then - clock.now() < 60
