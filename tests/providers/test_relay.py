import contextlib

import anyio
import httpx
import pytest

from swarmd.providers.base import Ending
from swarmd.providers.model import MAX_BODY, Meter, Prices
from swarmd.providers.relay import Relay
from swarmd.runtime.clock import Clock
from swarmd.store.budget import Usage
from tests.support.models import KEY, Fail, Hang, Raw

BODY = {"model": "m", "stream": True}


@contextlib.asynccontextmanager
async def relayed(model, tokens=10**6, patience=60):
    async def credentials(_rejected):
        return {"x-api-key": KEY}

    relay = Relay(model.url, "/v1/messages", credentials, Meter(Usage(5, tokens), None), Clock())
    async with relay.serving(patience):
        options = {"headers": {"x-api-key": relay.token}, "trust_env": False, "verify": False, "timeout": 60}
        async with httpx.AsyncClient(base_url=relay.url, **options) as agent:
            yield relay, agent


async def test_only_the_model_route_with_the_runs_token_is_passed_on(model):
    async with relayed(model) as (relay, agent):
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
    assert relay.token not in str(ask.headers)


async def test_requests_in_parallel_cannot_pass_the_cap_together(model):
    async with relayed(model, tokens=3500) as (relay, agent), anyio.create_task_group() as tasks:
        for _ in range(8):
            tasks.start_soon(lambda: agent.post("/v1/messages", json=BODY))
    assert len(model.asks) == 3
    assert relay.meter.used.tokens == 3150
    assert relay.trouble.ending == Ending.EXHAUSTED


async def test_replies_without_usage_still_reach_the_cap(model):
    model.script = lambda _ask: [Raw(b"{}")]
    async with relayed(model, tokens=3500) as (relay, agent):
        for _ in range(8):
            await agent.post("/v1/messages", json=BODY | {"system": "x" * 3000})
    assert len(model.asks) == 3
    assert relay.meter.usage(in_dollars=False) is None


@pytest.mark.parametrize(
    "step",
    [Hang(), Raw(b'event: error\ndata: {"type": "error", "error": {"type": "overloaded_error"}}\n\n'), Fail(529)],
)
async def test_trouble_lasts_until_the_model_answers_again(model, step):
    model.script = lambda _ask: [step]
    async with relayed(model, patience=0.5 if isinstance(step, Hang) else 60) as (relay, agent):
        await agent.post("/v1/messages", json=BODY)
        assert relay.trouble.ending is Ending.TRANSPORT
        model.script = lambda _ask: []
        await agent.post("/v1/messages", json=BODY)
    assert relay.trouble is None
    assert relay.meter.used.tokens == 1050


async def test_a_whole_reply_that_never_came_may_have_been_billed(model):
    model.script = lambda _ask: [Hang()]
    async with relayed(model, patience=0.5) as (relay, agent):
        await agent.post("/v1/messages", json=BODY | {"stream": False})
    assert relay.meter.usage(in_dollars=False) is None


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


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"input_tokens": 100, "cache_read_input_tokens": 1000, "output_tokens": 10}, Usage(3, 210)),
        ({"input_tokens": 1100, "input_tokens_details": {"cached_tokens": 1000}, "output_tokens": 10}, Usage(3, 210)),
        ({"cache_creation_input_tokens": 100}, Usage(1.25, 100)),
        ({"prompt_tokens": 100, "completion_tokens": 10, "cost": 0.5}, Usage(0.5, 110)),
    ],
)
def test_cached_input_has_its_own_price_and_counts_a_tenth(usage, expected):
    meter = Meter(Usage(5, 1000), Prices(input=10_000, cached=1000, output=100_000))
    meter.add({"usage": usage}, 0, 0)
    assert meter.usage(in_dollars=True) == expected
