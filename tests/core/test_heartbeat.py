import contextlib
from unittest import mock

from swarmd.store import leases
from tests.support.clock import FakeClock
from tests.support.swarm import until


async def test_a_heartbeat_that_crashes_is_restarted_and_the_daemon_goes_on(swarm):
    async with swarm.daemon(clock := FakeClock()) as daemon, contextlib.AsyncExitStack() as stack:
        await daemon.lifecycle.settled()  # start-up releases this host's leases
        lease = await stack.enter_async_context(daemon.leases.holding("work"))
        with mock.patch.object(daemon.leases, "renew", side_effect=KeyError("bug")):
            clock.advance(20)
            await until(daemon, lambda: daemon.heartbeat.result.unfinished)
        for _ in range(5):  # past the lease's first term
            clock.advance(20)
            await until(daemon, lambda: daemon.heartbeat.result.until > clock.now())
        await daemon.store.run(leases.require, lease)
        assert "heartbeat" not in (await daemon.ask("status"))["arms"]
