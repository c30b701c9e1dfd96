"""What one goal costs: the daemon's own share, the whole with real Lean, and two workers against one."""

import contextlib
import json
import random
import statistics
import subprocess
import tempfile
import time
from types import SimpleNamespace
from unittest import mock

import anyio

from benchmarks.floors import cold_lean
from benchmarks.table import Row
from benchmarks.timing import medians, ms, quietly
from benchmarks.trees import SIZES, generated, statement
from swarmd.goals.unsorry.lemmas import LemmaFinder
from swarmd.goals.unsorry.problem import GoalFileProblem
from swarmd.lean.project import Project, Statement
from swarmd.runtime.programs import find_program
from swarmd.runtime.tasks import alongside
from tests.support.swarm import PROVES, theorem, until

GOALS = 24
ADDED = 200
WARM_UP = 4
THINKING_SECONDS = 0.5


async def measure():
    rows = []
    for goals in SIZES:
        with generated(goals, open_goals=goals // 20) as swarm:
            swarm.proves_with(PROVES, workers=1)
            ours, bare = await beside_bare_git(swarm)
            beside = f"the bare git work: {ms(bare)} ({ours / bare:.2f} times)"
            rows.append(Row(f"Own time per goal, {goals:,} goals", ms(ours), beside, "1.5 times", ours <= 1.5 * bare))
            swarm.configure(prove={"providers": ["tactics"], "workers": 2})
            _, stall = await seconds_per_goal(swarm)
            rows.append(
                Row(f"Longest stall of the loop under load, {goals:,} goals", ms(stall), "", "100 ms", stall < 0.1)
            )
    with generated(20 * GOALS, open_goals=10**6) as swarm:
        label, lean = cold_lean(swarm)
        one, two = await by_workers(swarm, turns=3)
        (cold,) = await medians(lean)
        (adding,) = await medians(lambda: add_goals(swarm), runs=3)
        bare = await lean_alone(swarm)
        swarm.proves_with(f"sleep {THINKING_SECONDS}; {PROVES}")
        waiting_one, waiting_two = await by_workers(swarm, turns=1)
    return [
        *rows,
        Row(
            "One easy goal with `tactics`, one worker",
            ms(one),
            f"{label}: {ms(cold)} ({one / cold:.1f} times)",
            "3 times",
            one <= 3 * cold,
        ),
        Row(
            f"`goals add` of {ADDED} goals, no daemon",
            ms(adding),
            f"{label} for each: {ms(ADDED * cold)} ({adding / (ADDED * cold):.2f})",
        ),
        Row(
            "Two workers against one, with `tactics`",
            f"{ms(two)} a goal: {one / two:.2f} times",
            f"two bare `lean`s against one: {bare:.2f} times",
            "1.6 times",
            one >= 1.6 * two,
        ),
        Row(
            f"The same with a provider that waits {THINKING_SECONDS} s",
            f"{ms(waiting_two)} a goal: {waiting_one / waiting_two:.2f} times",
            f"one worker: {ms(waiting_one)}",
            "1.6 times",
            waiting_one >= 1.6 * waiting_two,
        ),
    ]


def add_goals(swarm):
    rng = random.Random()
    ids = [f"added-{rng.getrandbits(40)}" for _ in range(ADDED)]
    lines = (json.dumps({"id": id, "lean": theorem(id, statement(rng))}) for id in ids)
    (file := swarm.folder / "added.jsonl").write_text("\n".join(lines))
    swarm.cli("goals", "add", file)


async def beside_bare_git(swarm, turns=3):
    """Seconds per goal without Lean, and of the git work alone. They take turns, since the machine's speed drifts."""
    ours, bare = [], []
    for _ in range(turns):
        with without_lean():
            ours.append((await seconds_per_goal(swarm))[0])
        bare += await medians(bare_git(swarm))
    return statistics.median(ours), statistics.median(bare)


async def by_workers(swarm, turns):
    """Seconds per goal with one worker and with two, in turns."""
    seconds = {1: [], 2: []}
    for workers in [1, 2] * turns:
        swarm.configure(prove={"workers": workers})
        seconds[workers].append((await seconds_per_goal(swarm))[0])
    return map(statistics.median, seconds.values())


async def lean_alone(swarm):
    """What a second stream of Lean processes gains, on a header snapshot as the daemon runs them."""

    def streams(count):
        stream = 'for _ in 1 2 3 4 5 6 7 8; do "$0" --incr-load=snapshot Cold.lean -o $$.olean || exit; done'
        command = ["sh", "-c", stream, find_program("lean")]
        running = [subprocess.Popen(command, cwd=swarm.folder) for _ in range(count)]
        assert not any(each.wait() for each in running)

    (swarm.folder / "Header.lean").touch()
    quietly(find_program("lean"), "--incr-header-save=snapshot", "Header.lean", cwd=swarm.folder)
    one, two = await medians(lambda: streams(1), lambda: streams(2), runs=5)
    return 2 * one / two


@contextlib.contextmanager
def without_lean():
    async def unread(project, goal_id, source, path=""):
        theorem = SimpleNamespace(name=goal_id, definitions=[])
        return Statement(source, project.layout.module(goal_id), path, reading=SimpleNamespace(theorems=[theorem]))

    async def as_written(_problem, answer):
        return answer

    with (
        mock.patch.object(Project, "statement", unread),
        mock.patch.object(LemmaFinder, "importable", mock.AsyncMock(return_value=[])),
        mock.patch.object(GoalFileProblem, "verify", as_written),
    ):
        yield


async def seconds_per_goal(swarm):
    """In the steady state, from one landing to the next. Also the loop's longest stall meanwhile."""
    stall = 0

    async def feel_pulse():
        nonlocal stall
        while True:
            before = time.perf_counter()
            await anyio.sleep(0.01)
            stall = max(stall, time.perf_counter() - before - 0.01)

    async with swarm.daemon() as daemon:
        await until(daemon, lambda: daemon.prove_arm.concluded >= WARM_UP)
        start, before = time.perf_counter(), daemon.prove_arm.concluded
        async with alongside(feel_pulse):
            await until(daemon, lambda: daemon.prove_arm.concluded >= before + GOALS)
        return (time.perf_counter() - start) / (daemon.prove_arm.concluded - before), stall


def bare_git(swarm):
    """One goal's git work and nothing else, tuned: claim, fetch, a commit of four files, push, release."""
    mirror = tempfile.mkdtemp(dir=swarm.folder)
    quietly("git", "clone", "--mirror", "--no-local", swarm.repo.url, mirror)
    tuning = (
        "core.compression=0",
        "core.fsync=none",
        "fastimport.unpackLimit=0",
        "pack.window=0",
        "gc.auto=0",
        "remote.origin.mirror=0",
    )
    git = ("git", "-C", mirror, *(word for setting in tuning for word in ("-c", setting)))

    def push(branch, changes):
        script = f"commit refs/heads/{branch}\ncommitter a <a@b> 0 +0000\ndata 0\nfrom refs/heads/{branch}^0\n"
        script += "".join(
            f"M 644 inline {path}\ndata {len(text)}\n{text}\n" if text else f"D {path}\n" for path, text in changes
        )
        quietly(*git, "fast-import", "--quiet", input=script.encode())
        quietly(*git, "push", "origin", branch)

    def one_goal():
        name = str(time.time_ns())
        push("claims", [("claims/floor.txt", name)])
        quietly(*git, "fetch", "origin")
        push(
            "main",
            [(f"{folder}/{name}.txt", name) for folder in ("goals", "library/Unsorry", "library/index", "proof-runs")],
        )
        push("claims", [("claims/floor.txt", None)])

    return one_goal
