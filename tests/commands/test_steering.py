import signal

from tests.support.swarm import (
    PROVES,
    WAITS,
    easy,
    goal_files,
)


async def test_reload_and_drain_drop_no_running_work(swarm):
    swarm.push(goal_files("first", easy(1)), goal_files("second", easy(2)), goal_files("third", easy(3)))
    swarm.proves_with(f"{WAITS}; {PROVES}", workers=1)
    daemon = swarm.start()
    assert await swarm.arrival() == "first"

    swarm.configure(prove={"workres": 2})
    daemon.send_signal(signal.SIGHUP)
    assert "prove.workres: unknown key" in daemon.wait_for("daemon.reload_refused")["message"]
    del swarm.settings["prove"]["workres"]
    swarm.configure(sandbox=False)
    assert "changing sandbox takes a restart" in swarm.cli("reload", expect=2).stderr
    swarm.configure(sandbox=True, prove={"workers": 2})
    swarm.cli("reload")
    assert await swarm.arrival() == "second"

    draining = swarm.start("drain")
    daemon.wait_for("daemon.draining")
    swarm.release(2)
    assert (draining.wait(), daemon.wait()) == (0, 0)
    assert [swarm.status_of(id) for id in ("first", "second", "third")] == ["proved", "proved", "open"]
