import json
import socket
from dataclasses import replace

import pytest

from swarmd.errors import ConfigError
from swarmd.lean.server import LeanKilled
from swarmd.providers.base import Ending, Task
from swarmd.providers.model import MAX_BODY
from swarmd.store.budget import Metering, Usage
from tests.support.agents import provider
from tests.support.models import KEY, Call, Fail, Hang, Raw, Run, Say, Write, usage_limit


async def lean(answer):
    return None if answer == "right\n" else f"error in {answer}"


async def test_errors_go_back_to_the_model_until_its_answer_passes(bench, model):
    steps = [Say("```lean\nwrong\n```"), Say(""), Say("<think>```lean\n</think>So:\n```lean4\nright\n```")]
    outcome = await bench.run("openai", steps, {"efforts": ["low", "high"], "body": {"seed": 1}}, check=lean)

    assert outcome.ending == Ending.DONE
    assert outcome.usage == Usage(0, 3150)
    assert outcome.effort == "low"
    assert bench.space.output.read_text() == "right\n"
    assert "error in wrong" in model.asks[1].prompt
    assert model.asks[0].body.items() >= {"model": "scripted", "reasoning_effort": "low", "seed": 1}.items()
    assert "tools" not in model.asks[0].body


async def test_it_gives_up_after_its_attempts_and_leaves_the_last_answer(bench, model):
    steps = [Write("Proof.lean", f"wrong {n}") for n in range(9)]
    outcome = await bench.run("openai", steps, {"attempts": 2}, check=lean)
    assert outcome.ending == Ending.FAILED
    assert outcome.detail == "error in wrong 1\n"
    assert len(model.asks) == 2
    assert bench.space.output.read_text() == "wrong 1\n"


async def test_an_outage_leaves_no_refused_answer_to_count_against_the_goal(bench):
    outcome = await bench.run("openai", [Write("Proof.lean", "wrong"), Fail(429)], check=lean)
    assert outcome.ending == Ending.USAGE_LIMIT
    assert outcome.usage == Usage(0, 1050)
    assert not bench.space.output.exists()


async def test_an_answer_stands_when_it_is_the_verifier_that_is_out(bench):
    async def killed(_answer):
        raise LeanKilled("Lean was killed")

    outcome = await bench.run("openai", [Write("Proof.lean", "unjudged")], check=killed)
    assert outcome.ending == Ending.DONE
    assert bench.space.output.read_text() == "unjudged\n"


async def test_a_repair_edits_the_checkout_through_a_shell_without_network_or_key(bench, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    space = replace(bench.space, output=bench.space.root / "out.json")
    steps = [
        Run(f"echo fixed > a; env; wc -c < {model.key_file}; echo > /dev/tcp/127.0.0.1/{model.server_port}"),
        Run("seq 100000"),
        Call("browse", {}),
        Write("out.json", "{}"),
        Say("I ran\n```\nmake\n```"),
    ]
    settings, schema = {"readable": [model.key_file.parent]}, {"title": "Repair"}
    outcome = await bench.run("openai", steps, settings, task=Task.REPAIR, workspace=space, schema=schema)

    assert outcome.ending is Ending.DONE
    assert (space.root / "a").read_text() == "fixed\n"
    assert space.output.read_text() == "{}"
    first, long, unknown, _ = model.asks[-1].results
    assert "Connection refused" in first
    assert first.endswith("[exit 1]")
    assert "OPENAI_API_KEY" not in first
    assert f"\n{len(KEY) + 1}\n" not in first
    assert long.startswith("1\n2\n")
    assert "100000" in long
    assert len(long) < 17_000
    assert "only tool" in unknown
    assert json.dumps(schema) in model.asks[0].prompt


@pytest.mark.parametrize("link", ["mkdir out; ln -s {}/answer.json out/", "ln -s {} out"])
async def test_the_answer_is_never_written_through_a_link(bench, link):
    target = bench.folder / "answer.json"
    target.write_text("mine")
    space = replace(bench.space, output=bench.space.root / "out/answer.json")
    await bench.run("openai", [Run(link.format(bench.folder)), Say("{}")], task=Task.REVIEW, workspace=space)
    assert (space.output.is_symlink() or space.output.resolve() == target) == (link == "ln -s {} out")
    assert target.read_text() == "mine"


@pytest.mark.parametrize(
    ("settings", "allowance"),
    [
        ({"max_turns": 3}, Usage(5, 10**6)),
        ({}, Usage(5, 3500)),
        ({"prices": {"input": 100, "output": 2000}}, Usage(0.7, 10**6)),
    ],
)
async def test_it_stops_at_its_turns_and_its_cap(bench, model, settings, allowance):
    outcome = await bench.run("openai", [Run("true")] * 9, settings, task=Task.REVIEW, allowance=allowance)
    assert outcome.ending == Ending.EXHAUSTED
    assert outcome.usage.tokens == 3150


async def test_a_reply_is_limited_to_what_the_allowance_can_pay_for(bench, model):
    await bench.run("openai", [], {"prices": {"input": 0, "output": 1000}}, allowance=Usage(0.5, 10**6))
    assert model.asks[0].body["max_tokens"] == 500


@pytest.mark.parametrize(("cost", "usage"), [(0.25, Usage(0.25, 1050)), (0, Usage(0, 1050)), (None, None)])
async def test_a_reported_cost_is_used_and_a_missing_one_is_unknown(bench, model, cost, usage):
    model.cost = cost
    assert (await bench.run("openai", [], {"reports_cost": True})).usage == usage


@pytest.mark.parametrize(
    ("step", "ending", "requests"),
    [
        (Fail(401, f"Bad key {KEY}"), Ending.AUTH, 1),
        (usage_limit(2_000_000_000), Ending.USAGE_LIMIT, 1),
        (Fail(400, "maximum context length"), Ending.EXHAUSTED, 1),
        (Fail(404, "no such model"), Ending.TRANSPORT, 1),
        (Fail(503), Ending.TRANSPORT, 3),
        (Raw(b"<html>"), Ending.TRANSPORT, 3),
    ],
)
async def test_a_refusal_gets_its_class_and_costs_nothing(bench, model, step, ending, requests):
    outcome = await bench.run("openai", [step])
    assert outcome.ending == ending
    assert outcome.usage == Usage()
    assert len(model.asks) == requests
    assert outcome.resets_at == (2_000_000_000 if ending is Ending.USAGE_LIMIT else None)


async def test_a_refused_connection_is_an_outage_that_costs_nothing(bench):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        outcome = await bench.run("openai", settings={"base_url": url})
    assert outcome.ending == Ending.TRANSPORT
    assert outcome.usage == Usage()


async def test_an_endless_or_missing_reply_is_an_outage_of_unknown_cost(bench):
    for step, seconds in ((Raw(b" " * (MAX_BODY + 1)), 60), (Hang(), 0.3)):
        outcome = await bench.run("openai", [step], seconds=seconds)
        assert outcome.ending == Ending.TRANSPORT
        assert outcome.usage is None


async def test_a_timeout_while_working_is_the_works_failure(bench):
    outcome = await bench.run("openai", [Run("sleep 600")], task=Task.REPAIR, seconds=1.5)
    assert outcome.ending == Ending.FAILED
    assert outcome.usage == Usage(0, 1050)


async def test_the_usual_key_is_not_sent_to_another_address(bench, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    model.keys = {""}
    assert (await bench.run("openai", [], {"api_key": None})).ending is Ending.DONE


async def test_metering_follows_what_is_known_of_the_cost(bench, model):
    assert provider(model.table("openai")).metering is Metering.TOKENS
    assert provider(model.table("openai", prices={"input": 1, "output": 2})).metering is Metering.USD
    assert provider(model.table("openai", base_url="https://openrouter.ai/api/v1")).metering is Metering.USD
    with pytest.raises(ConfigError, match=r"providers\.mine\.api_key"):
        provider({"kind": "openai", "model": "m"})
