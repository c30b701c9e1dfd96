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
    assert draining.wait() == 0
    assert daemon.wait() == 0
    assert [swarm.status_of(id) for id in ("first", "second", "third")] == ["proved", "proved", "open"]


def test_a_slip_in_the_configuration_does_not_keep_the_operator_from_a_running_daemon(swarm):
    swarm.push({"goals/bare.lean": "theorem bare : True := sorry\n"})
    daemon = swarm.start()
    daemon.wait_for("daemon.started")
    swarm.file.write_text(swarm.file.read_text() + "[budget]\nday_usd =\n")
    assert "no record goals/bare.aisp" in swarm.cli("explain", "bare").stdout
    assert "config.toml" in swarm.cli("reload", expect=2).stderr
    swarm.cli("drain")
    assert daemon.wait() == 0
    assert "config.toml" in swarm.cli("status", expect=2).stderr
