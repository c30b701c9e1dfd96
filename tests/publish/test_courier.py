from swarmd import config
from swarmd.daemon import open_daemon
from swarmd.publish.changes import Reopening
from swarmd.runtime.clock import Clock
from swarmd.store import outbox
from tests.store.test_store import age_leases
from tests.support.swarm import PROVES, WAITS, goal_files, until_reason


async def test_a_host_that_has_lost_an_entry_leaves_its_next_holders_notes_alone(swarm):
    async with open_daemon(config.load(swarm.file), Clock()) as daemon:
        store, courier = daemon.parts.store, daemon.parts.courier
        entry = await store.run(Reopening("parent").store)
        async with courier.handling(entry) as stale:
            await store.run(age_leases)
            async with courier.handling(entry) as fresh:
                await fresh.note(branch="theirs", pushed=True, pull=5)
            await stale.note(branch="ours")
        assert [each.progress for each in await store.run(outbox.entries)] == [fresh.progress]


async def test_a_proof_whose_goal_leaves_main_is_kept_until_the_goal_is_back(swarm):
    swarm.push(goal_files("done", status="archived"), files := goal_files("double"))
    swarm.proves_with(f"{WAITS}; {PROVES}")
    async with swarm.daemon() as daemon:
        await swarm.arrival()
        swarm.push(dict.fromkeys(files))
        swarm.release(2)
        await until_reason(daemon, "prove", "no open goal")
        await daemon.settled()
    swarm.push(files)
    await swarm.until_idle()
    assert (swarm.status_of("double"), len(swarm.calls())) == ("proved", 1)
