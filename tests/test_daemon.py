"""The daemon as a process: its start, its stop, its death, and the commands that steer it."""

import json
import signal
import socket
import stat
import subprocess
import sys

import anyio
import pytest

from swarmd import config
from swarmd.cli import init
from swarmd.runtime.sockets import SOCKET, short_address
from tests.support.swarm import (
    EASY,
    FALSE,
    PROVES,
    SWARMD,
    WAITS,
    LocalRepo,
    Swarm,
    easy,
    goal_files,
    survivors,
    theorem,
)


def test_the_starter_swarm_proves_everything_sources_more_and_builds_with_plain_lake(swarm):
    subprocess.run([SWARMD, "init", swarm.folder / "demo"], env=swarm.env, check=True)
    swarm.file, swarm.repo.url = swarm.folder / "demo" / "config.toml", str(swarm.folder / "demo" / "origin.git")
    assert swarm.cli("goals", "--json").json["counts"]["open"] == 10
    summary = swarm.cli("run", "--until-idle", "--json").json
    assert (summary["proved"], summary["sourced"], summary["cycles"], summary["pool"]["open"]) == (30, 20, 3, 0)
    built = swarm.lake_build().stdout
    assert (built.count("Built Unsorry."), "warning" in built) == (31, False)


async def test_sigterm_stops_work_releases_claims_and_leaves_no_process(swarm):
    swarm.push(*(goal_files(f"goal-{n}", easy(n)) for n in range(3)))
    swarm.proves_with(f"trap '' TERM; {WAITS}")
    daemon = swarm.start()
    await swarm.arrival()
    await swarm.arrival()
    children = daemon.descendants()
    assert len(swarm.claims()) == 2
    daemon.terminate()
    assert (daemon.wait(5), survivors(children, 0), swarm.claims(), len(swarm.calls())) == (0, [], [], 2)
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
    assert (survivors(children), len(swarm.claims()), swarm.files("library/index")) == ([], 3, [])

    hook.unlink()
    (swarm.shared / "again").touch()
    assert swarm.cli("run", "--until-idle", "--json").json["pool"]["proved"] == 3
    assert sorted(call[2] for call in swarm.calls()) == ["begun", "begun", "verified", "written"]
    assert (swarm.claims(), list((swarm.state / "work").iterdir())) == ([], [])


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
        assert (proved["goal"], proved["run"]) == ("double", swarm.cli("runs", "--json").json["runs"][0]["id"])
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


def test_init_writes_the_services_own_paths_in_the_services_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(init, "SERVICE", tmp_path / "etc")
    report = anyio.run(init.init, tmp_path / "etc" / "algebra", False, "https://git.example/a/b", True)
    settings = config.load(tmp_path / "etc" / "algebra" / "config.toml")
    assert (str(settings.state_dir), settings.forge.token.credential) == ("/var/lib/swarmd-algebra", "swarmd_forge")
    assert "systemctl enable --now swarmd@algebra" in report["message"]


def test_prove_alone_does_one_goal_or_the_one_named_and_says_when_it_failed(swarm):
    swarm.push(*(goal_files(f"goal-{n}", easy(n)) for n in range(3)), goal_files("wrong", FALSE, aff=-9))
    swarm.proves_with(PROVES, attempts=1, decompose=False)
    swarm.sources_with("true")
    assert swarm.cli("prove", "--once", "--json").json["proved"] == 1
    swarm.cli("prove", "--goal", "goal-2")
    assert "backing off" in swarm.cli("prove", "--goal", "wrong", expect=1).stdout
    assert "did you mean goal-1?" in swarm.cli("prove", "--goal", "goal-11", expect=2).stderr
    assert [call[2] for call in swarm.calls()] == ["goal-0", "goal-2", "wrong"]


def test_goals_add_reports_each_refusal_and_adds_the_rest_however_the_files_were_saved(swarms, tmp_path):
    swarm = swarms(LocalRepo(tmp_path / "bare.git", {"README.md": "No goals folder yet.\n"}))
    twin = "theorem twin : secret = 1 := by\n  sorry\n"
    lines = [
        {"id": "twin-a", "lean": f"def secret := 1\n{twin}"},
        {"id": "twin-b", "lean": f"def secret := 0 + 1\n{twin}"},
        {"id": "again", "lean": theorem("again", EASY.replace("(n", "(m").replace("n + n = 2 * n", "m + m = 2 * m"))},
        {"id": "ill-typed", "lean": theorem("bad", ": 1 = true")},
        {"id": "finished", "lean": theorem("finished", easy(1), "omega")},
    ]
    files = {
        "double.lean": b"\xef\xbb\xbf\r\n" + theorem("double", EASY).replace("\n", "\r\n").encode(),
        "latin.lean": b"-- caf\xe9\n",
        "more.jsonl": "\r\n\r\n".join([*map(json.dumps, lines), "{"]).encode(),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    report = swarm.cli("goals", "add", *(tmp_path / name for name in files), "--json", expect=1).json
    reasons = {each["id"].rpartition("/")[2]: each["reason"] for each in report["refused"]}
    assert (report["added"], swarm.repo.read("goals/double.lean")) == (["double", "twin-a"], theorem("double", EASY))
    expected = {
        "twin-b": "twin-b and twin-a have the same statement hash",
        "again": "again is a duplicate of double",
        "ill-typed": "does not compile",
        "finished": "no theorem that ends in `sorry`",
        "latin": "latin.lean: not UTF-8",
        "more.jsonl:11": "not a goal",
    }
    assert {id: words in reasons[id] for id, words in expected.items()} == dict.fromkeys(reasons, True)


@pytest.mark.parametrize(("proof", "code", "said"), [("omega", 0, "sound"), ("admit", 1, "refused: proof.lean")])
def test_verify_needs_no_configuration(swarm, tmp_path, proof, code, said):
    (tmp_path / "goal.lean").write_text(theorem("double", EASY))
    (tmp_path / "proof.lean").write_bytes(
        b"\xef\xbb\xbf" + theorem("double", EASY, proof).replace("\n", "\r\n").encode()
    )
    command = [SWARMD, "verify", "goal.lean", "proof.lean"]
    result = subprocess.run(command, cwd=tmp_path, env=swarm.env, capture_output=True, text=True)
    assert (result.returncode, result.stdout.startswith(said)) == (code, True)


async def test_without_a_sandbox_it_still_proves(swarm):
    swarm.push(goal_files("double"))
    swarm.configure(sandbox=False)
    with anyio.fail_after(120):
        assert (await swarm.until_idle())["pool"]["proved"] == 1


def test_status_imports_none_of_the_heavy_libraries(swarm):
    script = "import sys; from swarmd.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "--config", swarm.file, "status"]
    imported = subprocess.run(command, capture_output=True, text=True).stdout.split()
    assert "tomllib" in imported
    assert {"anyio", "asyncio", "pydantic", "sqlalchemy", "structlog", "httpx"}.isdisjoint(imported)


def test_a_remembered_answer_is_given_only_while_main_and_the_configuration_are_unchanged(swarm):
    swarm.push(goal_files("double"))
    swarm.sources_with("true")
    first = swarm.cli("source", "--if-pool-empty", "--json").json
    (swarm.state / "swarmd.db").write_text("The daemon's own code would refuse this.")
    assert swarm.cli("source", "--if-pool-empty", "--json").json == first
    assert swarm.cli("goals", "--json").json["counts"]["open"] == 1
    swarm.cli("source", "--if-pool-empty", env={"UNSORRY_MAX_GOALS": "7"}, expect=2)

    for path in swarm.state.glob("swarmd.db*"):
        path.unlink()
    swarm.push(goal_files("double", status="blocked"))
    assert swarm.cli("source", "--if-pool-empty", "--json").json["cycles"] == 1
