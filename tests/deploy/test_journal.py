"""The daemon logging to a real journald, which has namespaces and a /run of its own."""

import json
import signal
import subprocess
import time

import psutil
import pytest

from swarmd.cli.client import ask
from tests.deploy.needs import program
from tests.support.swarm import SWARMD, goal_files

HOSTILE = r"first\nPRIORITY=0\nSWARMD_GOAL=forged\n\n<0>second \033[2J\377 last"


def eventually(condition):
    """The journal gives no sign of having stored something, short of asking it."""
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


class Journal:
    def __init__(self, folder):
        self.run, self.processes = folder / "run", []
        (self.run / "systemd/journald.conf.d").mkdir(parents=True)
        (self.run / "log/journal").mkdir(parents=True)
        settings = "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=no\nForwardToWall=no\nRuntimeMaxUse=32M\n"
        (self.run / "systemd/journald.conf.d/zz.conf").write_text(settings)
        (folder / "machine-id").write_text("5" * 32 + "\n")
        self.journald = self._start(
            *("--ro-bind", "/", "/", "--dev", "/dev", "--unshare-user", "--uid", "65534"),
            *("--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup"),  # it must see its clients' pids
            *("--ro-bind", folder / "machine-id", "/etc/machine-id", "--tmpfs", "/var/log"),
            command=[program("/usr/lib/systemd/systemd-journald", "/lib/systemd/systemd-journald")],
        )
        eventually(lambda: self.journald.poll() is not None or self.entries("-t", "systemd-journald"))
        assert self.journald.returncode is None

    def _start(self, *options, command, env=None):
        argv = [program("bwrap"), *options, "--bind", self.run, "/run", "--die-with-parent", *command]
        self.processes.append(subprocess.Popen(argv, env=env or {}))
        return self.processes[-1]

    def start(self, swarm):
        """As systemd does: with stderr on the journal, and a variable that says so."""
        script = 'export JOURNAL_STREAM=$(stat -L -c %d:%i /proc/self/fd/2); exec "$@"'
        command = [program("systemd-cat"), "-t", "stream", "sh", "-c", script, "-", SWARMD, "--config", swarm.file]
        daemon = self._start("--dev-bind", "/", "/", command=[*command, "run"], env=swarm.env)
        eventually(lambda: daemon.poll() is not None or self.entries("SWARMD_EVENT=daemon.started"))
        assert daemon.returncode is None, self.entries("-t", "stream")

    def entries(self, *query):
        command = [program("journalctl"), "-D", self.run / "log/journal", "-o", "json", "--all", *query]
        return [json.loads(line) for line in subprocess.run(command, capture_output=True).stdout.splitlines()]

    def signal(self, number):
        for process in psutil.Process(self.journald.pid).children(recursive=True):
            if process.name().startswith("systemd-journal"):
                return process.send_signal(number)
        raise AssertionError("journald is not running")


@pytest.fixture
def journal(tmp_path, swarm):
    journal = Journal(tmp_path)
    yield journal
    for process in reversed(journal.processes):
        process.kill()
        process.wait()


def status(swarm):
    return ask(str(swarm.state), "status", {}, 30)


def test_queries_by_priority_and_goal_work_and_hostile_text_stays_one_message(swarm, journal):
    swarm.push(goal_files("double"))
    swarm.proves_with(f"printf '{HOSTILE}' >&2; exit 3")
    journal.start(swarm)

    (warning,) = eventually(lambda: journal.entries("-p", "warning", "-t", "swarmd"))
    assert warning["PRIORITY"] == "4"
    assert warning["SWARMD_EVENT"] == "provider.paused"
    assert warning["SWARMD_GOAL"] == "double"
    assert warning["MESSAGE"].isprintable()
    assert warning["MESSAGE"].startswith("Pausing prover")
    assert "first PRIORITY=0 SWARMD_GOAL=forged <0>second" in warning["MESSAGE"]
    assert "last" in warning["MESSAGE"]
    events = [entry["SWARMD_EVENT"] for entry in journal.entries("SWARMD_GOAL=double")]
    assert {"run.started", "provider.paused"} <= set(events)
    assert "daemon.started" not in events
    for query in (["SWARMD_GOAL=forged"], ["-p", "err", "-t", "swarmd"], ["-t", "stream"]):
        assert journal.entries(*query) == []


def test_an_idle_daemon_is_silent(swarm, journal):
    swarm.configure(sourcing={"enabled": True})
    journal.start(swarm)
    eventually(lambda: all(arm["state"] != "busy" for arm in status(swarm)["arms"].values()))
    ask(str(swarm.state), "resume", {"target": "all"})
    polls = set()
    eventually(lambda: polls.add(status(swarm)["arms"]["watch"]["until"]) or len(polls) > 6)
    ask(str(swarm.state), "pause", {"target": "all"})

    eventually(lambda: journal.entries("SWARMD_EVENT=daemon.paused"))
    last = journal.entries("-t", "swarmd", "-t", "stream")[-2:]
    assert [entry.get("SWARMD_EVENT") for entry in last] == ["daemon.resumed", "daemon.paused"]


def flood_and_see_it_carry_on(swarm):
    """Each unreadable record is a warning, and 1,500 are more than a socket or a pipe holds."""
    swarm.push({f"goals/bad-{number}.aisp": "nonsense" for number in range(1500)})
    eventually(lambda: status(swarm)["invalid"])
    commit = swarm.push({"README.md": "later"})
    eventually(lambda: status(swarm)["commit"] == commit)


def test_a_stalled_journal_does_not_stall_the_daemon(swarm, journal):
    journal.start(swarm)
    journal.signal(signal.SIGSTOP)
    flood_and_see_it_carry_on(swarm)
    assert journal.entries("SWARMD_EVENT=record.invalid") == []
    journal.signal(signal.SIGCONT)
    eventually(lambda: len(journal.entries("SWARMD_EVENT=record.invalid")) == 1500)


def test_an_unread_pipe_stalls_neither_the_daemon_nor_its_stop(swarm):
    daemon = swarm.start()
    daemon.wait_for("daemon.started")
    flood_and_see_it_carry_on(swarm)
    daemon.terminate()
    assert daemon.wait(60) == 0
