"""Taking part in a swarm on a forge: real Gitea, and the GitHub stand-in."""

import re

import anyio
import pytest

from swarmd.errors import Outage
from swarmd.pool import selection
from swarmd.publish import shepherd
from tests.support.clock import FakeClock
from tests.support.swarm import (
    EASY,
    HOUSE_RULES,
    PROJECT,
    PROVES,
    WAITS,
    candidate,
    easy,
    goal_files,
    offers,
    theorem,
    until,
    until_reason,
    writes,
)

DOUBLE = goal_files("double")
PASSING = {}  # by branch: its swarm, and the head that has passed


@pytest.fixture
def on(swarms):
    """A swarm on this forge, whose main needs the check `gate`."""

    def make(host, *trees, protect=True):
        repo = host.create_repo(PROJECT | {path: text for tree in trees for path, text in tree.items()})
        if protect:
            repo.protect("main", ["gate"])
        swarm = swarms(repo)
        swarm.proves_with(PROVES)
        return swarm

    return make


async def opened(daemon, swarm, title):
    await until(daemon, lambda: any(pull.title.startswith(title) for pull in kept_green(daemon)))
    return next(pull for pull in swarm.repo.pulls() if pull["title"].startswith(title))


def pass_checks(swarm, pull):
    swarm.repo.set_status(pull["head"]["sha"], "gate", "success")
    PASSING[pull["head"]["ref"]] = swarm, pull["head"]["sha"]


def kept_green(daemon):
    """The open pull requests. One that has passed passes again when it is pushed again, as under real CI."""
    listed = daemon.parts.pulls
    for pull in listed:
        swarm, sha = PASSING.get(pull.head_ref, (None, pull.head_sha))
        if sha != pull.head_sha:
            pass_checks(swarm, {"head": {"ref": pull.head_ref, "sha": pull.head_sha}})
    return listed


def merge_as_maintainer(swarm, branch, files):
    number = swarm.repo.open_pull(branch, sha := swarm.repo.push(branch, files))
    swarm.repo.set_status(sha, "gate", "success")
    swarm.repo.merge(number)


async def proved(daemon, count=1):
    while daemon.parts.reader.snapshot.counts["proved"] != count:
        kept_green(daemon)
        await daemon.parts.next_announcement()
    await until_reason(daemon, "dispatch", "nothing to publish")


async def test_prove_pull_merge_source_once_merge_and_prove_again(on, host):
    swarm = on(host, DOUBLE)
    swarm.configure(prove={"providers": ["tactics"]})
    swarm.sources_with(offers(candidate(3)), cycles_per_day=2)
    async with swarm.daemon() as daemon:
        proof = await opened(daemon, swarm, "prove(double)")
        assert re.fullmatch(rf"feature/goal-double-prove-{daemon.parts.agent}-[0-9a-f]{{6}}", proof["head"]["ref"])
        author = swarm.repo.git("log", "-1", "--format=%an <%ae> %cn", swarm.repo.fetch(proof["head"]["ref"]))
        assert re.fullmatch(r"(?i)bot <\S*bot@\S*noreply\S*> bot\n", author)
        assert swarm.calls() == []
        pass_checks(swarm, proof)

        sourcing = await opened(daemon, swarm, "chore(sourcing): add 1 goal(s)")
        await until_reason(daemon, "source", f"in flight: pull request #{sourcing['number']} is open")
        again = await daemon.ask("source", if_pool_empty=True, cycles=1, theme=None, max_goals=None)
        assert (again["cycles"], len(swarm.calls()), len(swarm.repo.pulls())) == (0, 1, 1)
        await daemon.ask("pause", target="source")
        pass_checks(swarm, sourcing)

        pass_checks(swarm, await opened(daemon, swarm, "prove(times-3)"))
        await proved(daemon, 2)
    assert (sorted(swarm.repo.branches()), swarm.claims()) == (["claims", "main"], [])


async def test_three_daemons_prove_each_of_30_goals_once_and_spend_one_cycle(swarms):
    hosts = [first := swarms(), swarms(first.repo), swarms(first.repo)]
    first.push(*(goal_files(f"goal-{n}", easy(n)) for n in range(30)))

    async def work(host):
        host.proves_with(PROVES, workers=1)
        host.sources_with("true")
        async with host.daemon() as daemon:
            await until_reason(daemon, "source", "backing off")

    async with anyio.create_task_group() as group:
        for host in hosts:
            group.start_soon(work, host)
    assert sorted(call[2] for host in hosts for call in host.calls("prove")) == sorted(f"goal-{n}" for n in range(30))
    assert (len(first.files("library/index")), first.claims()) == (30, [])
    assert sum(len(host.calls("source")) for host in hosts) == 1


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
        await proved(daemon)
    assert (len(cut), [rule.left for rule in rules]) == (3, [0, 0])
    assert (len(swarm.repo.pulls("all")), len(swarm.calls()), swarm.goal("double").aff) == (1, 1, 1)
    assert (sorted(swarm.repo.branches()), swarm.claims()) == (["claims", "main"], [])


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_cut_push_to_main_lands_once(on, github, when):
    swarm = on(github, DOUBLE, protect=False)
    swarm.configure(repo={"land": "direct", "claims": False})
    rule = swarm.repo.proxy.cut("POST", "git-receive-pack", when, times=2)
    async with swarm.daemon() as daemon:
        await proved(daemon)
    assert (rule.left < 2, len(swarm.files("proof-runs")), len(swarm.calls())) == (True, 1, 1)


async def test_a_forge_that_is_down_or_throttled_loses_no_proof_and_the_daemon_resumes_unaided(on, github):
    swarm = on(github, DOUBLE, protect=False)
    swarm.proves_with(f"{WAITS}; {PROVES}")
    swarm.sources_with("true")
    async with swarm.daemon() as daemon:
        await swarm.arrival()
        with swarm.repo.proxy.down():
            swarm.release()
            await until(daemon, lambda: not daemon.prover.working and daemon.watcher.rest.outage)
            status = await daemon.ask("status")
            assert (status["healthy"], [each["subject"] for each in status["unpublished"]]) == (True, ["double"])
            github.throttle(1)
        await until(daemon, lambda: daemon.parts.forge.quota().paused_until)
        assert swarm.calls("source") == []
        await proved(daemon)
    assert (swarm.goal("double").aff, len(swarm.calls("prove"))) == (1, 1)


async def test_a_failed_lookup_of_pull_requests_is_not_none(on, github):
    swarm = on(github)
    swarm.sources_with("true")
    swarm.repo.proxy.reply("GET", "/pulls", 500, times=10**6)
    with pytest.raises(Outage, match="500"):
        await swarm.until_idle()
    assert swarm.calls() == []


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
        await until_reason(daemon, "dispatch", "the governor is closed: 2 proof pull requests are open")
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


async def test_a_breach_of_the_house_rules_goes_back_to_the_provider(swarm):
    breaches = {
        "the word `axiom`": theorem("double", EASY, "omega -- with no axiom"),
        "no warnings": theorem("double", EASY, "omega") + "def unused (x : Nat) := 1\n",
        "auto-bound": "set_option autoImplicit\n  true\n" + theorem("double", EASY, "omega"),
    }
    cases = "".join(f"{n}) {writes(proof)}\n;; " for n, proof in enumerate(breaches.values(), 1))
    swarm.push(HOUSE_RULES, DOUBLE, goal_files("cut-short", ": let x := 1; x = 1"), goal_files("lost", easy(1)))
    swarm.push({"backlog/lost.md": None})
    script = f'cat "$SHARED/prompt" >> "$SHARED/prompts"; case $(wc -l < "$SHARED/calls") in {cases} *) {PROVES}; esac'
    swarm.proves_with(script, attempts=4)
    async with swarm.daemon() as daemon:
        await daemon.settled()
        assert "the binding module" in (await daemon.ask("explain", subject="cut-short"))["reason"]
        assert "GB008" in (await daemon.ask("explain", subject="lost"))["reason"]
    feedback = re.findall(r"house rule: .*", (swarm.shared / "prompts").read_text())
    assert [words in line for words, line in zip(breaches, feedback, strict=True)] == [True] * 3
    assert swarm.status_of("double") == "proved"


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
        PASSING[conflicted["head"]["ref"]] = swarm, conflicted["head"]["sha"]
        await proved(daemon)
    assert (swarm.goal("double").aff, len(swarm.calls())) == (-9, 2)
    assert (swarm.repo.pull(superseded["number"])["merged"], [pull["number"] for pull in swarm.repo.pulls()]) == (
        False,
        [theirs],
    )


async def test_a_branch_is_deleted_though_its_last_rebuild_never_arrived(on, github):
    def drop_rebuilds(request):
        return None if b"feature/" in request.body and b"PACK" in request.body else proxy.forward(request)

    swarm = on(github, DOUBLE)
    async with swarm.daemon() as daemon:
        branch, proxy = (await opened(daemon, swarm, "prove(double)"))["head"]["ref"], swarm.repo.proxy
        proxy.intercept("POST", "git-receive-pack", drop_rebuilds, times=1000)
        merge_as_maintainer(swarm, "demotion", goal_files("double", aff=-10))
        await until_reason(daemon, "dispatch", "cannot push")
        merge_as_maintainer(swarm, "archive", goal_files("double", status="archived"))
        await until_reason(daemon, "dispatch", "nothing to publish")
    assert branch not in swarm.repo.branches()


async def test_a_pull_request_that_is_green_before_auto_merge_can_be_armed_is_merged(on, github):
    swarm = on(github, DOUBLE, goal_files("other", easy(1)))
    swarm.repo.proxy.before("POST", "/graphql$", lambda: pass_checks(swarm, swarm.repo.pulls()[0]))
    async with swarm.daemon() as daemon:
        await until(daemon, lambda: len(swarm.repo.pulls("all")) == 2)
        pass_checks(swarm, swarm.repo.pulls("all")[1])
        await proved(daemon, 2)


async def test_a_pull_request_that_gitea_keeps_putting_off_is_pushed_again(on, gitea, monkeypatch):
    monkeypatch.setattr(shepherd, "DEFERRAL_SECONDS", 1)
    swarm = on(gitea, DOUBLE, protect=False)
    rule = swarm.repo.proxy.reply("POST", "/merge$", 405, {"message": "Please try again later"}, times=10**6)
    async with swarm.daemon() as daemon:
        head = (await opened(daemon, swarm, "prove(double)"))["head"]
        await until(daemon, lambda: swarm.repo.branches()[head["ref"]] != head["sha"])
        monkeypatch.setattr(shepherd, "DEFERRAL_SECONDS", 60)
        rule.left = 0
        await proved(daemon)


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
        await until_reason(daemon, "dispatch", "its checks fail: gate")
        assert "its checks fail" in (await daemon.ask("explain", subject=f"#{pull['number']}"))["reason"]
        assert len(reruns()) == 2


async def test_a_head_that_someone_else_pushed_is_not_merged(on, host):
    swarm = on(host, DOUBLE)
    async with swarm.daemon() as daemon:
        pull = await opened(daemon, swarm, "prove(double)")
        foreign = swarm.repo.push(pull["head"]["ref"], {"library/Unsorry/Double.lean": theorem("double", EASY)})
        await until_reason(daemon, "dispatch", "someone else has pushed to its branch")
        swarm.repo.set_status(foreign, "gate", "success")
        await daemon.settled()
    assert (swarm.status_of("double"), swarm.repo.branches()[pull["head"]["ref"]]) == ("open", foreign)


async def test_a_proof_whose_pull_request_was_closed_is_kept_until_the_operator_retries(on, github):
    swarm = on(github, DOUBLE)
    async with swarm.daemon() as daemon:
        swarm.repo.close((await opened(daemon, swarm, "prove(double)"))["number"])
        await until_reason(daemon, "dispatch", "someone closed it")
        await daemon.ask("retry", goal="double")
        pass_checks(swarm, await opened(daemon, swarm, "prove(double)"))
        await proved(daemon)
    assert (len(swarm.calls()), len(swarm.repo.pulls("all"))) == (1, 2)


async def test_a_fork_takes_no_claims_works_its_shard_first_and_waits_for_a_maintainer(swarms, host):
    ids = [f"goal-{n}" for n in range(6)]
    upstream = host.create_repo(
        PROJECT | {k: v for n, id in enumerate(ids) for k, v in goal_files(id, easy(n)).items()}
    )
    fork = upstream.fork("stranger")
    swarm = swarms(fork, user="stranger")
    swarm.configure(fork={"upstream": upstream.name, "shards": 2, "max_waiting": 2}, identity={"agent": "guest"})
    shard = [id for id in ids if selection.cksum(id) % 2 == selection.cksum("guest") % 2]
    order = shard + [id for id in ids if id not in shard]
    swarm.proves_with(f'[ "$SWARMD_GOAL_ID" != {order[0]} ] && {PROVES}', workers=1, attempts=1, decompose=False)
    swarm.sources_with("true")
    status = await swarm.until_idle()
    assert [call[2] for call in swarm.calls()] == order[:3]
    assert "2 pull request(s) await a maintainer" in status["arms"]["prove"]["reason"]
    assert [pull["head"]["repo"]["full_name"] for pull in upstream.pulls()] == [fork.name] * 2
    assert (list(upstream.branches()), "claims" in fork.branches()) == (["main"], False)


async def test_translate_goals_are_counted_and_left_to_others(swarm):
    swarm.push(goal_files("words", phase="translate"))
    status = await swarm.until_idle(FakeClock())
    assert (status["pool"]["open"], "1 left to translators" in status["arms"]["prove"]["reason"]) == (1, True)


def test_a_dry_run_prints_each_write_and_makes_none(on, github):
    swarm = on(github, DOUBLE)
    swarm.configure(prove={"providers": ["tactics", "prover"]})
    lines = swarm.cli("prove", "--dry-run").stdout.splitlines()
    assert [line.split(":")[0].rsplit("-prove-")[0] for line in lines if line.startswith("would")] == [
        "would push refs/heads/claims",
        "would push refs/heads/feature/goal-double",
        "would open a pull request from feature/goal-double",
    ]
    assert (list(swarm.repo.branches()), swarm.repo.pulls(), swarm.state.exists()) == (["main"], [], False)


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
        await daemon.settled()
        swarm.repo.proxy.reply("GET", "/pulls", 500, times=10**6)
        with pytest.raises(Outage):
            await daemon.parts.pulls.refresh()  # as the dispatcher does
        assert "is open for it" in (await daemon.ask("explain", subject="double"))["reason"]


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
        await until_reason(daemon, "dispatch", objection)
    assert not swarm.repo.pull(1)["merged"]
