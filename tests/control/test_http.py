import contextlib
import socket

import anyio
import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from swarmd.errors import Outage
from swarmd.runtime.clock import DAY
from swarmd.store import history
from tests.support.clock import FakeClock
from tests.support.swarm import FAILS, goal_files, until


@contextlib.asynccontextmanager
async def visiting(swarm):
    async with swarm.daemon(FakeClock()) as daemon, daemon.serving_page() as port:
        await daemon.lifecycle.settled()
        async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
            yield daemon, client


@pytest.fixture
async def served(swarm):
    swarm.push(goal_files("double"))
    swarm.configure(prove={"enabled": False}, http={"port": 0})
    async with visiting(swarm) as both:
        yield both


async def metrics(client):
    families = text_string_to_metric_families((await client.get("/metrics")).text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_the_daemon_listens_only_when_told_to_and_then_on_loopback(swarm):
    def listening(daemon):
        daemon.wait_for("mirror.cloning" if "http" not in swarm.settings else "http.listening")
        return [each.laddr for each in psutil.Process(daemon.pid).net_connections("tcp")]

    daemon = swarm.start()
    assert listening(daemon) == []
    daemon.terminate()
    daemon.wait()
    swarm.configure(http={"port": 0})
    daemon = swarm.start()
    assert listening(daemon) == [("127.0.0.1", daemon.events[-1]["port"])]
    with socket.create_connection(("127.0.0.1", daemon.events[-1]["port"])) as silent:
        silent.sendall(b"GET / HT")
        daemon.terminate()
        assert daemon.wait(30) == 0


def test_a_port_in_use_is_bad_configuration(swarm):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        swarm.configure(http={"port": taken.getsockname()[1]})
        assert "http.port" in swarm.cli("run", expect=2).stderr


async def test_health_and_metrics_follow_the_arms(served):
    daemon, client = served
    found = await metrics(client)
    assert found["swarmd_healthy",] == 1
    assert found["swarmd_goals", "open"] == 1
    assert found["swarmd_spend_cap", "usd"] == 50
    assert found["swarmd_arm_state", "watch", "idle"] == 1
    assert found["swarmd_arm_state", "watch", "stuck"] == 0
    assert (await client.get("/healthz")).status_code == 200
    for _ in range(3):
        daemon.watch_arm.note_crash(RuntimeError("broken"))
    found = await metrics(client)
    assert found["swarmd_healthy",] == 0
    assert found["swarmd_arm_state", "watch", "stuck"] == 1
    assert (await client.get("/healthz")).status_code == 503


async def test_a_daemon_that_only_maintains_shows_its_lanes_and_forge_and_no_pool(github, swarms):
    swarm = swarms(github.create_repo({"README.md": "hello"}))
    swarm.configure(prove={"enabled": False}, maintain={"provider": swarm.script("mine", FAILS)}, http={"port": 0})
    async with visiting(swarm) as (daemon, client):
        found, text = await metrics(client), (await client.get("/")).text
        lanes = (await daemon.ask("status"))["lanes"]
    assert lanes
    assert all(found["swarmd_lane_cap", name] == lane["cap"] for name, lane in lanes.items())
    assert found["swarmd_forge_requests_total",] > 0
    assert ("swarmd_goals", "open") not in found
    assert all(f"<th>{name}<td>0 of {lane['cap']}" in text for name, lane in lanes.items())
    assert "Open goals" not in text


async def test_everything_answers_while_the_store_does_not(served, monkeypatch):
    async def away(*_):
        raise Outage("the store is away")

    daemon, client = served
    monkeypatch.setattr(daemon.store, "peek", away)
    found = await metrics(client)
    assert found["swarmd_store_up",] == 0
    assert ("swarmd_spend", "usd") not in found
    assert "the store is away" in (await client.get("/")).text


async def test_it_answers_only_reads_and_only_under_a_loopback_name(served):
    _, client = served
    for path in ("/", "/healthz", "/metrics"):
        for host, code in {
            "localhost:1": 200,
            "[::1]:1": 200,
            "rebound.example": 421,
            "127.0.0.1.example": 421,
        }.items():
            assert (await client.get(path, headers={"Host": host})).status_code == code
        assert (await client.post(path)).status_code == 405
    assert (await client.get("/webhook")).status_code == 404


async def test_pool_history_follows_main_and_survives_a_restart(swarm):
    swarm.configure(prove={"enabled": False}, http={"port": 0})
    clock = FakeClock()
    for goals in (1, 2):
        swarm.push(goal_files(f"goal-{goals}"))
        async with swarm.daemon(clock) as daemon, daemon.serving_page():
            await until(daemon, lambda daemon=daemon: daemon.view.snapshot.commit)
            await daemon.lifecycle.settled()
            await anyio.wait_all_tasks_blocked()
            noted = await daemon.store.run(history.pool)
        clock.advance(history.POOL_SLOT)
    assert [counts["open"] for _, counts in noted] == [1, 2]


async def test_pool_history_keeps_a_week_and_the_sample_before_it(swarm):
    async with swarm.daemon(clock := FakeClock(now=100 * DAY)) as daemon:
        for half_day in range(41):
            clock.time = (100 + half_day / 2) * DAY
            for counted in (0, half_day):
                await daemon.store.run(history.note_pool, {"open": counted})
        assert [counts["open"] for _, counts in await daemon.store.run(history.pool)] == list(range(25, 41))
