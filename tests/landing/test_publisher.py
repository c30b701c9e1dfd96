from swarmd import config
from swarmd.daemon import open_daemon
from swarmd.goals.changes import Reopening
from swarmd.landing import outbox
from swarmd.landing.states import Branch, Pushed, Stored
from swarmd.runtime.clock import Clock
from tests.store.test_store import age_leases
from tests.support.swarm import PROVES, WAITS, at_rest, goal_files


async def test_a_host_that_has_lost_an_entry_leaves_its_next_holders_notes_alone(swarm):
    async with open_daemon(config.load(swarm.file), Clock()) as daemon:
        entry_id = await daemon.store.run(outbox.add, Reopening("parent"))
        async with daemon.entries.holding(entry_id) as stale:
            await daemon.store.run(age_leases)
            async with daemon.entries.holding(entry_id) as fresh:
                await fresh.move(Pushed(Branch("theirs", ("a",), "main")))
            await stale.move(Stored(Branch("ours", ("b",), "main")))
        assert await daemon.store.run(outbox.entries) == [fresh.entry]


async def test_a_proof_whose_goal_leaves_main_is_kept_until_the_goal_is_back(swarm):
    swarm.push(goal_files("done", status="archived"), files := goal_files("double"))
    swarm.proves_with(f"{WAITS}; {PROVES}")
    async with swarm.daemon() as daemon:
        await swarm.arrival()
        swarm.push(dict.fromkeys(files))
        swarm.release(2)
        assert "no open goal" in (await at_rest(daemon, "prove")).reason
        await daemon.lifecycle.settled()
    swarm.push(files)
    await swarm.until_idle()
    assert swarm.status_of("double") == "proved"
    assert len(swarm.calls()) == 1
