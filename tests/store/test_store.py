"""The store's contract, on both databases."""

import contextlib
import sqlite3
from pathlib import Path

import anyio
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from swarmd.config import BudgetSettings, StoreSettings
from swarmd.errors import ConfigError, Outage
from swarmd.goals.changes import NewGoals, Reopening
from swarmd.landing import outbox
from swarmd.maintenance import job_queue
from swarmd.maintenance.job import Intent, Job
from swarmd.proving.goal_states import recompositions, stored_states
from swarmd.runtime.clock import Clock
from swarmd.store import fleet, leases, ledger, runs, tables
from swarmd.store.budget import Charge
from swarmd.store.database import SQLITE_FILE, open_store, store_url
from swarmd.store.leases import LeaseLost
from swarmd.store.pauses import Pause, operator_pauses
from tests.support.clock import FakeClock

FIRST_SCHEMA = Path(__file__).parents[1] / "data" / "store-0001.sql"


@pytest.fixture(params=["sqlite", "postgresql"])
async def hosts(request, tmp_path):
    """Two owners on one database."""
    shared = request.getfixturevalue("postgres").database() if request.param == "postgresql" else None
    url = store_url(StoreSettings(url=shared), tmp_path)
    async with open_store(url, Clock(), "one") as one, open_store(url, Clock(), "two") as two:
        await one.run(leases.release_own)
        yield one, two


def age_leases(tx):
    tx.execute(tables.leases.update().values(expires_at=tx.now - 1))


async def test_the_migrations_give_exactly_the_declared_tables(hosts):
    assert (
        await hosts[0].run(lambda tx: compare_metadata(MigrationContext.configure(tx.connection), tables.metadata))
        == []
    )


async def test_a_lease_has_one_holder_and_a_later_one_fences_the_earlier_off(hosts):
    one, two = hosts
    first = await one.run(leases.acquire, "goal/a")
    assert [await host.run(leases.acquire, "goal/a") for host in hosts] == [None, None]
    await one.run(age_leases)
    with pytest.raises(LeaseLost):
        await one.run(leases.require, first)
    second = await two.run(leases.acquire, "goal/a")
    await one.run(leases.renew, [first.fence])
    await one.run(leases.release, first)
    with pytest.raises(LeaseLost):
        await one.run(leases.require, first)
    assert second.fence > first.fence
    assert await one.run(leases.holders, "goal/") == {"a": "two"}


async def test_a_lease_that_ran_out_and_that_nobody_took_can_be_renewed(hosts):
    lease = await hosts[0].run(leases.acquire, "goal/a")
    await hosts[0].run(age_leases)
    await hosts[1].run(leases.renew, [])
    await hosts[0].run(leases.renew, [lease.fence])
    assert await hosts[1].run(leases.holders, "goal/") == {"a": "one"}


async def test_the_first_host_back_after_a_long_outage_takes_only_leases_that_ran_out_before_it(postgres, tmp_path):
    def expire(tx, name, seconds_ago):
        tx.execute(tables.leases.update().where(tables.leases.c.name == name).values(expires_at=tx.now - seconds_ago))

    url, clock = store_url(StoreSettings(url=postgres.database()), tmp_path), FakeClock()
    async with open_store(url, Clock(), "one") as one, open_store(url, clock, "two") as two:
        for name, seconds_ago in {"goal/in-use": 500, "goal/abandoned": 700}.items():
            await one.run(leases.acquire, name)
            await one.run(expire, name, seconds_ago)
        with postgres.down(), pytest.raises(Outage):
            await two.run(leases.holders, "goal/")
        clock.advance(600)
        assert [bool(await two.run(leases.acquire, name)) for name in ("goal/in-use", "goal/abandoned")] == [
            False,
            True,
        ]


async def test_a_host_that_starts_among_silent_ones_gives_their_leases_time(hosts):
    def fall_silent(tx):
        tx.now -= 600
        fleet.report(tx, "healthy", "proving")
        leases.acquire(tx, "goal/a")

    await hosts[0].run(fall_silent)
    assert await hosts[1].run(leases.holders, "goal/") == {}
    await hosts[1].run(fleet.join)
    assert await hosts[1].run(leases.holders, "goal/") == {"a": "one"}


async def test_parallel_reservations_never_overshoot_and_settling_frees_the_rest(hosts):
    caps, granted = BudgetSettings(day_usd=10), []
    racers = hosts if hosts[0].is_shared else hosts[:1]  # a SQLite file has one daemon

    async def reserve(number):
        run = runs.NewRun(str(number), "prove", f"goal-{number}", "model")
        if await racers[number % len(racers)].run(runs.reserve, run, Charge(usd=3, runs=1), caps) is None:
            granted.append(run.id)

    async with anyio.create_task_group() as group:
        for number in range(16):
            group.start_soon(reserve, number)
    assert len(granted) == 3
    await hosts[0].run(runs.settle, granted[0], Charge(usd=0.5, runs=1), outcome="done", detail="a NUL \0 is text too")
    await reserve(99)
    assert granted[3:] == ["99"]


async def test_a_change_is_stored_once_and_a_failed_transaction_leaves_nothing(hosts):
    one, two = hosts
    first, second = (NewGoals("batch", (), True, theme) for theme in ("∀ \0", "another"))
    assert await one.run(outbox.add, first) == await two.run(outbox.add, second)

    def half_done(tx):
        operator_pauses.put(tx, "all", Pause("no"))
        raise KeyError

    with pytest.raises(KeyError):
        await one.run(half_done)
    (entry,) = await two.run(outbox.entries)
    assert await two.run(outbox.change_of, entry) == first
    assert await two.run(operator_pauses.all) == {}


def first_schema(folder):
    with contextlib.closing(sqlite3.connect(folder / SQLITE_FILE)) as connection:
        connection.executescript(FIRST_SCHEMA.read_text())
    return folder / SQLITE_FILE


async def test_a_store_of_the_first_schema_opens_whole_through_the_migrations(tmp_path):
    first_schema(tmp_path)
    async with open_store(store_url(StoreSettings(), tmp_path), Clock(), "one") as store:
        stored = [await store.run(outbox.change_of, entry) for entry in await store.run(outbox.entries)]
        assert sorted(change.kind for change in stored) == ["decompose", "demote", "prove", "source"]
        assert "omega" in next(change.source for change in stored if change.kind == "prove")
        assert (await store.run(stored_states.get, "hard")).rounds == 1
        assert "import Unsorry.BothS1" in await store.run(recompositions.get, "both")
        assert await store.run(runs.spent_on, "double") == Charge(usd=1, runs=1)
        assert list(await store.run(operator_pauses.all)) == ["source"]


def newer(path):
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("update alembic_version set version_num = '9999'")


def scribble(path):
    data = path.read_bytes()
    path.write_bytes(data[:8192] + b"\xff" * 8192 + data[16384:])


@pytest.mark.parametrize(
    ("harm", "complaint"),
    [
        (newer, "written by a newer swarmd"),
        (scribble, "is damaged"),
        (lambda path: path.write_text("junk" * 99), "is damaged"),
    ],
)
async def test_a_damaged_or_newer_store_is_refused_and_left_untouched(swarm, harm, complaint):
    swarm.state.mkdir()
    harm(path := first_schema(swarm.state))
    before = path.read_bytes()
    with pytest.raises(ConfigError, match=f"{path} (was )?{complaint}"):
        await swarm.until_idle()
    assert path.read_bytes() == before


def test_one_command_moves_a_store_into_postgresql(swarm, postgres):
    swarm.state.mkdir()
    first_schema(swarm.state)
    before = swarm.cli("runs", "--json").json
    swarm.configure(store={"url": postgres.database()})
    assert "run `swarmd store move` first" in swarm.cli("run", expect=2).stderr
    assert swarm.cli("store", "move", "--json").json["rows"]["outbox"] == 4
    assert swarm.cli("runs", "--json").json == before


async def test_a_second_move_brings_what_is_new_and_repeats_nothing(swarm, postgres):
    def sizes(tx):
        return [len(tx.execute(table.select()).all()) for table in (tables.jobs, tables.ledger, tables.outbox)]

    def work(tx, number):
        job_queue.enqueue(tx, Job("a/b", f"job-{number}", Intent.REVIEW, frozenset(), (number,)))
        ledger.intend(tx, "comment", f"#{number}", "", None)
        outbox.add(tx, Reopening(f"goal-{number}"))

    swarm.state.mkdir()
    swarm.configure(store={"url": (url := postgres.database())})
    for number in (1, 2):
        async with open_store(store_url(StoreSettings(), swarm.state), Clock(), "one") as local:
            await local.run(work, number)
        swarm.cli("store", "move")
        (swarm.state / f"{SQLITE_FILE}.moved").rename(swarm.state / SQLITE_FILE)  # the operator goes back to it
    async with open_store(store_url(StoreSettings(url=url), swarm.state), Clock(), "one") as shared:
        assert await shared.run(sizes) == [2, 2, 2]


async def test_several_new_stores_can_open_at_once_in_one_process(tmp_path):
    async def first_use(folder):
        folder.mkdir()
        async with open_store(store_url(StoreSettings(), folder), Clock(), "one") as store:
            assert await store.run(outbox.entries) == []

    async with anyio.create_task_group() as group:
        for number in range(6):
            group.start_soon(first_use, tmp_path / str(number))
