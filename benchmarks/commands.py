"""Every command and endpoint against a daemon whose workers are all busy, beside `supervisorctl status`."""

import contextlib
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

from benchmarks.table import Row
from benchmarks.timing import medians, ms, quietly
from benchmarks.trees import SIZES, generated
from tests.support.swarm import EASY, SWARMD, easy, theorem

BIN = Path(sys.executable).parent
SPINS = 'echo > "$SHARED/arrived"; while :; do :; done'


async def measure():
    sizes, times, rows = (50, *SIZES), {}, []
    with supervisord() as supervisorctl:
        for goals in sizes:
            with generated(goals, open_goals=goals // 10) as swarm:
                swarm.proves_with(SPINS)
                swarm.configure(http={"port": 0}, sourcing={"enabled": True})
                daemon = swarm.start()
                port = daemon.wait_for("http.listening")["port"]
                await swarm.arrival()
                await swarm.arrival()
                if goals == SIZES[0]:
                    rows.append(await status(swarm, supervisorctl, "every worker busy"))
                for name, action in actions(swarm, port).items():
                    times.setdefault(name, []).extend(await medians(action, runs=3))
                daemon.terminate()
                daemon.wait()
                if goals == SIZES[0]:
                    swarm.cli("pause")
                    swarm.start().wait_for("http.listening")
                    rows.append(await status(swarm, supervisorctl, "idle"))
    where = " / ".join(f"{goals:,}" for goals in sizes)
    return rows + [
        Row(f"{name}, {where} goals", " / ".join(map(ms, each)), "", "", True) for name, each in times.items()
    ]


async def status(swarm, supervisorctl, state):
    command = (SWARMD, "--config", swarm.file, "status")
    ours, theirs = await medians(lambda: quietly(*command), lambda: quietly(*supervisorctl), runs=31)
    beside = f"`supervisorctl status`: {ms(theirs)} ({ours / theirs:.2f})"
    return Row(f"`status`, {state}", ms(ours), beside, "0.5", ours <= theirs / 2)


def actions(swarm, port):
    goal, numbers = swarm.cli("status", "--json").json["running"][0]["subject"], itertools.count()
    files = [swarm.folder / name for name in ("goal.lean", "proof.lean", "job.md")]
    job = "---\nrepo: a/b\ncluster_id: c\nmode: plan\nallowed_actions: [comment]\ncandidates: [1]\n---\nLook.\n"
    for path, text in zip(files, (theorem("t", EASY), theorem("t", EASY, "omega"), job), strict=True):
        path.write_text(text)

    def add():
        (path := swarm.folder / f"new-{(number := next(numbers))}.lean").write_text(
            theorem(f"new-{number}", easy(number))
        )
        swarm.cli("goals", "add", path)

    commands = {
        "status": ["status"],
        "goals": ["goals"],
        "explain GOAL": ["explain", goal],
        "explain sourcing": ["explain", "sourcing"],
        "source --if-pool-empty": ["source", "--if-pool-empty"],
        "runs": ["runs"],
        "pause source": ["pause", "source"],
        "resume source": ["resume", "source"],
        "retry GOAL": ["retry", goal],
        "reload": ["reload"],
        "job check": ["job", "check", files[2]],
        "verify": ["verify", *files[:2]],
        "doctor": ["doctor"],
    }
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)
    found = {f"`{name}`": lambda words=words: swarm.cli(*words) for name, words in commands.items()} | {
        "`goals add`": add
    }
    return found | {
        f"GET `{path}`": lambda path=path: client.get(path).raise_for_status() for path in ("/healthz", "/metrics", "/")
    }


@contextlib.contextmanager
def supervisord():
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "supervisord.conf")).write_text(
            f"[supervisord]\nnodaemon=true\nlogfile={folder}/log\npidfile={folder}/pid\n"
            f"[unix_http_server]\nfile={folder}/socket\n[supervisorctl]\nserverurl=unix://{folder}/socket\n"
            "[rpcinterface:supervisor]\n"
            "supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n"
            "[program:idle]\ncommand=sleep 100000\n"
        )
        with subprocess.Popen([BIN / "supervisord", "-c", file], stdout=subprocess.DEVNULL) as server:
            try:
                yield BIN / "supervisorctl", "-c", file, "status"
            finally:
                server.terminate()
