"""The daemon as a process: its start, its stop, its death and its socket."""

import json
import signal
import socket
import stat

import anyio

from swarmd.runtime.sockets import SOCKET, short_address
from tests.support.swarm import (
    EASY,
    PROVES,
    WAITS,
    Swarm,
    easy,
    goal_files,
    survivors,
    theorem,
)


async def test_sigterm_stops_work_releases_claims_and_leaves_no_process(swarm):
    swarm.push(*(goal_files(f"goal-{n}", easy(n)) for n in range(3)))
    swarm.proves_with(f"trap '' TERM; {WAITS}")
    daemon = swarm.start()
    await swarm.arrival()
    await swarm.arrival()
    children = daemon.descendants()
    assert len(swarm.claims()) == 2
    daemon.terminate()
    assert daemon.wait(5) == 0
    assert survivors(children, 0) == []
    assert swarm.claims() == []
    assert len(swarm.calls()) == 2
    assert list((swarm.state / "work").iterdir()) == []


async def test_after_kill_9_no_child_survives_and_the_next_start_loses_and_repeats_nothing(swarm):
    swarm.push(goal_files("verified", easy(1), aff=3), goal_files("written", easy(2)), goal_files("begun", easy(3)))
    first_time = f'[ "$SWARMD_GOAL_ID" = begun ] || {PROVES}; [ "$SWARMD_GOAL_ID" = verified ] || {{ {WAITS}; }}'
    swarm.proves_with(f'if [ -e "$SHARED/again" ]; then {PROVES}; else {first_time}; fi')
    hook = swarm.repo.hook("update", '[ "$1" != refs/heads/main ]')
    daemon = swarm.start()
    assert {await swarm.arrival(), await swarm.arrival()} == {"written", "begun"}
    children = daemon.descendants()
    daemon.kill()
    assert survivors(children) == []
    assert len(swarm.claims()) == 3
    assert swarm.files("library/index") == []

    hook.unlink()
    (swarm.shared / "again").touch()
    assert swarm.cli("run", "--until-idle", "--json").json["pool"]["proved"] == 3
    assert sorted(call[2] for call in swarm.calls()) == ["begun", "begun", "verified", "written"]
    assert swarm.claims() == []
    assert list((swarm.state / "work").iterdir()) == []


def test_one_daemon_has_the_state_folder_and_commands_go_through_its_socket(swarms, tmp_path):
    swarm = Swarm(tmp_path / ("long" * 30))  # longer than a socket's address
    goal = swarm.folder / "double.lean"
    goal.write_text(theorem("double", EASY))
    assert swarm.cli("status", "--json", expect=3).json["healthy"] is False
    swarm.cli("pause")
    daemon = swarm.start()
    try:
        daemon.wait_for("daemon.started")
        assert "another swarmd is already using" in swarm.cli("run", expect=2).stderr
        assert stat.S_IMODE((swarm.state / SOCKET).stat().st_mode) == 0o660

        swarm.cli("resume", "dispatch")
        assert swarm.cli("status", "--json").json["arms"]["prove"]["state"] == "paused"
        swarm.cli("resume")
        swarm.cli("pause", "prove")
        assert swarm.cli("goals", "add", goal, "--json").json["added"] == ["double"]
        assert "until `swarmd resume prove`" in swarm.cli("explain", "double").stdout
        swarm.cli("resume", "prove")
        assert swarm.cli("prove", "--goal", "double").stdout.endswith("double is proved\n")
        proved = daemon.wait_for("goal.proved")
        assert proved["goal"] == "double"
        assert proved["run"] == swarm.cli("runs", "--json").json["runs"][0]["id"]
        assert "1 proved" in swarm.cli("status").stdout
        live = swarm.start("status", "--watch", "--json")
        assert json.loads(live.stdout.readline())["now"] < json.loads(live.stdout.readline())["now"]

        with socket.socket(socket.AF_UNIX) as channel, short_address(str(swarm.state / SOCKET)) as address:
            channel.connect(address)
            channel.sendall(b"junk\n")
            assert json.loads(channel.recv(1000))["exit"] == 2
        daemon.send_signal(signal.SIGSTOP)
        assert "did not answer" in swarm.cli("status", expect=3).stderr
    finally:
        swarm.close()


async def test_without_a_sandbox_it_still_proves(swarm):
    swarm.push(goal_files("double"))
    swarm.configure(sandbox=False)
    with anyio.fail_after(120):
        assert (await swarm.until_idle())["pool"]["proved"] == 1
