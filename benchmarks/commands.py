"""Every command and endpoint as a user calls it, each beside the least that it could cost."""

import contextlib
import itertools
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import httpx

from benchmarks.floors import PYTHON, STORE_LIBRARIES, cloning, cold_lean, idle_fetch
from benchmarks.table import Row
from benchmarks.timing import medians, ms, quietly
from benchmarks.trees import SIZES, generated
from swarmd.maintenance import job_queue
from swarmd.maintenance.job import Intent, Job
from tests.support.github import running_github
from tests.support.maintain import FILES, Project, job_file
from tests.support.postgres import running_postgres
from tests.support.proxy import Response, Server
from tests.support.swarm import PROVES, SWARMD, WAITS, candidate, easy, theorem

BIN = Path(sys.executable).parent
SPINS = 'echo > "$SHARED/arrived"; while :; do :; done'
QUEUES = (100, 10_000)
numbers = itertools.count(3)


class Sheet:
    """Gathers each command's times over several sizes into one row."""

    def __init__(self, sizes, unit):
        self.where, self.times = f"{' / '.join(f'{size:,}' for size in sizes)} {unit}", {}

    async def time(self, name, action, floor, runs=5):
        label, least = floor
        self.times.setdefault((name, label), []).append(await medians(action, least, runs=runs))

    def rows(self):
        def column(pairs, side):
            return " / ".join(ms(pair[side]) for pair in pairs)

        return [
            Row(f"{name}, {self.where}", column(pairs, 0), f"{label}: {column(pairs, 1)}")
            for (name, label), pairs in self.times.items()
        ]


async def measure():
    pools, queues, rows = Sheet((50, *SIZES), "goals"), Sheet(QUEUES, "jobs"), []
    for goals in (50, *SIZES):
        with generated(goals, open_goals=max(goals // 10, 30)) as swarm:
            await without_daemon(swarm, pools)
            await with_daemon(swarm, pools)
            if goals == SIZES[0]:
                rows += await status(swarm) + await on_files(swarm)
    with running_github() as github, running_postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        for size in QUEUES:
            with contextlib.closing(Project(Path(folder, str(size)), github.create_repo(FILES))) as project:
                await on_a_queue(project, size, postgres, queues)
    return rows + pools.rows() + queues.rows()


def add_goal(swarm):
    (path := swarm.folder / f"new-{(number := next(numbers))}.lean").write_text(theorem(f"new-{number}", easy(number)))
    swarm.cli("goals", "add", path)


async def without_daemon(swarm, sheet):
    def source():
        (swarm.shared / "offer").write_text(json.dumps(candidate(next(numbers))))
        assert swarm.cli("source", "--json").json["added"]

    swarm.proves_with(PROVES)
    swarm.sources_with('cat "$SHARED/offer" > "$SWARMD_OUTPUT"')
    add_goal(swarm)  # which warms the state folder
    goal, lean = Path(swarm.files("goals")[-1]).stem, cold_lean(swarm)
    await sheet.time("`goals`, no daemon", partial(swarm.cli, "goals"), idle_fetch(swarm))
    await sheet.time("`explain GOAL`, no daemon", partial(swarm.cli, "explain", goal), STORE_LIBRARIES, runs=3)
    await sheet.time("`runs`, no daemon", partial(swarm.cli, "runs"), STORE_LIBRARIES, runs=3)
    await sheet.time("`goals add`, no daemon", partial(add_goal, swarm), lean, runs=3)
    await sheet.time("`prove --once`, no daemon", partial(swarm.cli, "prove", "--once"), lean, runs=3)
    await sheet.time("`source`, one candidate, no daemon", source, lean, runs=3)
    await sheet.time("`doctor`", partial(swarm.cli, "doctor"), cloning(swarm), runs=3)
    adopt = lambda: swarm.cli("init", swarm.folder / f"adopted-{next(numbers)}", "--repo", swarm.repo.url)  # noqa: E731
    await sheet.time("`init --repo`", adopt, cloning(swarm), runs=3)


async def with_daemon(swarm, sheet):
    swarm.proves_with(f"{WAITS}; {PROVES}")
    swarm.configure(http={"port": 0})
    port = (daemon := swarm.start()).wait_for("http.listening")["port"]
    goal, _ = await swarm.arrival(), await swarm.arrival()
    for words in ("status", "status --fleet", f"explain {goal}", "explain sourcing", "runs", "reload"):
        await sheet.time(f"`{words.replace(goal, 'GOAL')}`", partial(swarm.cli, *words.split()), PYTHON)
    for words in ("pause source", "resume source"):
        await sheet.time(f"`{words}`", partial(swarm.cli, *words.split()), PYTHON)
    for words in ("goals", "source --if-pool-empty", f"retry {goal}"):
        await sheet.time(f"`{words.replace(goal, 'GOAL')}`", partial(swarm.cli, *words.split()), idle_fetch(swarm))
    await sheet.time("`goals add`", partial(add_goal, swarm), cold_lean(swarm), runs=3)
    with httpx.Client(trust_env=False) as client, contextlib.closing(Server(lambda _: Response(204, {}))) as empty:
        for path in ("/healthz", "/metrics", "/"):
            get = partial(lambda url: client.get(url).raise_for_status(), f"http://127.0.0.1:{port}{path}")
            await sheet.time(f"GET `{path}`", get, ("an empty reply", partial(client.get, empty.url)), runs=9)
    swarm.cli("pause", "prove")
    swarm.release(2)
    for _ in range(2):
        daemon.wait_for("publish.landed")
    await sheet.time("`drain`, until the daemon has ended", lambda: (swarm.cli("drain"), daemon.wait()), PYTHON, runs=1)


async def status(swarm):
    async def row(state):
        command = (SWARMD, "--config", swarm.file, "status")
        ours, theirs = await medians(lambda: quietly(*command), lambda: quietly(*supervisorctl), runs=31)
        beside = f"`supervisorctl status`: {ms(theirs)} ({ours / theirs:.2f})"
        return Row(f"`status`, {state}, {SIZES[0]:,} goals", ms(ours), beside, "0.5", ours <= theirs / 2)

    swarm.proves_with(SPINS)
    (daemon := swarm.start()).wait_for("http.listening")
    with supervisord() as supervisorctl:
        rows = [await row("idle")]
        swarm.cli("resume")
        await swarm.arrival(), await swarm.arrival()
        rows.append(await row("every worker busy"))
    daemon.terminate()
    daemon.wait()
    return rows


async def on_files(swarm):
    def verify():
        stated = easy(time.time_ns())  # never the same twice, so that nothing is answered from a cache
        for path, proof in ((goal, "sorry"), (solution, "omega")):
            path.write_text(theorem("t", stated, proof))
        swarm.cli("verify", goal, solution)

    goal, solution, job = (swarm.folder / name for name in ("goal.lean", "proof.lean", "job.md"))
    job.write_text(job_file("a/b", "repair_cluster", [1], ["comment"]))
    sheet = Sheet([1], "of each")
    await sheet.time("`verify`", verify, cold_lean(swarm))
    await sheet.time("`job check`", partial(swarm.cli, "job", "check", job), PYTHON)
    await sheet.time("`init`", lambda: swarm.cli("init", swarm.folder / f"new-{next(numbers)}"), PYTHON)
    return sheet.rows()


async def on_a_queue(project, size, postgres, sheet):
    def fill(tx):
        for number in range(size):
            job_queue.enqueue(tx, Job(project.repo.name, f"job-{number}", Intent.CLUSTER, frozenset()))

    def add():
        file.write_text(job_file(project.repo.name, "repair_cluster", [1], ["comment"], cluster_id=f"c{next(numbers)}"))
        project.cli("job", "add", file)

    project.cli("pause")
    async with project.daemon() as daemon:
        await daemon.store.run(fill)
    file, ids, daemon = project.folder / "job.md", itertools.count(1), project.start()
    daemon.wait_for("daemon.started")
    await sheet.time("`job add`", add, PYTHON)
    await sheet.time("`job list`", partial(project.cli, "job", "list"), PYTHON)
    await sheet.time("`job show`", partial(project.cli, "job", "show", "1"), PYTHON)
    await sheet.time("`job cancel`", lambda: project.cli("job", "cancel", str(next(ids))), PYTHON)
    await sheet.time("`status`", partial(project.cli, "status"), PYTHON)
    daemon.terminate()
    daemon.wait()
    project.configure(store={"url": postgres.database()})
    await sheet.time("`store move`", partial(project.cli, "store", "move"), STORE_LIBRARIES, runs=1)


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
