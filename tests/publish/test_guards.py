from dataclasses import dataclass

import pytest
import sqlalchemy as sa

from swarmd.git.repository import Draft
from swarmd.publish.changes import Main, Reopening
from swarmd.publish.door import Guarded
from swarmd.runtime.secrets import remember
from swarmd.store import leases
from swarmd.store.leases import LeaseLost
from swarmd.store.tables import ledger
from tests.support.clock import FakeClock
from tests.support.swarm import PROJECT, easy, goal_files


@dataclass(frozen=True)
class Greedy(Reopening):
    path: str
    paths = r"goals/.*"

    async def _draft(self, main):
        return Draft("greedy", {self.path: b"x"})


@pytest.fixture
async def parts(swarm):
    swarm.push(goal_files("a"), goal_files("b", easy(1)))
    swarm.configure(prove={"enabled": False}, sourcing={"enabled": True})
    async with swarm.daemon(FakeClock()) as daemon:
        await daemon.settled()
        yield daemon.parts


@pytest.mark.parametrize(
    ("path", "reason"),
    [("lakefile.toml", "may not write"), ("goals/a.lean", "never overwritten"), ("goals/b.aisp", "never overwritten")],
)
async def test_a_change_writes_only_its_own_paths_and_never_a_statement(parts, path, reason):
    with pytest.raises(Guarded, match=reason):
        await Greedy("a", path).draft(Main(parts.reader, parts.reader.snapshot, "agent", 0))


async def test_nothing_that_holds_a_secret_is_committed(parts):
    with pytest.raises(Guarded, match="notes holds a secret"):
        await parts.door.commit(None, Draft("leak", {"notes": remember("made-up-secret-1").encode()}))


async def test_each_write_is_in_the_ledger_and_none_is_made_on_a_lease_that_ran_out(swarm, parts):
    sha = await parts.door.commit(None, Draft("note", {"x": b""}))
    lease = await parts.store.run(leases.acquire, "work")
    assert await parts.door.push("refs/heads/one", sha, None, "first", lease)
    assert not await parts.door.push("refs/heads/one", None, parts.reader.snapshot.commit, "stale", lease)
    parts.clock.time += parts.store.lease_seconds
    with pytest.raises(LeaseLost):
        await parts.door.push("refs/heads/two", sha, None, "late", lease)
    rows = await parts.store.run(lambda tx: tx.execute(sa.select(ledger.c.detail, ledger.c.outcome)).all())
    assert (rows, sorted(swarm.repo.branches())) == ([("first", "done"), ("stale", "lost a race")], ["main", "one"])


async def test_a_remote_main_is_never_pushed_to_unless_the_operator_says_so(swarms, github):
    async with swarms(github.create_repo(PROJECT)).daemon() as daemon:
        await daemon.settled()
        door, tip = daemon.parts.door, daemon.parts.reader.snapshot.commit
        with pytest.raises(Guarded, match="only a pull request"):
            await door.push("refs/heads/main", await door.commit(tip, Draft("x", {})), tip, "x")
