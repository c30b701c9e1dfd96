"""What one goal costs: the daemon's own share, the whole with real Lean, and two workers against one."""

import contextlib
import time
from unittest import mock

import anyio

from benchmarks.table import Row
from benchmarks.timing import medians, ms, quietly
from benchmarks.trees import SIZES, generated
from swarmd.lean.project import Project, Statement
from swarmd.runtime.programs import find_program
from swarmd.runtime.tasks import alongside
from tests.support.swarm import EASY, PROVES, theorem, until

GOALS = 24
WARM_UP = 4


async def measure():
    rows = []
    for goals in SIZES:
        with generated(goals, open_goals=goals // 20) as swarm:
            swarm.proves_with(PROVES, workers=1)
            with without_lean():
                ours, _ = await seconds_per_goal(swarm)
            (bare,) = await medians(bare_git(swarm))
            beside = f"the bare git work: {ms(bare)} ({ours / bare:.2f} times)"
            rows.append(Row(f"Own time per goal, {goals:,} goals", ms(ours), beside, "1.5 times", ours <= 1.5 * bare))
            swarm.configure(prove={"providers": ["tactics"], "workers": 2})
            _, stall = await seconds_per_goal(swarm)
            rows.append(
                Row(f"Longest stall of the loop under load, {goals:,} goals", ms(stall), "", "100 ms", stall < 0.1)
            )
    with generated(2 * (GOALS + WARM_UP) + 9, open_goals=10**6) as swarm:
        swarm.configure(prove={"workers": 1})
        one, _ = await seconds_per_goal(swarm)
        (swarm.folder / "Cold.lean").write_text(theorem("cold", EASY, "omega"))
        (cold,) = await medians(
            lambda: quietly(find_program("lean"), "-o", "Cold.olean", "Cold.lean", cwd=swarm.folder)
        )
        swarm.configure(prove={"workers": 2})
        two, _ = await seconds_per_goal(swarm)
    return [
        *rows,
        Row(
            "One easy goal with `tactics`, one worker",
            ms(one),
            f"cold `lean -o`: {ms(cold)} ({one / cold:.1f} times)",
            "3 times",
            one <= 3 * cold,
        ),
        Row(
            "The same with two workers", ms(two), f"{one / two:.2f} times the throughput", "1.6 times", one >= 1.6 * two
        ),
    ]


@contextlib.contextmanager
def without_lean():
    async def statement(_self, _goal_id, source, path=""):
        return Statement(source, None, path)

    with mock.patch.multiple(Project, statement=statement, verify=mock.AsyncMock()):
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
        await until(daemon, lambda: daemon.prover.concluded >= WARM_UP)
        start, before = time.perf_counter(), daemon.prover.concluded
        async with alongside(feel_pulse):
            await until(daemon, lambda: daemon.prover.concluded >= before + GOALS)
        return (time.perf_counter() - start) / (daemon.prover.concluded - before), stall


def bare_git(swarm):
    """One goal's git work and nothing else, tuned: claim, fetch, a commit of four files, push, release."""
    mirror = swarm.folder / "floor.git"
    quietly("git", "clone", "--mirror", "--no-local", swarm.repo.url, mirror)
    tuning = ("core.compression=0", "fastimport.unpackLimit=0", "pack.window=0", "gc.auto=0", "remote.origin.mirror=0")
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
