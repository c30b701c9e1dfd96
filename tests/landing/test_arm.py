"""Taking part in a swarm on a forge: real Gitea, and the GitHub stand-in."""

import re

import anyio
import pytest

from swarmd.errors import Outage
from swarmd.proving.shards import cksum
from tests.support.clock import FakeClock
from tests.support.pulls import DOUBLE, opened, pass_checks, proved
from tests.support.swarm import (
    HOUSE_RULES,
    PROJECT,
    PROVES,
    WAITS,
    at_rest,
    candidate,
    easy,
    goal_files,
    offers,
    until,
)


async def test_prove_pull_merge_source_once_merge_and_prove_again(on, host):
    swarm = on(host, DOUBLE)
    swarm.configure(prove={"providers": ["tactics"]})
    swarm.sources_with(offers(candidate(3)), cycles_per_day=2)
    async with swarm.daemon() as daemon:
        proof = await opened(daemon, swarm, "prove(double)")
        assert re.fullmatch(rf"feature/goal-double-prove-{daemon.agent}-[0-9a-f]{{6}}", proof["head"]["ref"])
        author = swarm.repo.git("log", "-1", "--format=%an <%ae> %cn", swarm.repo.fetch(proof["head"]["ref"]))
        assert re.fullmatch(r"(?i)bot <\S*bot@\S*noreply\S*> bot\n", author)
        assert swarm.calls() == []
        pass_checks(swarm, proof)

        sourcing = await opened(daemon, swarm, "chore(sourcing): add 1 goal(s)")
        assert f"in flight: pull request #{sourcing['number']} is open" in (await at_rest(daemon, "source")).reason
        again = await daemon.ask("source", if_pool_empty=True, cycles=1, theme=None, max_goals=None)
        assert again["cycles"] == 0
        assert len(swarm.calls()) == 1
        assert len(swarm.repo.pulls()) == 1
        await daemon.ask("pause", target="source")
        pass_checks(swarm, sourcing)

        pass_checks(swarm, await opened(daemon, swarm, "prove(times-3)"))
        await proved(daemon, swarm, 2)
    assert sorted(swarm.repo.branches()) == ["claims", "main"]
    assert swarm.claims() == []


@pytest.mark.long
async def test_three_daemons_prove_each_of_30_goals_once_and_spend_one_cycle(swarms):
    hosts = [first := swarms(), swarms(first.repo), swarms(first.repo)]
    first.push(*(goal_files(f"goal-{n}", easy(n)) for n in range(30)))

    async def work(host):
        host.proves_with(PROVES, workers=1)
        host.sources_with("true")
        async with host.daemon() as daemon:
            await until(daemon, lambda: daemon.view.snapshot.counts["proved"] == 30)
            await until(daemon, lambda: any(each.calls("source") for each in hosts))
            await daemon.lifecycle.settled()

    async with anyio.create_task_group() as group:
        for host in hosts:
            group.start_soon(work, host)
    assert sorted(call[2] for host in hosts for call in host.calls("prove")) == sorted(f"goal-{n}" for n in range(30))
    assert len(first.files("library/index")) == 30
    assert first.claims() == []
    assert sum(len(host.calls("source")) for host in hosts) == 1


async def test_a_forge_that_is_down_or_throttled_loses_no_proof_and_the_daemon_resumes_unaided(on, github):
    swarm = on(github, DOUBLE, protect=False)
    swarm.proves_with(f"{WAITS}; {PROVES}")
    swarm.sources_with("true")
    async with swarm.daemon() as daemon:
        await swarm.arrival()
        with swarm.repo.proxy.down():
            swarm.release()
            await until(daemon, lambda: not daemon.prove_arm.working and daemon.watch_arm.result.outage)
            status = await daemon.ask("status")
            assert status["healthy"] is True
            assert [each["subject"] for each in status["unpublished"]] == ["double"]
            github.throttle(1)
        await until(daemon, lambda: daemon.forge.quota().paused_until)
        assert swarm.calls("source") == []
        await proved(daemon, swarm)
    assert swarm.goal("double").aff == 1
    assert len(swarm.calls("prove")) == 1


async def test_a_failed_lookup_of_pull_requests_is_not_none(on, github):
    swarm = on(github)
    swarm.sources_with("true")
    swarm.repo.proxy.reply("GET", "/pulls", 500, times=10**6)
    with pytest.raises(Outage, match="500"):
        await swarm.until_idle()
    assert swarm.calls() == []


@pytest.mark.long
async def test_with_a_thousand_open_pull_requests_those_on_the_last_page_are_seen(on, github):
    swarm = on(
        github, DOUBLE, goal_files("batched", easy(1)), goal_files("queued", easy(2)), goal_files("doubl", easy(3))
    )
    swarm.repo.push("batch", {"x": "x"})
    swarm.repo.open_pull("batch", "prove-batch(2): amortised verification", body="Batch-Goals: other batched\n")
    swarm.repo.add_pulls(["prove(double): double by rival", *(f"docs: page {n}" for n in range(998))])
    swarm.repo.add_pulls(["prove(doubl-s1): a sub-goal's title does not hold its parent"])
    swarm.repo.push("queued/prove/queued/rival-abcdef", {"x": "x"})
    swarm.configure(repo={"poll_seconds": 60})
    async with swarm.daemon() as daemon:
        await opened(daemon, swarm, "prove(doubl):")
        assert "is open for it" in (await daemon.ask("explain", subject="double"))["reason"]
    assert swarm.calls() == [("prover", "prove", "doubl")]


async def test_a_swarm_with_house_rules_gets_queue_branches_dispatched_fairly_under_the_governor(on, github):
    swarm = on(github, HOUSE_RULES, DOUBLE, *(goal_files(id, easy(n)) for n, id in enumerate(["a", "b", "c", "done"])))
    for goal, agent in (("a", "busy"), ("b", "busy"), ("c", "quiet"), ("a", "late")):
        files = {f"library/Unsorry/{goal.upper()}.lean": "-- theirs\n"}
        swarm.repo.push(f"queued/prove/{goal}/{agent}-000000", files, message=f"prove({goal}): {goal} by {agent}")
    swarm.repo.push("queued/prove/done/sly-000000", {".github/workflows/x.yml": "x"}, message="prove(done): by sly")
    swarm.configure(dispatch={"max_open_proofs": 2}, identity={"agent": "zed"})
    async with swarm.daemon() as daemon:
        assert "the governor is closed: 2 proof pull requests are open" in (await at_rest(daemon, "dispatch")).reason
        assert [pull["title"] for pull in swarm.repo.pulls()] == ["prove(a): a by busy", "prove(c): c by quiet"]

    swarm.configure(dispatch={"max_open_proofs": 40})
    async with swarm.daemon() as daemon:
        ours = await opened(daemon, swarm, "prove(double)")
        await opened(daemon, swarm, "prove(b)")
    assert re.fullmatch("queued/prove/double/zed-[0-9a-f]{6}", ours["head"]["ref"])
    assert len(swarm.repo.pulls()) == 4


async def test_the_governor_closes_when_ci_is_full_or_cannot_be_read(on, github):
    swarm = on(github, HOUSE_RULES, DOUBLE)
    swarm.configure(dispatch={"max_ci_runs": 1})
    swarm.repo.add_workflow_run("gate-a.yml", "queued")
    assert "1 CI runs are under way" in (await swarm.until_idle())["arms"]["prove"]["reason"]
    swarm.repo.proxy.reply("GET", "/runs", 403, times=10**6)
    with pytest.raises(Outage):
        await swarm.until_idle()
    assert swarm.calls() == []


async def test_a_fork_takes_no_claims_works_its_shard_first_and_waits_for_a_maintainer(swarms, host):
    ids = [f"goal-{n}" for n in range(6)]
    upstream = host.create_repo(
        PROJECT | {k: v for n, id in enumerate(ids) for k, v in goal_files(id, easy(n)).items()}
    )
    fork = upstream.fork("stranger")
    swarm = swarms(fork, user="stranger")
    swarm.configure(fork={"upstream": upstream.name, "shards": 2, "max_waiting": 2}, identity={"agent": "guest"})
    shard = [id for id in ids if cksum(id) % 2 == cksum("guest") % 2]
    order = shard + [id for id in ids if id not in shard]
    swarm.proves_with(f'[ "$SWARMD_GOAL_ID" != {order[0]} ] && {PROVES}', workers=1, attempts=1, decompose=False)
    swarm.sources_with("true")
    status = await swarm.until_idle()
    assert [call[2] for call in swarm.calls()] == order[:3]
    assert "2 pull request(s) await a maintainer" in status["arms"]["prove"]["reason"]
    assert [pull["head"]["repo"]["full_name"] for pull in upstream.pulls()] == [fork.name] * 2
    assert list(upstream.branches()) == ["main"]
    assert "claims" not in fork.branches()


async def test_a_queue_branch_that_moves_a_workflow_into_the_library_is_not_opened(on, github):
    workflow = {".github/workflows/gate.yml": "on: pull_request\n"}
    swarm = on(github, HOUSE_RULES, DOUBLE, workflow)
    moved = dict.fromkeys(workflow) | {"library/gate.yml": "on: pull_request\n"}
    swarm.repo.push("queued/prove/double/sly-000000", moved, message="prove(double): double by sly")
    await swarm.until_idle()
    assert swarm.repo.pulls("all") == []


async def test_a_lookup_that_fails_between_polls_leaves_the_known_pull_requests_in_flight(on, github):
    swarm = on(github, DOUBLE)
    swarm.repo.add_pulls(["prove(double): double by rival"])
    swarm.configure(repo={"poll_seconds": 600})
    async with swarm.daemon(FakeClock(skips=10)) as daemon:
        await daemon.lifecycle.settled()
        swarm.repo.proxy.reply("GET", "/pulls", 500, times=10**6)
        with pytest.raises(Outage):
            await daemon.view.refresh()  # as the dispatcher does
        assert "is open for it" in (await daemon.ask("explain", subject="double"))["reason"]
