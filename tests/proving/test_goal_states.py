"""What is remembered of goals: who may write it, when it is read, and when it goes."""

from dataclasses import replace
from unittest import mock

import anyio

from swarmd.goals.changes import Provenance, Reopening
from swarmd.goals.unsorry import new_records
from swarmd.landing import outbox
from swarmd.landing.drafting import orphans
from swarmd.landing.states import Branch, ClosedByPerson
from swarmd.proving.goal_states import recompositions, stored_states
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.tasks import task_group
from swarmd.store import kills
from swarmd.store.runs import new_run_id
from swarmd.store.spool import Proposal
from tests.support.swarm import FAILS, FALSE, PROVES, WAITS, at_rest, goal_files, until

FAILS_ONCE = f'if [ -e "$SHARED/failed" ]; then {PROVES}; else touch "$SHARED/failed"; {WAITS}; exit 1; fi'


async def test_a_retry_during_a_run_is_not_overwritten_by_that_runs_failure(swarm):
    swarm.push(goal_files("double"))
    swarm.proves_with(FAILS_ONCE, attempts=1, rounds=1, decompose=False)
    async with swarm.daemon() as daemon:
        await swarm.arrival()
        answer = await daemon.ask("retry", goal="double")
        swarm.release()
        await daemon.lifecycle.settled()
    assert answer["message"] == "double will be tried afresh once the work on it that is under way has ended."
    assert swarm.status_of("double") == "proved"


async def test_a_retry_waits_for_whoever_holds_the_goals_change(swarm):
    swarm.push(goal_files("double"))
    swarm.configure(prove={"enabled": False})
    closed = ClosedByPerson(Branch("branch", ("head",), "base"), 1, opened_at=0)
    async with swarm.daemon() as daemon:
        entry_id = await daemon.store.run(outbox.add, Reopening("double"))
        async with task_group() as group, daemon.entries.holding(entry_id) as leased:
            group.start_soon(daemon.entries.retry, "double")
            await anyio.wait_all_tasks_blocked()
            await daemon.store.run(outbox.save, replace(leased.entry, state=closed))  # the store takes this second
        assert (await daemon.store.run(outbox.entry, entry_id)).state == replace(closed, is_retried=True)


async def test_a_step_reads_no_state_that_it_has_read_before(swarm):
    swarm.push(goal_files("hard", FALSE))
    swarm.proves_with(FAILS, attempts=1, decompose=False)
    async with swarm.daemon() as daemon:
        await daemon.lifecycle.settled()
        with mock.patch.object(stored_states, "_where", wraps=stored_states._where) as reads:
            daemon.notifier.wake_arms()
            assert "1 backing off" in (await at_rest(daemon, "prove")).reason
    assert not reads.called


async def test_a_failure_on_another_host_is_learnt_without_a_run_and_so_is_a_retry(swarms, postgres):
    one = swarms()
    two = swarms(one.repo)
    one.configure(store={"url": postgres.database()})
    one.proves_with(FAILS, attempts=1, rounds=1, decompose=False)
    two.configure(
        **{name: one.settings[name] for name in ("store", "providers", "prove")}
    )  # it notes its calls there too
    async with two.daemon() as second:
        await second.lifecycle.settled()
        with mock.patch.object(second.preconditions, "check", return_value=Blocked("held by the test")):
            one.push(goal_files("hard", FALSE))
            await one.until_idle()
        second.notifier.wake_arms()
        assert "1 given up on" in (await at_rest(second, "prove")).reason
        assert len(one.calls()) == 1
        await anyio.to_thread.run_sync(one.cli, "retry", "hard")
        await until(second, lambda: len(one.calls()) == 2)


async def test_what_is_kept_for_a_goal_goes_once_someone_else_has_proved_it(swarm):
    def kept(tx):
        return [notes.keys(tx) for notes in (stored_states, recompositions, orphans, kills.counts)]

    def keep_more(tx):
        recompositions.put(tx, "theirs", "a proof")
        orphans.put(tx, "theirs", Proposal("run", "model", "a proof"))
        kills.count_kill(tx, "theirs")

    swarm.push(goal_files("theirs", FALSE), goal_files("still-open", "(n : Nat) : n < 4"))
    swarm.proves_with(FAILS, attempts=1, decompose=False)
    entry = new_records.index_entry("theirs", "x", "0" * 64, "theirs", Provenance(new_run_id(0), "s", "a", "p", 0))
    async with swarm.daemon() as daemon:
        await daemon.lifecycle.settled()
        await daemon.store.run(keep_more)
        swarm.push(goal_files("theirs", FALSE, status="proved"), {"library/index/theirs.aisp": entry.decode()})
        await daemon.view.fetch_main()
        await daemon.upkeep_arm.step()
        assert await daemon.store.run(kept) == [{"still-open"}, set(), set(), set()]
