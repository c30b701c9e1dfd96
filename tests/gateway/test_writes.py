"""Each write has one effect, or none where it is forbidden or on a dry run."""

import re

import pytest

from swarmd.landing.policy import RERUNS
from tests.support.pulls import DOUBLE, merge_as_maintainer, opened, pass_checks, proved
from tests.support.swarm import (
    goal_files,
    next_problem,
    past_outages,
    until,
)


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_connection_cut_at_each_kind_of_write_gives_exactly_one_effect(on, host, when):
    swarm = on(host, DOUBLE)
    pushes = [rb" [0-9a-f]{40} refs/heads/claims", rb"0{40} \w{40} refs/heads/feature", rb"0{40} refs/heads/feature"]
    cut = {}

    def act(request):
        wanted = next((each for each in pushes if re.search(each, request.body[:400])), None)
        if wanted is None or cut.setdefault(wanted, 0) == 2:  # git itself resends once
            return swarm.repo.proxy.forward(request)
        cut[wanted] += 1
        if when == "after":
            swarm.repo.proxy.forward(request)
        return None

    swarm.repo.proxy.intercept("POST", "git-receive-pack", act, times=10**6)
    rules = [swarm.repo.proxy.cut("POST", "/pulls$", when)]
    rules.append(swarm.repo.proxy.cut("POST", "/graphql$" if host.kind == "github" else "/merge$", when))
    async with swarm.daemon() as daemon:
        pull = await opened(daemon, swarm, "prove(double)")
        await until(daemon, lambda: host.kind == "gitea" or not rules[1].left)
        pass_checks(swarm, pull)
        await proved(daemon, swarm)
    assert len(cut) == 3
    assert [rule.left for rule in rules] == [0, 0]
    assert len(swarm.repo.pulls("all")) == 1
    assert len(swarm.calls()) == 1
    assert swarm.goal("double").aff == 1
    assert sorted(swarm.repo.branches()) == ["claims", "main"]
    assert swarm.claims() == []


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_cut_push_to_main_lands_once(on, github, when):
    swarm = on(github, DOUBLE, protect=False)
    swarm.configure(repo={"land": "direct", "claims": False})
    rule = swarm.repo.proxy.cut("POST", "git-receive-pack", when, times=2)
    async with swarm.daemon() as daemon:
        await proved(daemon, swarm)
    assert rule.left < 2
    assert len(swarm.files("proof-runs")) == 1
    assert len(swarm.calls()) == 1


def test_a_dry_run_prints_each_write_and_makes_none(on, github):
    swarm = on(github, DOUBLE)
    swarm.configure(prove={"providers": ["tactics", "prover"]})
    lines = swarm.cli("prove", "--dry-run").stdout.splitlines()
    assert [line.split(":")[0].rsplit("-prove-")[0] for line in lines if line.startswith("would")] == [
        "would push refs/heads/claims",
        "would push refs/heads/feature/goal-double",
        "would open a pull request from feature/goal-double",
    ]
    assert list(swarm.repo.branches()) == ["main"]
    assert swarm.repo.pulls() == []
    assert not swarm.state.exists()


def test_the_token_appears_in_no_command_line_file_or_log(on, github):
    swarm, seen = on(github, DOUBLE), []
    daemon = swarm.start("run", "--verbose")
    swarm.repo.proxy.before("POST", "git-receive-pack", lambda: seen.extend(c.cmdline() for c in daemon.descendants()))
    daemon.wait_for("pull.opened")
    kept = b"".join(path.read_bytes() for path in swarm.state.rglob("*") if path.is_file()).decode(errors="replace")
    assert "push" in str(seen)
    assert github.token("bot") not in str(seen) + str(daemon.events) + kept


@pytest.mark.parametrize(
    ("settings", "key"),
    [({"forge": {"allow": ["acme/other"]}}, "forge.allow"), ({"identity": {"solver": "alice"}}, "identity.solver")],
)
def test_writing_elsewhere_or_in_anothers_name_is_a_configuration_error(on, github, settings, key):
    swarm = on(github, DOUBLE)
    swarm.configure(**settings)
    assert key in swarm.cli("run", expect=2).stderr
    assert list(swarm.repo.branches()) == ["main"]


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_cut_close_closes_the_superseded_pull_request_once(on, host, when):
    swarm = on(host, DOUBLE)
    async with swarm.daemon() as daemon:
        pull = await opened(daemon, swarm, "prove(double)")
        rule = swarm.repo.proxy.cut("PATCH", f"/issues/{pull['number']}$", when)
        merge_as_maintainer(swarm, "archive", goal_files("double", status="archived"))
        await until(daemon, lambda: pull["head"]["ref"] not in swarm.repo.branches())
    closes = [each for each in swarm.repo.proxy.api_requests if each.method == "PATCH"]
    assert rule.left == 0
    assert len(closes) == 1 + (when == "before")
    assert swarm.repo.pulls() == []


async def test_a_rerun_whose_answer_is_cut_still_counts_against_the_limit(on, github):
    def fails_again(request):
        swarm.repo.proxy.forward(request)
        swarm.repo.add_check_run(pull["head"]["sha"], "gate", "failure")

    swarm = on(github, DOUBLE)
    swarm.configure(repo={"poll_seconds": 0.05})
    rule = swarm.repo.proxy.intercept("POST", "/rerun-failed-jobs$", fails_again, times=9)
    async with swarm.daemon() as daemon:
        pull = await opened(daemon, swarm, "prove(double)")
        swarm.repo.add_check_run(pull["head"]["sha"], "gate", "failure")
        assert "its checks fail: gate" in await next_problem(daemon, errors=False)
    assert rule.left == 9 - RERUNS


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_cut_push_of_the_sourcing_lease_spends_one_cycle_and_leaves_no_lease(on, github, when):
    swarm = on(github, protect=False)
    swarm.sources_with("true")
    rule = swarm.repo.proxy.cut("POST", "git-receive-pack", when, times=2)
    async with swarm.daemon() as daemon:
        await past_outages(daemon)
        assert "backing off" in daemon.source_arm.result.reason
        lease = await daemon.sourcing_lease.read()
    assert rule.left < 2
    assert len(swarm.calls()) == 1
    assert len(lease.cycles) == 1
    assert lease.owner is None
