import contextlib
import os
import socket

import anyio
import pytest

from swarmd.runtime.supervisor import ArmState
from swarmd.runtime.tasks import alongside
from tests.support.clock import FakeClock
from tests.support.swarm import at_rest, until


class Manager(socket.socket):
    """systemd's end of the protocol."""

    async def until(self, text):
        """Gives every message up to the first with this text."""
        heard = []
        with anyio.fail_after(60):
            while not (heard and text in heard[-1]):
                await anyio.wait_readable(self)
                heard.append(self.recv(4096).decode())
        return heard

    def forget(self):
        with contextlib.suppress(BlockingIOError):
            while self.recv(4096, socket.MSG_DONTWAIT):
                pass


@pytest.fixture
def manager():
    with Manager(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        name = f"swarmd-test-{os.urandom(8).hex()}"
        channel.bind(f"\0{name}")
        channel.env = {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "400000"}
        yield channel


async def test_it_is_ready_once_it_answers_keeps_its_status_live_and_says_when_it_stops(swarm, manager):
    daemon = swarm.start(env=manager.env)
    assert await manager.until("READY=1") == ["READY=1"]
    assert (swarm.state / "swarmd.sock").is_socket()
    await manager.until("STATUS=0 open, 0 proved; idle")
    async with alongside(lambda: anyio.to_thread.run_sync(swarm.cli, "pause")):
        await manager.until("paused by the operator")
    manager.forget()
    daemon.terminate()
    await manager.until("STOPPING=1")
    assert daemon.wait() == 0


async def test_the_watchdog_is_fed_through_an_outage_but_not_while_an_arm_is_stuck(swarm, manager, monkeypatch):
    for name, value in manager.env.items():
        monkeypatch.setenv(name, value)
    swarm.configure(repo={"url": str(swarm.folder / "gone.git")})
    async with swarm.daemon(clock := FakeClock()) as daemon:
        watcher, freed = daemon.watch_arm, anyio.Event()
        assert (await at_rest(daemon, "watch")).outage
        async with alongside(daemon.health.keep_telling_systemd):
            await manager.until("is waiting: cannot fetch")
            for _ in range(3):
                await manager.until("WATCHDOG=1")
                assert watcher.result.outage

            monkeypatch.setattr(watcher, "poll", freed.wait)
            watcher.wake.set()
            await until(daemon, lambda: watcher.result.state is ArmState.BUSY)
            clock.advance(4 * 3600)
            await manager.until("watch is stuck")
            for turn in range(3):  # each new status is a turn of the loop that would have fed it
                watcher.busy(f"turn {turn}", -1)
                assert "WATCHDOG=1" not in await manager.until(f"turn {turn}")

            freed.set()
            await manager.until("WATCHDOG=1")
