"""A swarm for a test: an origin, a configuration, and the real daemon in this process or in its own.

    async def test_something(swarm):
        swarm.push(goal_files("double", EASY))
        swarm.configure(prove={"providers": [swarm.script("mine", PROVES)]})
        await swarm.until_idle()
        assert swarm.status_of("double") == "proved"

`Swarm(folder, host.create_repo(PROJECT))` puts the origin on a forge instead.
"""

import contextlib
import inspect
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
import psutil
import pytest

from swarmd import config
from swarmd.control.init import STARTER
from swarmd.daemon import open_daemon
from swarmd.errors import Outage
from swarmd.goals.unsorry import new_records, records
from swarmd.landing import outbox
from swarmd.runtime.clock import Clock
from swarmd.runtime.programs import find_program
from tests.support.forges import Repo, git
from tests.support.lean import CACHE

SWARMD = Path(sys.executable).with_name("swarmd")
PROJECT = {
    str(path.relative_to(STARTER / "project")): path.read_text()
    for path in (STARTER / "project").rglob("*")
    if path.is_file()
}
PATIENCE = int(os.environ.get("TEST_PATIENCE", 180))  # seconds, after which a test says what the daemon was doing
HOUSE_RULES = {"swarm/protocol.aisp": "marks the root\n"}

EASY = "(n : Nat) : n + n = 2 * n"
FALSE = "(n : Nat) : n < 3"
# No method sees through `box`, so a goal about it stays open until a proof cites `box.is_seven`.
LOCKED = "structure Box where\n  n : Nat\n  is_seven : n = 7\nopaque box : Box := ⟨7, rfl⟩\n\n"

# Scripts for `Swarm.script`.
PROVES = 'sed "s/sorry/omega/" "$SWARMD_GOAL_FILE" > "$SWARMD_OUTPUT"'
FAILS = "exit 1"
WAITS = 'echo "${SWARMD_GOAL_ID:-$SWARMD_TASK}" > "$SHARED/arrived"; read _ < "$SHARED/go"'


def easy(number):
    """As many different easy statements as a test needs."""
    return f"(n : Nat) : n + {number} = {number} + n"


def theorem(goal_id, statement, proof="sorry", header=""):
    return f"{header}theorem {goal_id.replace('-', '_')} {statement} := by\n  {proof}\n"


def goal_files(goal_id, statement=EASY, *, header="", **fields):
    record = new_records.goal(goal_id, 1_780_000_000, src=f"backlog/{goal_id}.md", difficulty=1)
    return {
        f"goals/{goal_id}.aisp": records.with_fields(record, **fields).decode(),
        f"goals/{goal_id}.lean": theorem(goal_id, statement, header=header),
        f"backlog/{goal_id}.md": f"# {goal_id}\n",
    }


def candidate(number):
    """One that the triviality battery leaves open, and `tactics` proves."""
    definition = f"def times{number} : Nat → Nat\n  | 0 => 0\n  | n + 1 => times{number} n + {number}\n\n"
    proof = f"induction n <;> simp [times{number}, *] <;> omega"
    lean = theorem(f"times-{number}", f"(n : Nat) : times{number} n = {number} * n", proof, definition)
    return {"id": f"times-{number}", "lean": lean, "description": f"Adding {number} repeatedly multiplies."}


def offers(*candidates):
    """A script that proposes these."""
    lines = "\n".join(each if isinstance(each, str) else json.dumps(each) for each in candidates)
    return f"cat > \"$SWARMD_OUTPUT\" <<'END'\n{lines}\nEND"


def writes(text):
    return offers(text)


def as_toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {as_toml(inner)}" for key, inner in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)


class LocalRepo(Repo):
    """A bare repository on disk, with the git half of `Repo`."""

    def __init__(self, path, files=None):
        self.url, self.default_branch = str(path), "main"
        path.mkdir(parents=True)
        self._scratch = Path(tempfile.mkdtemp(dir=path.parent))
        for folder in (path, self._scratch):
            git(folder, "init", "--quiet", "--bare", "--template=", "--initial-branch=main")
        if files:
            self.push("main", files, start=None)

    def hook(self, name, script):
        path = Path(self.url, "hooks", name)
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def _origin(self, user):
        return "-c", f"remote.origin.url={self.url}"


class Swarm:
    def __init__(self, folder, repo=None, user="bot"):
        """Several swarms on one `repo` are several hosts."""
        self.folder, self.shared = folder, folder / "shared"
        self.shared.mkdir(parents=True)
        for fifo in ("arrived", "go"):
            os.mkfifo(self.shared / fifo)
        # Held open at both ends, so that neither side waits for the other to open them.
        self._arrived, self._go = (os.open(self.shared / fifo, os.O_RDWR) for fifo in ("arrived", "go"))
        self.repo = repo or LocalRepo(folder / "origin.git", PROJECT)
        self.file, self.state = folder / "config.toml", folder / "state"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "CACHE_DIRECTORY": str(CACHE)}
        self.processes = []
        self.settings = {
            "cache_dir": CACHE,
            "repo": {"url": self.repo.url, "poll_seconds": 0.2},
            "sourcing": {"enabled": False},
            "prove": {"salvage_seconds": 0},  # else a proof that a test has spoilt would be mended
            "providers": {},
        }
        if not isinstance(self.repo, LocalRepo):
            forge = self.repo.settings(user)
            self.settings["forge"] = forge.model_dump(mode="json", exclude_defaults=True)
        self.configure()

    def configure(self, **sections):
        for name, value in sections.items():
            self.settings[name] = self.settings.get(name, {}) | value if isinstance(value, dict) else value
        self.file.write_text("".join(f"{key} = {as_toml(value)}\n" for key, value in self.settings.items()))

    def script(self, name, script, **settings):
        """Declares a `command` provider, and gives its name. Each call is noted for `calls`, with its prompt."""
        note = f'echo "{name} $SWARMD_TASK $SWARMD_GOAL_ID" >> "$SHARED/calls"; cat > "$SHARED/prompt"'
        argv = ["sh", "-c", f'SHARED="{self.shared}"; {note}\n{script}']
        self.configure(providers={name: {"kind": "command", "argv": argv, "writable": [self.shared], **settings}})
        return name

    def proves_with(self, script, *, provider=(), **settings):
        self.configure(prove={"providers": [self.script("prover", script, **dict(provider))], **settings})

    def sources_with(self, script, **settings):
        self.configure(sourcing={"enabled": True, "provider": self.script("sourcer", script), **settings})

    def calls(self, task=None):
        """Each is the provider, the task and, for a goal, its id."""
        path = self.shared / "calls"
        found = [tuple(line.split()) for line in path.read_text().splitlines()] if path.exists() else []
        return [call for call in found if task in (None, call[1])]

    @property
    def prompt(self):
        return (self.shared / "prompt").read_text()

    async def arrival(self):
        """Waits until a script reaches `WAITS`, and gives its goal or task."""
        line = b""
        while not line.endswith(b"\n"):
            await anyio.wait_readable(self._arrived)
            line += os.read(self._arrived, 1)
        return line.decode().strip()

    def release(self, scripts=1):
        os.write(self._go, b"\n" * scripts)

    def push(self, *trees):
        return self.repo.push(self.repo.default_branch, {path: text for tree in trees for path, text in tree.items()})

    def files(self, folder, ref=None):
        return self.repo.git("ls-tree", "-r", "--name-only", self.repo.fetch(ref), "--", folder).split()

    def log(self, ref=None):
        """Commit subjects, oldest first."""
        return self.repo.git("log", "--reverse", "--format=%s", self.repo.fetch(ref)).splitlines()

    def refs(self):
        return self.repo.git("ls-remote", "origin")

    def goal(self, goal_id):
        return records.parse_goal(self.repo.read(f"goals/{goal_id}.aisp").encode(), goal_id)

    def status_of(self, goal_id):
        return self.goal(goal_id).status

    def claims(self):
        has_branch = "claims" in self.repo.branches()
        return [path for path in self.files("claims", "claims") if path.endswith(".aisp")] if has_branch else []

    def lake_build(self):
        """Plain `lake build` in a fresh clone of main."""
        git(self.folder, "clone", "--quiet", self.repo.url, "clone")
        env = self.env | {"PATH": f"{find_program('lake').resolve().parent}:{self.env['PATH']}"}
        result = subprocess.run(["lake", "build"], cwd=self.folder / "clone", env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    @contextlib.asynccontextmanager
    async def daemon(self, clock=None):
        """The daemon, running in this process. `daemon.ask(command, **arguments)` is its socket."""
        async with open_daemon(config.load(self.file), clock or Clock()) as daemon, daemon.running(daemon.enabled_arms):
            daemon.ask = lambda command, **arguments: daemon.commands.perform(command, arguments)
            with anyio.move_on_after(PATIENCE) as deadline:
                yield daemon
            assert not deadline.cancelled_caught, f"it never happened: {await daemon.ask('status')}"

    async def until_idle(self, clock=None):
        """Runs the daemon until it settles, and gives its last status."""
        async with self.daemon(clock) as daemon:
            await daemon.lifecycle.settled()
            return await daemon.ask("status")

    def cli(self, *arguments, env=(), expect=0):
        """Gives the process's result, with `.json` where that was asked for."""
        command = [SWARMD, "--config", self.file, *arguments]
        result = subprocess.run(command, env=self.env | dict(env), capture_output=True, text=True)
        assert expect in (None, result.returncode), result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        result.json = json.loads(result.stdout) if "--json" in arguments else None
        return result

    def start(self, *arguments, env=()):
        """The daemon as a process of its own."""
        self.processes.append(Running([SWARMD, "--config", self.file, *(arguments or ["run"])], self.env | dict(env)))
        return self.processes[-1]

    def close(self):
        for running in self.processes:
            running.kill()
            running.communicate()
        os.close(self._arrived)
        os.close(self._go)


class Running(subprocess.Popen):
    def __init__(self, command, env):
        super().__init__(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.events = []

    def wait_for(self, name):
        """Reads the log up to the next event with this name."""
        for line in self.stderr:
            self.events.append(json.loads(line) if line.startswith("{") else {"event": line})
            if self.events[-1]["event"] == name:
                return self.events[-1]
        raise AssertionError(f"the daemon ended before {name}: {self.events}")

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True)


def survivors(processes, seconds=5):
    _, alive = psutil.wait_procs(processes, seconds)
    return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


async def until(daemon, condition):
    """Looks again each time an arm's status changes, and gives the condition's first true value."""
    while True:
        found = condition()
        if found := await found if inspect.isawaitable(found) else found:
            return found
        await daemon.notifier.next_status()


async def at_rest(daemon, arm):
    """Polls the origin, waits until no arm has anything to do by itself, and gives that arm's last result."""
    with contextlib.suppress(Outage):
        await daemon.watch_arm.poll()
    with contextlib.suppress(Outage):
        await daemon.lifecycle.settled()
    return daemon.supervisor.arms[arm].result


async def past_outages(daemon):
    """Waits until no arm has anything to do by itself, and none is waiting out an outage."""
    while True:
        with contextlib.suppress(Outage):
            return await daemon.lifecycle.settled()
        await daemon.notifier.next_status()


async def next_problem(daemon, errors=True):
    """Waits until a stored change has a problem, and gives that. Without `errors`, an outage does not count."""

    async def problems():
        backoffs = [entry.backoff for entry in await daemon.store.run(outbox.entries)]
        return [each.problem for each in backoffs if each.problem and (errors or not each.failures)]

    return (await until(daemon, problems))[0]


async def until_published(daemon):
    """Waits until the outbox is empty."""

    async def is_empty():
        return not await daemon.store.run(outbox.entries)

    await until(daemon, is_empty)


@pytest.fixture
def swarms(tmp_path):
    """Makes swarms: `swarms(repo)` is one more host on that repository."""
    made = []

    def make(repo=None, **options):
        made.append(Swarm(tmp_path / f"host{len(made)}", repo, **options))
        return made[-1]

    yield make
    for swarm in made:
        swarm.close()


@pytest.fixture
def swarm(swarms):
    return swarms()
