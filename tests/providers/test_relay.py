import contextlib

import anyio
import httpx
import pytest

from swarmd.providers.agents.listener import speaking_http
from swarmd.providers.agents.network import hosts_network
from swarmd.providers.agents.relay import ModelPath, Relay
from swarmd.providers.base import Ending
from swarmd.providers.service.client import MAX_BODY, RETRY_SECONDS, ModelService
from swarmd.providers.service.meter import Meter
from swarmd.providers.service.pricing import Prices, Tariff
from swarmd.runtime.http import http_client
from swarmd.store.budget import Usage
from tests.support.clock import FakeClock
from tests.support.models import KEY, CutOff, Fail, Hang, Raw, Say

BODY = {"model": "m", "stream": True, "max_tokens": 300}
OVERLOADED = Raw(b'event: error\ndata: {"type": "error", "error": {"type": "overloaded_error"}}\n\n')


@contextlib.asynccontextmanager
async def relayed(model, tokens=10**6, patience=60, prices=None):
    """Gives the run's connection to its model, and a client that plays the agent."""

    async def credentials(_rejected):
        return {"x-api-key": KEY}

    meter = Meter(Usage(5, tokens), Tariff(model.url, prices), lambda _line: None)
    async with http_client(patience) as client:
        service = ModelService(model.url, client, credentials, meter, FakeClock(skips=60))
        relay = Relay(service, ModelPath("/v1/messages", "max_tokens"))
        async with hosts_network(speaking_http(relay.serve)) as network:
            options = {"headers": {"x-api-key": relay.token}, "trust_env": False, "verify": False, "timeout": 60}
            async with httpx.AsyncClient(base_url=network.relay_url, **options) as agent:
                yield service, agent


async def test_only_the_model_route_with_the_runs_token_is_passed_on(model):
    async with relayed(model) as (_, agent):
        assert (await agent.post("/v1/messages", json=BODY, headers={"x-api-key": "other"})).status_code == 401
        for path in ("/v1/messages/batches", "/v1/files", "/v1/messages%2f..%2ffiles"):
            assert (await agent.post(path, json=BODY)).status_code == 404
        assert (await agent.get("/v1/messages")).status_code == 404
        assert model.asks == []
        assert model.strays == []
        assert (await agent.post("/v1/messages?beta=true", json=BODY)).is_success
    [ask] = model.asks
    assert ask.path == "/v1/messages?beta=true"
    assert ask.key == KEY
    assert agent.headers["x-api-key"] not in str(ask.headers)


async def test_requests_in_parallel_cannot_pass_the_cap_together(model):
    async with relayed(model, tokens=3500) as (service, agent), anyio.create_task_group() as tasks:
        for _ in range(8):
            tasks.start_soon(lambda: agent.post("/v1/messages", json=BODY))
    assert len(model.asks) == 3
    assert service.meter.used.tokens == 3150
    assert service.trouble.ending == Ending.EXHAUSTED


async def test_replies_without_usage_still_reach_the_cap(model):
    model.script = lambda _ask: [Raw(b'{"content": []}')]
    async with relayed(model, tokens=3500) as (service, agent):
        for _ in range(8):
            await agent.post("/v1/messages", json=BODY | {"system": "x" * 3000})
    assert len(model.asks) == 2
    assert 2600 < service.meter.used.tokens <= 3500


@pytest.mark.parametrize("step", [Hang(), OVERLOADED, Fail(529)])
async def test_trouble_lasts_until_the_model_answers_again(model, step):
    model.script = lambda _ask: [step]
    async with relayed(model, patience=0.5 if isinstance(step, Hang) else 60) as (service, agent):
        await agent.post("/v1/messages", json=BODY)
        assert service.trouble.ending is Ending.TRANSPORT
        model.script = lambda _ask: []
        await agent.post("/v1/messages", json=BODY)
    assert service.trouble is None
    assert service.meter.used.tokens == 1050


async def test_a_whole_reply_that_never_came_may_have_been_billed(model):
    model.script = lambda _ask: [Hang()]
    async with relayed(model, patience=0.5) as (service, agent):
        await agent.post("/v1/messages", json=BODY | {"stream": False})
    assert 300 < service.meter.used.tokens < 400


async def test_a_redirect_takes_the_key_nowhere(model):
    model.script = lambda _ask: [Fail(307, headers={"location": f"{model.url}/v1/messages"})]
    async with relayed(model) as (_, agent):
        assert (await agent.post("/v1/messages", json=BODY)).status_code == 502
    assert len(model.asks) == 1


@pytest.mark.parametrize(
    "junk",
    [b"\xff\r\n\r\n", b"x" * 70_000, f"POST / HTTP/1.1\r\ncontent-length: {MAX_BODY + 1}\r\n\r\n".encode()],
    ids=["binary", "endless head", "oversized"],
)
async def test_a_malformed_request_ends_only_its_own_connection(model, junk):
    async with relayed(model) as (_, agent):
        async with await anyio.connect_tcp("127.0.0.1", agent.base_url.port) as raw:
            await raw.send(junk)
            with contextlib.suppress(anyio.BrokenResourceError):
                assert b" 200 " not in b"".join([chunk async for chunk in raw])
        assert (await agent.post("/v1/messages", json=BODY)).is_success


async def test_the_output_limit_is_lowered_to_what_is_left_and_then_the_request_is_refused(model):
    model.input, model.output = 10, 30_000
    body = BODY | {"max_tokens": 128_000, "thinking": {"type": "enabled", "budget_tokens": 100_000}}
    async with relayed(model, prices=Prices(input=0, output=100)) as (service, agent):
        statuses = [(await agent.post("/v1/messages", json=body)).status_code for _ in range(2)]
    assert statuses == [200, 400]
    assert model.asks[0].limit == 50_000
    assert model.asks[0].body["thinking"]["budget_tokens"] == 25_000
    assert service.meter.used.usd == pytest.approx(3)


@pytest.mark.parametrize("step", [Fail(529), Fail(429), OVERLOADED])
async def test_once_the_model_has_answered_a_failure_is_waited_out_for_some_minutes(model, step):
    async with relayed(model) as (service, agent):
        await agent.post("/v1/messages", json=BODY)
        started = service.clock.now()
        model.script = lambda _ask: [step if service.clock.now() < started + 100 else Say("Back.")]
        assert "Back." in (await agent.post("/v1/messages", json=BODY)).text

        started, model.script = service.clock.now(), lambda _ask: [step]
        for _ in range(3):  # the agent's own retries do not start the wait again
            assert "error" in (await agent.post("/v1/messages", json=BODY)).text
    assert RETRY_SECONDS - 30 <= service.clock.now() - started <= RETRY_SECONDS
    assert service.meter.used.tokens == 2 * 1050


async def test_a_reply_that_is_cut_off_is_charged_no_more_than_its_limit(model):
    model.script = lambda _ask: [CutOff(Say("Half"))]
    async with relayed(model) as (service, agent):
        with pytest.raises(httpx.RemoteProtocolError):
            await agent.post("/v1/messages", json=BODY)
    assert service.meter.used.tokens == 1000 + 300
    assert service.trouble.ending is Ending.TRANSPORT


@pytest.mark.parametrize(
    "more",
    [
        {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
        {"tools": [{"type": "code_execution_20250825"}]},
        {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]},
        {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]},
        {"mcp_servers": [{"url": "https://example.invalid"}]},
        {"messages": [{"content": [{"type": "image", "source": {"type": "url", "url": "https://example.invalid"}}]}]},
        {"input": [{"content": [{"type": "input_file", "file_url": "https://example.invalid"}]}]},
        {"previous_response_id": "resp_1"},
        {"model": "vendor/model:online"},
    ],
)
async def test_what_would_make_the_service_reach_out_is_refused(model, more):
    async with relayed(model) as (_, agent):
        reply = await agent.post("/v1/messages", json=BODY | more)
    assert reply.status_code == 400
    assert "not relayed" in reply.text
    assert model.asks == []


async def test_an_address_in_a_tools_own_arguments_is_only_text(model):
    use = {"type": "tool_use", "input": {"url": "https://example.invalid", "tools": [{"type": "hammer"}]}}
    async with relayed(model) as (_, agent):
        assert (await agent.post("/v1/messages", json=BODY | {"messages": [{"content": [use]}]})).is_success
