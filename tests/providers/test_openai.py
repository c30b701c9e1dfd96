import json
import socket
from dataclasses import replace

import anyio
import pytest

from swarmd.errors import ConfigError
from swarmd.lean.server import LeanKilled
from swarmd.providers.base import Ending, Judgement, Task
from swarmd.providers.service.client import MAX_BODY
from swarmd.runtime.tasks import alongside
from swarmd.store.budget import Metering, Usage
from tests.support.agents import provider
from tests.support.models import KEY, Call, CutOff, Fail, Hang, Raw, Refuse, Run, Say, Write, usage_limit


async def lean(answers):
    return Judgement("right\n") if "right\n" in answers else Judgement(None, f"error in {answers[0]}")


async def test_errors_go_back_to_the_model_until_its_answer_passes(bench, model):
    steps = [Say("```lean\nwrong\n```"), Say(""), Say("<think>```lean\n</think>So:\n```lean4\nright\n```")]
    outcome = await bench.run("openai", steps, {"efforts": ["low", "high"], "body": {"seed": 1}}, judge=lean)

    assert outcome.ending == Ending.DONE
    assert outcome.usage == Usage(0, 3150)
    assert outcome.effort == "low"
    assert bench.space.output.read_text() == "right\n"
    assert "error in wrong" in model.asks[1].prompt
    assert model.asks[0].body.items() >= {"model": "scripted", "reasoning_effort": "low", "seed": 1}.items()
    assert "tools" not in model.asks[0].body


async def test_it_gives_up_after_its_attempts_and_leaves_the_last_answer(bench, model):
    steps = [Write("Proof.lean", f"wrong {n}") for n in range(9)]
    outcome = await bench.run("openai", steps, {"attempts": 2}, judge=lean)
    assert outcome.ending == Ending.FAILED
    assert outcome.detail == "error in wrong 1\n"
    assert len(model.asks) == 2
    assert bench.space.output.read_text() == "wrong 1\n"


async def test_an_outage_does_not_count_against_the_goal_and_leaves_the_last_answer(bench):
    outcome = await bench.run("openai", [Write("Proof.lean", "wrong"), Fail(429)], judge=lean)
    assert outcome.ending == Ending.USAGE_LIMIT
    assert outcome.usage == Usage(0, 1050)
    assert not outcome.counts_against_the_work
    assert bench.space.output.read_text() == "wrong\n"


async def test_an_answer_stands_when_it_is_the_verifier_that_is_out(bench):
    async def killed(_answer):
        raise LeanKilled("Lean was killed")

    outcome = await bench.run("openai", [Write("Proof.lean", "unjudged")], judge=killed)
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
    assert "not a call of a tool" in unknown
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
        ({"prices": {"input": 100, "output": 100}}, Usage(0.4, 10**6)),
    ],
)
async def test_it_stops_at_its_turns_and_its_cap(bench, model, settings, allowance):
    outcome = await bench.run("openai", [Run("true")] * 9, settings, task=Task.REVIEW, allowance=allowance)
    assert outcome.ending == Ending.EXHAUSTED
    assert outcome.usage.tokens == 3150


async def test_a_reply_is_limited_to_what_the_allowance_can_pay_for(bench, model):
    await bench.run("openai", [], {"prices": {"input": 0, "output": 1000}}, allowance=Usage(0.5, 10**6))
    assert model.asks[0].body["max_tokens"] == 500


@pytest.mark.parametrize(
    ("cost", "usage"), [(0.25, Usage(0.25, 1050)), (0, Usage(0, 1050)), (None, Usage(0.025, 1050))]
)
async def test_a_reported_cost_is_used_and_a_missing_one_is_taken_to_be_high(bench, model, cost, usage):
    model.cost = cost
    assert (await bench.run("openai", [], {"reports_cost": True})).usage == usage


@pytest.mark.parametrize(
    ("step", "ending", "requests"),
    [
        (Fail(401, f"Bad key {KEY}"), Ending.AUTH, 1),
        (usage_limit(2_000_000_000), Ending.USAGE_LIMIT, 1),
        (Fail(400, "maximum context length"), Ending.EXHAUSTED, 7),  # with ever shorter replies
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


async def test_an_endless_or_missing_reply_is_an_outage_that_costs_at_most_that_reply(bench):
    for step, seconds in ((Raw(b" " * (MAX_BODY + 1)), 60), (Hang(), 0.3)):
        outcome = await bench.run("openai", [step], {"body": {"stream": False}}, seconds=seconds)
        assert outcome.ending == Ending.TRANSPORT
        assert 16_384 < outcome.usage.tokens < 17_000


async def test_a_timeout_while_working_is_the_works_failure(bench):
    outcome = await bench.run("openai", [Run("sleep 600")], task=Task.REPAIR, seconds=1.5)
    assert outcome.ending == Ending.FAILED
    assert outcome.usage == Usage(0, 1050)


async def test_the_usual_key_is_not_sent_to_another_address(bench, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    model.keys = {""}
    assert (await bench.run("openai", [], {"api_key": None})).ending is Ending.DONE


@pytest.mark.parametrize(
    ("settings", "metering", "said"),
    [
        ({}, Metering.TOKENS, "bound by the token caps alone"),
        ({"free": True}, Metering.FREE, "marked as free"),
        ({"model": "gpt-5.5"}, Metering.USD, "at the price table's rates"),
        ({"prices": {"input": 1, "output": 2}}, Metering.USD, "at its `prices`"),
        ({"base_url": "https://api.openai.com/v1"}, Metering.USD, "priced high"),
        ({"base_url": "https://openrouter.ai/api/v1"}, Metering.USD, "what each reply says"),
    ],
)
async def test_metering_follows_what_is_known_of_the_cost(model, settings, metering, said):
    made = provider(model.table("openai", **settings))
    assert made.metering() is metering
    assert said in made.describe_charges()


async def test_the_vendors_address_needs_a_key(bench):
    with pytest.raises(ConfigError, match=r"providers\.mine\.api_key"):
        provider({"kind": "openai", "model": "m"})


async def test_doctor_asks_the_server_for_its_models(bench, model):
    assert "the server has scripted" in await provider(model.table("openai")).examine(None)
    with pytest.raises(ConfigError, match="has no scriptd, but scripted, other"):
        await provider(model.table("openai", model="scriptd")).examine(None)
    model.keys.clear()
    with pytest.raises(ConfigError, match="HTTP 401"):
        await provider(model.table("openai")).examine(None)
    assert model.asks == []


@pytest.mark.parametrize("address", ["socks5://127.0.0.1:{}", "socks://user:hidden@127.0.0.1:{}"])
async def test_a_socks_proxy_that_does_not_work_is_an_outage(bench, monkeypatch, address):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("all_proxy", address.format(closed.getsockname()[1]))
        outcome = await bench.run("openai", [])
    assert outcome.ending is Ending.TRANSPORT
    assert "hidden" not in outcome.detail


async def test_a_socks_proxy_that_hangs_up_is_an_outage(bench, monkeypatch):
    async def hang_up(stream):
        await stream.receive()
        await stream.aclose()

    async with (
        await anyio.create_tcp_listener(local_host="127.0.0.1") as proxy,
        alongside(lambda: proxy.serve(hang_up)),
    ):
        monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{proxy.extra(anyio.abc.SocketAttribute.local_port)}")
        assert (await bench.run("openai", [])).ending is Ending.TRANSPORT


@pytest.mark.parametrize(
    "body",
    [
        b'data: {"choices": [{"delta": {"role": "assistant"}}]}\n\ndata: {"error": {"message": "Overloaded"}}\n\n',
        b'{"code": 500, "msg": "404 NOT_FOUND"}',
    ],
)
async def test_a_reply_in_which_no_model_has_said_anything_is_no_attempt_and_costs_nothing(bench, body):
    outcome = await bench.run("openai", [Raw(body)])
    assert not outcome.is_attempt
    assert outcome.usage == Usage()


@pytest.mark.parametrize("body", [b'{"choices": [{"message": {"content": "The proo', b": PROCESSING\n\n"])
async def test_a_reply_that_ends_before_its_first_event_may_have_been_billed(bench, body):
    assert (await bench.run("openai", [Raw(body)])).usage.tokens >= 1000


async def test_a_thought_that_was_cut_off_never_reaches_lean(bench, model):
    judged = []

    async def judge(answers):
        judged.extend(answers)
        return await lean(answers)

    cut_off = Say("Let me try\n```lean\ndraft\n```\nHm, no", finish_reason="length")
    assert (await bench.run("openai", [cut_off, Say("```lean\nright\n```")], judge=judge)).ending is Ending.DONE
    assert judged == ["right\n"]
    assert "cut off" in model.asks[1].prompt
    assert "draft" not in json.dumps(model.asks[1].body)


async def test_a_stream_that_breaks_in_a_conversation_is_asked_for_again(bench, model):
    broken = [CutOff(Say("```lean\nri"))]
    model.script = lambda ask: [Say("wrong"), broken.pop() if broken and ask.turn else Say("```\nright\n```")]
    assert (await bench.run("openai", judge=lean)).ending is Ending.DONE


async def test_a_refusal_of_the_content_is_no_attempt(bench):
    outcome = await bench.run("openai", [Refuse()])
    assert outcome.ending is Ending.FAILED
    assert not outcome.is_attempt


@pytest.mark.parametrize(
    ("accepts", "complaint"),
    [
        (
            lambda ask: "max_tokens" not in ask.body and ask.limit == 16_384,
            "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        ),
        (
            lambda ask: ask.limit == 4096 - 116,
            "This model's maximum context length is 4096 tokens. You asked for 16500 (116 in the messages).",
        ),
        (lambda ask: 3800 < ask.limit < 4096, "max_tokens=16384 cannot be greater than max_model_len=4096."),
        (lambda ask: ask.limit == 8000, "max_tokens is too large: 16384. This model supports at most 8000 tokens."),
        (lambda ask: "stream_options" not in ask.body, "Unrecognized request argument supplied: stream_options"),
        (lambda ask: not ask.body["stream"], "Your organization must be verified to stream this model."),
        (lambda ask: "tools" not in ask.body, "scripted does not support tools"),
        (
            lambda ask: ask.path == "/v1/responses" and ask.body["tools"][0]["name"] == "shell",
            "Function tools with reasoning_effort are not supported here. Please use /v1/responses instead.",
        ),
    ],
)
async def test_a_request_is_put_into_the_form_that_the_server_asks_for(bench, model, accepts, complaint):
    model.script = lambda ask: [Say("{}")] if accepts(ask) else [Fail(400, complaint)]
    outcome = await bench.run("openai", task=Task.REVIEW)
    assert outcome.ending is Ending.DONE
    assert outcome.usage == Usage(0, 1050)
    assert len(model.asks) == 2


async def test_tools_work_through_the_responses_api(bench, model):
    outcome = await bench.run("openai", [Run("echo hello"), Say("{}")], {"api": "responses"}, task=Task.REVIEW)
    assert outcome.ending is Ending.DONE
    assert model.asks[-1].results == ["hello\n\n[exit 0]"]
    assert model.asks[-1].body["max_output_tokens"] == 16_384


async def test_the_operators_body_wins_but_for_the_prompt_and_the_cap(bench, model):
    body = {"max_completion_tokens": 9000, "reasoning_effort": "none", "messages": [], "top_k": 20}
    await bench.run("openai", [], {"body": body}, allowance=Usage(5, 5000))
    assert model.asks[0].body.items() >= {"reasoning_effort": "none", "top_k": 20}.items()
    assert 4900 < model.asks[0].body["max_completion_tokens"] < 5000
    assert "max_tokens" not in model.asks[0].body
    assert model.asks[0].prompt == "Prove it."


async def test_a_prompt_that_does_not_fit_the_context_is_not_sent_and_is_no_attempt(bench, model):
    outcome = await bench.run("openai", [], {"context_tokens": 2048}, prompt="long " * 2000)
    assert outcome.ending is Ending.EXHAUSTED
    assert not outcome.is_attempt
    assert model.asks == []


async def test_samples_are_independent_and_stop_at_the_first_that_is_accepted(bench, model):
    model.script = lambda _ask: [Say(f"```lean4\n{'right' if len(model.asks) == 7 else len(model.asks)}\n```")]
    outcome = await bench.run("openai", settings={"samples": 32, "samples_at_once": 1, "free": True}, judge=lean)
    assert outcome.ending is Ending.DONE
    assert bench.space.output.read_text() == "right\n"
    assert [len(ask.items) for ask in model.asks] == [1] * 7
    assert model.asks[0].limit == 32_768


async def test_samples_in_parallel_cannot_pass_the_cap_together(bench, model):
    model.output = 30_000
    outcome = await bench.run("openai", [Say("wrong")], {"samples": 32}, judge=lean, allowance=Usage(5, 100_000))
    assert outcome.ending is Ending.EXHAUSTED
    assert 90_000 < outcome.usage.tokens <= 100_000
