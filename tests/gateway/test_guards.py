import pytest
import sqlalchemy as sa

from swarmd.errors import Guarded
from swarmd.git.repository import Draft
from swarmd.runtime.secrets import remember
from swarmd.store import leases
from swarmd.store.leases import LeaseLost
from swarmd.store.tables import ledger
from tests.support.clock import FakeClock
from tests.support.swarm import PROJECT, goal_files


@pytest.fixture
async def daemon(swarm):
    swarm.push(goal_files("a"))
    swarm.configure(prove={"enabled": False}, sourcing={"enabled": True})
    async with swarm.daemon(FakeClock()) as daemon:
        await daemon.lifecycle.settled()
        yield daemon


async def test_nothing_that_holds_a_secret_is_committed(daemon):
    with pytest.raises(Guarded, match="notes holds a secret"):
        await daemon.gateway.commit(None, Draft("leak", {"notes": remember("made-up-secret-1", "a test").encode()}))


async def test_each_write_is_in_the_ledger_and_none_is_made_on_a_lease_that_ran_out(swarm, daemon):
    gateway, store = daemon.gateway, daemon.store
    sha = await gateway.commit(None, Draft("note", {"x": b""}))
    lease = await store.run(leases.acquire, "work")
    assert await gateway.push("refs/heads/one", sha, None, "first", lease)
    assert not await gateway.push("refs/heads/one", None, daemon.view.snapshot.commit, "stale", lease)
    daemon.clock.time += store.lease_seconds
    with pytest.raises(LeaseLost):
        await gateway.push("refs/heads/two", sha, None, "late", lease)
    rows = await store.run(lambda tx: tx.execute(sa.select(ledger.c.detail, ledger.c.outcome)).all())
    assert rows == [("first", "done"), ("stale", "lost a race")]
    assert sorted(swarm.repo.branches()) == ["main", "one"]


async def test_a_remote_main_is_never_pushed_to_unless_the_operator_says_so(swarms, github):
    async with swarms(github.create_repo(PROJECT)).daemon() as daemon:
        await daemon.lifecycle.settled()
        gateway, tip = daemon.gateway, daemon.view.snapshot.commit
        sha = await gateway.commit(tip, Draft("x", {}))
        with pytest.raises(Guarded, match="only a pull request"):
            await gateway.push("refs/heads/main", sha, tip, "x")
        with pytest.raises(Guarded, match="only a pull request"):
            await gateway.land(sha, tip, "x")
