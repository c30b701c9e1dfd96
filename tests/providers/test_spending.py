import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from swarmd.errors import Outage
from swarmd.providers import runner
from swarmd.runtime.programs import find_program
from swarmd.store import leases
from tests.support.clock import FakeClock
from tests.support.lean import ROOT
from tests.support.models import KEY, KINDS, PROGRAMS, Fail, Run, Say, Write, usage_limit
from tests.support.swarm import (
    EASY,
    FALSE,
    PROVES,
    SWARMD,
    WAITS,
    at_rest,
    candidate,
    easy,
    goal_files,
    survivors,
    theorem,
    until,
)
from tests.support.users import as_user, lend_checker

MODULE = "library/Unsorry/Double.lean"


def eight_goals_and_money_for_three(swarm):
    swarm.push(*(goal_files(f"goal-{n}", easy(n)) for n in range(8)))
    swarm.proves_with(f"{WAITS}; {PROVES}", provider={"usd_per_run": 1}, workers=8)
    swarm.configure(budget={"day_usd": 3.5}, lean={"host_memory_mb": 10**6})


async def test_with_eight_workers_and_a_cap_that_pays_for_three_runs_three_start(swarm):
    eight_goals_and_money_for_three(swarm)
    clock = FakeClock()
    async with swarm.daemon(clock) as daemon:
        for _ in range(3):
            await swarm.arrival()
        await until(daemon, lambda: len(daemon.prove_arm.working) == 3)
        swarm.release(3)
        await daemon.lifecycle.settled()
        status = await daemon.ask("status")
        assert len(swarm.calls()) == 3
        assert status["pool"]["proved"] == 3
        assert status["spend"]["usd"] == {"used": 3, "cap": 3.5}
        assert status["providers"]["prover"]["until"] == clock.now() + 86400
        assert "budget.day_usd" in status["arms"]["prove"]["reason"]

        clock.advance(86401)
        await swarm.arrival()


async def test_the_cap_holds_across_kill_9_and_free_providers_go_on(swarm):
    eight_goals_and_money_for_three(swarm)
    daemon = swarm.start()
    for _ in range(3):
        await swarm.arrival()
    children = daemon.descendants()
    daemon.kill()
    assert survivors(children) == []

    swarm.configure(prove={"providers": ["prover", "tactics"], "workers": 2})
    assert swarm.cli("run", "--until-idle", "--json").json["proved"] == 8
    paid = [run for run in swarm.cli("runs", "--json").json["runs"] if run["provider"] == "prover"]
    assert [(run["outcome"], run["charged_usd"]) for run in paid] == [("killed", 1)] * 3
    assert len(swarm.calls()) == 3


async def test_a_goal_that_has_used_its_cap_is_given_up_on(swarm):
    swarm.push(goal_files("hard"))
    swarm.proves_with("exit 1", provider={"usd_per_run": 2})
    swarm.configure(budget={"goal_usd": 5})
    clock = FakeClock()
    await swarm.until_idle(clock)
    clock.advance(10**6)
    reason = (await swarm.until_idle(clock))["arms"]["prove"]["reason"]
    assert "given up on" in reason
    assert "budget.goal_usd" in reason
    assert len(swarm.calls()) == 2


async def test_low_disk_holds_new_work_and_says_so(swarm):
    swarm.push(goal_files("double"))
    swarm.proves_with(PROVES)
    swarm.configure(disk={"min_free_mb": 10**9})
    with pytest.raises(Outage, match=r"disk\.min_free_mb"):
        await swarm.until_idle()
    assert swarm.calls() == []


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.long
async def test_each_real_agent_sources_a_goal_and_proves_it_as_an_ordinary_user(swarm, model, lean, kind):
    def script(ask):
        if "Propose up to" in ask.prompt:
            return [Write("candidates.jsonl", json.dumps(candidate(3)) + "\n")]
        proof = Write("library/Unsorry/Times3.lean", candidate(3)["lean"])
        return [proof] if kind == "openai" else [proof, Run("lake build Unsorry.Times3 2>&1; env"), Say("Done.")]

    model.script = script
    table = model.table(kind, api_key={"env": "MODEL_KEY"})
    table |= {"program": Path(table["program"]).resolve()} if "program" in table else {}
    swarm.configure(providers={"agent": table}, prove={"providers": ["agent"]}, cache_dir="cache")
    swarm.configure(sourcing={"enabled": True, "provider": "agent", "cycles_per_day": 1})
    toolchain = await lend_checker(lean, swarm.folder / "cache")
    needed = [toolchain.prefix, Path(sys.base_prefix), Path(sys.prefix), ROOT / "swarmd", PROGRAMS.resolve().parent]
    user = as_user(swarm.folder, [*needed, find_program("node").resolve().parent])

    def run(*command):
        env = {"HOME": str(swarm.folder), "MODEL_KEY": KEY}
        return subprocess.run([*user, *command], env=env, stdout=subprocess.PIPE, text=True, check=True).stdout

    assert run("id", "-u") != "0\n"
    run(SWARMD, "run", "--until-idle")
    assert run("git", "-C", "origin.git", "show", "main:library/Unsorry/Times3.lean") == candidate(3)["lean"]
    assert "provider≜agent; model≜" in run("git", "-C", "origin.git", "grep", "provider", "main", "--", "library")
    assert kind == "openai" or "Build completed successfully" in model.asks[-1].results[-1]
    runs = json.loads(run(SWARMD, "runs", "--json"))["runs"]
    assert [(each["task"], each["outcome"], each["tokens"] > 0) for each in runs] == [
        ("prove", "proved", True),
        ("source", "sourced", True),
    ]
    transcript = run(SWARMD, "runs", runs[0]["id"][-8:])
    assert "Prove one Lean 4 theorem" in transcript
    assert KEY not in transcript


async def test_attempts_climb_the_effort_ladder(swarm, model):
    model.script = lambda ask: [Write(MODULE, theorem("double", EASY, "omega" if len(model.asks) > 4 else "skip"))]
    swarm.push(goal_files("double"))
    swarm.configure(providers={"agent": model.table("codex")}, prove={"providers": ["agent"]})
    await swarm.until_idle()
    assert [run["effort"] for run in reversed(swarm.cli("runs", "--json").json["runs"])] == ["medium", "high", "xhigh"]


async def test_a_usage_limit_pauses_the_provider_until_its_reset_across_restarts(swarm, model):
    clock = FakeClock(skips=0)
    resets_at = int(clock.now()) + 7200
    model.script = lambda ask: [usage_limit(resets_at)]
    tip = swarm.push(goal_files("double"))
    swarm.configure(providers={"agent": model.table("codex")}, prove={"providers": ["agent"]})
    for _ in range(2):
        async with swarm.daemon(clock) as daemon:
            assert "agent is paused: usage-limit" in (await at_rest(daemon, "prove")).reason
            status = await daemon.ask("status")
    assert status["providers"]["agent"]["until"] == resets_at
    assert status["spend"]["runs"]["used"] == 0
    assert len(model.asks) == 1
    assert swarm.repo.fetch() == tip


async def test_a_bad_key_is_the_providers_fault_and_not_the_goals(swarm, model):
    model.script = lambda ask: [Fail(401, f"Incorrect API key: {KEY}")]
    tip = swarm.push(goal_files("double"))
    swarm.configure(providers={"agent": model.table("openai")}, prove={"providers": ["agent"]})
    result = swarm.cli("run", "--until-idle", expect=3)
    assert "agent is paused: auth" in result.stderr
    assert KEY not in result.stderr
    assert swarm.repo.fetch() == tip


async def test_a_paid_answer_keeps_its_claim_until_it_has_been_judged(swarm):
    swarm.push(goal_files("double"))
    swarm.proves_with(f"{WAITS}; {PROVES}")
    async with swarm.daemon() as daemon:
        await swarm.arrival()
        await daemon.ask("pause", target="prove")
        await daemon.store.run(leases.release_own)  # as when the clock jumps past the lease's end
        swarm.release()
        await until(daemon, lambda: not daemon.prove_arm.working and daemon.prove_arm.is_settled)
        assert swarm.status_of("double") == "open"
        assert len(swarm.claims()) == 1
        await daemon.ask("resume", target="prove")
        await daemon.lifecycle.settled()
    assert swarm.status_of("double") == "proved"
    assert len(swarm.calls()) == 1
    assert swarm.claims() == []


async def test_a_paid_answer_that_the_disk_has_no_room_for_is_still_used(swarm):
    swarm.push(goal_files("double"))
    swarm.proves_with(PROVES)
    (folder := swarm.state / "spool" / "prove").mkdir(parents=True)
    (folder / f".double.json.{os.getpid()}").symlink_to("/dev/full")
    async with swarm.daemon() as daemon:
        await daemon.lifecycle.settled()
    assert swarm.status_of("double") == "proved"
    assert len(swarm.calls()) == 1


async def test_a_run_that_outgrows_its_workspace_is_ended(swarm, monkeypatch):
    monkeypatch.setattr(runner, "WEIGHING_SECONDS", 0.1)
    swarm.push(goal_files("double"))
    swarm.proves_with(f"head -c 3M /dev/zero > ballast; {WAITS}", attempts=1, decompose=False)
    swarm.configure(disk={"workspace_mb": 2})
    assert "disk.workspace_mb" in (await swarm.until_idle())["arms"]["prove"]["reason"]


async def test_what_is_left_of_a_goals_cap_still_pays_for_its_split(swarm, model):
    model.input, model.output = 10, 4500
    swarm.push(goal_files("hard", FALSE))
    table = model.table("openai", prices={"input": 0, "output": 1000}, attempts=1)
    swarm.configure(providers={"agent": table}, prove={"providers": ["agent"]}, budget={"goal_usd": 16})
    await swarm.until_idle()
    runs = swarm.cli("runs", "--json").json["runs"]
    assert [(run["task"], run["charged_usd"]) for run in runs] == [("decompose", 2.5), *[("prove", 4.5)] * 3]
    assert "charged $2.5000 for 10 tokens in" in swarm.cli("runs", runs[0]["id"]).stdout


@pytest.mark.parametrize("message", ["the request exceeds the available context size", "Blocked by content policy"])
async def test_a_prompt_that_no_model_saw_neither_demotes_its_goal_nor_pauses_the_provider(swarm, model, message):
    model.script = lambda ask: [Fail(400, message) if "unseen" in ask.prompt else Say("omega")]
    swarm.push(goal_files("unseen", easy(1)), goal_files("wanted", easy(2)))
    swarm.configure(providers={"agent": model.table("openai")}, prove={"providers": ["agent"], "workers": 1})
    status = await swarm.until_idle()
    assert swarm.status_of("wanted") == "proved"
    assert swarm.goal("unseen").aff == 0
    assert message in status["arms"]["prove"]["reason"]
    assert status["spend"]["runs"]["used"] == 1


async def test_a_free_model_is_charged_nothing_and_gets_the_prompt_of_a_prover(swarm, model):
    model.script = lambda _ask: [Say(f"Plan.\n```lean4\n{theorem('double', EASY, 'omega')}```")]
    swarm.push(goal_files("double"))
    table = model.table("openai", model="gpt-5.5", free=True, samples=8, samples_at_once=1)
    swarm.configure(providers={"local": table}, prove={"providers": ["local"]})
    status = await swarm.until_idle()
    assert status["pool"]["proved"] == 1
    assert [status["spend"][unit]["used"] for unit in ("usd", "tokens", "runs")] == [0, 0, 0]
    assert model.asks[0].prompt.startswith(f"Complete the following Lean 4 code:\n\n```lean4\ntheorem double {EASY}")
