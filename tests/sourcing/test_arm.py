from unittest import mock

import anyio
import pytest

from swarmd.errors import Outage
from swarmd.git.mirror import SOURCING_LEASE
from swarmd.lean.project import Project
from swarmd.lean.server import LeanKilled
from swarmd.sourcing.facts import GateFactsLoader
from swarmd.sourcing.gate import SourcingLease
from swarmd.sourcing.lease import LEASE, SourcingLeaseKeeper
from tests.support.clock import FakeClock
from tests.support.swarm import (
    FAILS,
    FALSE,
    PROVES,
    WAITS,
    at_rest,
    candidate,
    easy,
    goal_files,
    offers,
    until,
)

GATED = {"if_pool_empty": True, "cycles": 1, "theme": None, "max_goals": None}


def lease_of(swarm):
    return LEASE.validate_json(swarm.repo.read("lease.json", SOURCING_LEASE))


async def test_a_sourcing_agent_has_memory_reserved_for_its_own_lean(swarm):
    swarm.push(goal_files("done", status="archived"))
    swarm.sources_with(WAITS)
    async with swarm.daemon() as daemon:
        await swarm.arrival()
        assert daemon.lean.memory.has_provider


async def test_a_fruitful_cycle_whose_lease_could_not_be_released_at_once_earns_no_backoff(swarm):
    async def failing_once(keeper, lease):
        if not lease.owner and not failures:
            failures.append(lease)
            raise Outage("the origin is slow")
        return await swap(keeper, lease)

    swarm.push(goal_files("done", status="archived"))
    swarm.sources_with(offers(candidate(3)), cycles_per_day=1)
    swarm.configure(prove={"enabled": False})
    swap, failures = SourcingLeaseKeeper._swap, []
    with mock.patch.object(SourcingLeaseKeeper, "_swap", failing_once):
        await swarm.until_idle()
    lease = lease_of(swarm)
    assert len(failures) == 1
    assert lease.owner is None
    assert lease.fruitless == 0
    assert len(lease.cycles) == 1


async def test_a_candidate_that_keeps_getting_lean_killed_is_refused_and_the_rest_go_on(swarm):
    async def verify(project, statement, proof, assumed):
        if "times4" not in proof:
            kills.append(proof)
            raise LeanKilled("Lean was killed")
        return await real(project, statement, proof, assumed)

    swarm.push(goal_files("done", status="archived"))
    swarm.sources_with(offers(candidate(3), candidate(5), candidate(4)), cycles_per_day=1)
    swarm.configure(prove={"enabled": False, "workers": 1}, repo={"poll_seconds": 0.02})
    real, kills = Project.verify, []
    with mock.patch.object(Project, "verify", verify):
        async with swarm.daemon() as daemon:
            await until(daemon, lambda: "times-4" in daemon.view.snapshot.goals)
    assert len(kills) == 8
    assert len(swarm.calls()) == 1
    assert swarm.files("goals/times-3.lean") == []


async def test_the_prover_runs_dry_the_sourcer_adds_goals_and_the_prover_proves_them(swarm):
    swarm.push(goal_files("double"))
    swarm.sources_with(offers(candidate(3)), cycles_per_day=1)
    swarm.configure(repo={"poll_seconds": 3600})  # so only signals move things
    status = await swarm.until_idle()
    assert [subject.partition(":")[0] for subject in swarm.log()[-3:]] == [
        "prove(double)",
        "chore(sourcing)",
        "prove(times-3)",
    ]
    assert swarm.repo.read("goals/times-3.lean") == candidate(3)["lean"].split(":= by")[0] + ":= by\n  sorry\n"
    assert "Adding 3 repeatedly multiplies." in swarm.repo.read("backlog/times-3.md")
    assert swarm.goal("times-3").aff == -19
    assert "daily cap" in status["arms"]["source"]["reason"]
    assert lease_of(swarm).owner is None


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (goal_files("a") | goal_files("parked", easy(1), aff=-50), "2 open goal(s) still to solve"),
        ({"goals/a.aisp": goal_files("a")["goals/a.aisp"].replace("status≜", "status ≜ ")}, "1 open goal(s)"),
        (
            {"goals/a.aisp": goal_files("a", status="proved")["goals/a.aisp"][:99]},
            "goals/a.aisp: the footer is missing",
        ),
        ({"goals/a.aisp": "\udcff\udcfe"}, "goals/a.aisp: the record: not UTF-8"),
        ({"goals/README.md": None}, "not a swarm repository"),
    ],
)
async def test_a_closed_gate_calls_no_provider_writes_nothing_and_says_why(sourcer, files, reason):
    sourcer.push(files)
    before = sourcer.refs()
    async with sourcer.daemon() as daemon:
        await daemon.lifecycle.settled()
        asked = await daemon.ask("source", **GATED)
        assert reason in daemon.source_arm.result.reason
        assert (
            daemon.source_arm.result.reason
            == asked["reason"]
            == (await daemon.ask("explain", subject="sourcing"))["reason"]
        )
    assert asked["exit"] == 0
    assert sourcer.calls() == []
    assert sourcer.refs() == before


async def test_blocked_proved_and_archived_goals_and_comments_do_not_hold_the_gate(sourcer):
    commented = goal_files("c", easy(3), status="archived")
    commented["goals/c.aisp"] += "was status≜open until June\n"
    sourcer.push(goal_files("a", status="blocked"), goal_files("b", easy(2), status="proved"), commented)
    await sourcer.until_idle()
    assert sourcer.calls() == [("sourcer", "source")]


async def test_a_failed_fetch_is_not_an_empty_pool(sourcer):
    origin = sourcer.folder / "origin.git"
    origin.rename(sourcer.folder / "away")
    async with sourcer.daemon() as daemon:
        with pytest.raises(Outage, match="cannot fetch"):
            await daemon.lifecycle.settled()
        assert (await daemon.ask("source", **GATED))["exit"] == 3
        assert sourcer.calls() == []
        assert (await daemon.ask("status"))["healthy"]
        (sourcer.folder / "away").rename(origin)
        await until(daemon, sourcer.calls)


@pytest.mark.parametrize("fetches_first", [0, 1], ids=["before the fetch", "while the lease is being taken"])
async def test_a_goal_pushed_after_the_signal_stops_the_cycle(sourcer, fetches_first, monkeypatch):
    async with sourcer.daemon(FakeClock()) as daemon:
        fresh_facts, left = GateFactsLoader.fresh, iter(range(fetches_first, -9, -1))

        async def raced(loader):
            if next(left) == 0:
                sourcer.push(goal_files("late"))
            return await fresh_facts(loader)

        monkeypatch.setattr(GateFactsLoader, "fresh", raced)
        assert "1 open goal(s) still to solve" in (await at_rest(daemon, "source")).reason
        await daemon.lifecycle.settled()
        lease = await daemon.sourcing_lease.read()
    assert sourcer.calls() == []
    assert lease.owner is None
    assert lease.cycles == ()


async def test_a_thousand_signals_make_one_cycle(sourcer):
    sourcer.sources_with(offers(candidate(3)))
    async with sourcer.daemon(FakeClock()) as daemon:
        for _ in range(1000):
            daemon.source_arm.wake.set()
            await anyio.lowlevel.checkpoint()
        await daemon.lifecycle.settled()
    assert len(sourcer.calls()) == 1
    assert sourcer.status_of("times-3") == "open"


async def test_a_signal_during_a_step_is_not_lost(sourcer):
    sourcer.sources_with(WAITS)
    async with sourcer.daemon(FakeClock()) as daemon:
        await sourcer.arrival()
        sourcer.push(goal_files("during"))
        await daemon.watch_arm.poll()  # signals the sourcer, which is in the middle of its cycle
        assert daemon.source_arm.wake.is_set()
        sourcer.release()
        await daemon.lifecycle.settled()
        assert daemon.source_arm.result.reason == "1 open goal(s) still to solve"


async def test_a_provider_that_never_yields_gets_bounded_calls_across_restarts(sourcer):
    sourcer.sources_with(FAILS, cycles_per_day=3)
    clock, reasons, calls = FakeClock(), [], []
    for step in (0, 10, 300, 10, 600, 30_000, 86_400):
        clock.advance(step)
        reasons.append((await sourcer.until_idle(clock))["arms"]["source"]["reason"].partition(",")[0])
        calls.append(len(sourcer.calls()))
    assert calls == [1, 1, 2, 2, 3, 3, 4]
    assert reasons[1] == "backing off after 1 fruitless cycle(s)"
    assert reasons[5] == "the daily cap of 3 cycle(s) is reached"


async def test_several_hosts_spend_one_cycle_between_them(swarms):
    first = swarms()
    hosts = [first, swarms(first.repo), swarms(first.repo)]
    for host in hosts:
        host.configure(prove={"enabled": False})
        host.sources_with(offers(candidate(3)))
    async with anyio.create_task_group() as group:
        for host in hosts:
            group.start_soon(host.until_idle)
    assert sum(len(host.calls()) for host in hosts) == 1


async def test_a_lease_left_by_our_own_crash_is_released_even_while_paused(sourcer):
    lease = LEASE.dump_json(SourcingLease("this-host", 2.0**33)).decode()
    sourcer.repo.git("push", "origin", f"{sourcer.repo.commit({'lease.json': lease}, None)}:{SOURCING_LEASE}")
    sourcer.configure(identity={"agent": "this-host"})
    sourcer.cli("pause")
    await sourcer.until_idle()
    assert lease_of(sourcer).owner is None
    assert sourcer.calls() == []


async def test_a_dead_hosts_lease_runs_out(sourcer):
    clock = FakeClock()
    lease = LEASE.dump_json(SourcingLease("elsewhere", clock.now() + 100)).decode()
    sourcer.repo.git("push", "origin", f"{sourcer.repo.commit({'lease.json': lease}, None)}:{SOURCING_LEASE}")
    async with sourcer.daemon(clock) as daemon:
        assert "in flight on elsewhere" in (await at_rest(daemon, "source")).reason
        await daemon.lifecycle.settled()
        clock.advance(101)
        await until(daemon, sourcer.calls)


async def test_paid_candidates_wait_when_main_gains_a_goal_during_the_cycle_and_are_not_bought_twice(swarm):
    swarm.proves_with(f'[ "$SWARMD_GOAL_ID" = during ] || exit 1; {WAITS}; {PROVES}', attempts=1, decompose=False)
    swarm.sources_with(f"{WAITS}; {offers(candidate(3))}", cycles_per_day=1)
    async with swarm.daemon() as daemon:
        assert await swarm.arrival() == "source"
        swarm.push(goal_files("during"))
        await daemon.ask("pause", target="prove")
        swarm.release()
        assert "1 open goal(s)" in (await at_rest(daemon, "source")).reason
        assert swarm.files("goals/times-3.aisp") == []
        await daemon.ask("resume", target="prove")
        swarm.release()
        await until(daemon, lambda: "times-3" in daemon.view.snapshot.goals)
    assert len(swarm.calls("source")) == 1


async def test_goals_that_it_cannot_prove_are_named_and_a_setting_lets_the_gate_ignore_them(swarm):
    swarm.push(goal_files("wrong", FALSE))
    swarm.proves_with(FAILS, provider={"deterministic": True})
    swarm.sources_with("true")
    reason = (await swarm.until_idle())["arms"]["source"]["reason"]
    assert reason.startswith("1 open goal(s) still to solve; this daemon cannot prove wrong")
    assert "sourcing.ignore_unworkable" in reason
    assert swarm.calls("source") == []

    swarm.configure(sourcing={"ignore_unworkable": True})
    await swarm.until_idle()
    assert len(swarm.calls("source")) == 1


async def test_a_low_affinity_alone_is_never_ignored(swarm):
    swarm.push(goal_files("parked", aff=-90))
    swarm.proves_with(PROVES, recovery=False)
    swarm.sources_with("true", ignore_unworkable=True)
    assert (await swarm.until_idle())["arms"]["source"]["reason"] == "1 open goal(s) still to solve"


@pytest.mark.parametrize("fault", ["cannot prepare", "leases are closed"])
async def test_a_cycle_that_cannot_start_waits_rather_than_spins(sourcer, fault):
    if fault == "cannot prepare":
        sourcer.push({"lakefile.toml": "[broken"})
    else:
        sourcer.repo.hook("update", f"echo {fault}; exit 1")
    async with sourcer.daemon(FakeClock()) as daemon:
        with pytest.raises(Outage, match=fault):
            await daemon.lifecycle.settled()
        mirror = daemon.mirror
        mirror.remote = mock.Mock(wraps=mirror.remote)
        daemon.notifier.wake_arms()
        with pytest.raises(Outage, match=fault):
            await daemon.lifecycle.settled()
        mirror.remote.assert_not_called()


def test_a_dry_run_shows_each_providers_prompt_once_and_starts_none(swarm):
    swarm.sources_with("true")
    assert swarm.cli("run", "--dry-run").stdout.count("would run sourcer to source") == 1
    swarm.push(goal_files("double"))
    swarm.proves_with(PROVES)
    assert swarm.cli("prove", "--dry-run").stdout.count("would run prover to prove double") == 1
    assert swarm.calls() == []
    assert list(swarm.repo.branches()) == ["main"]
