"""The sourcing gate, the way from a last proof to a sourcing cycle, start-up, and an idle daemon."""

import itertools
import time
from datetime import datetime

import anyio
import psutil

from benchmarks.floors import STORE_LIBRARIES, idle_fetch
from benchmarks.table import Row
from benchmarks.timing import medians, ms, quietly
from benchmarks.trees import SIZES, generated
from swarmd.cli import client
from swarmd.sourcing.gate import CycleRequest
from tests.support.swarm import PROVES, WAITS, easy, goal_files

IDLE_SECONDS = 40
GREP_EACH = 'for f in goals/*.aisp; do grep -q "status≜open" "$f"; done; true'


async def measure():
    rows, one_shots = [], []
    for goals in SIZES:
        with generated(goals, open_goals=1) as swarm:
            swarm.proves_with(PROVES)
            swarm.sources_with(f'date +%s.%N > "$SHARED/began"; {WAITS}')
            swarm.cli("pause", "prove")
            rows.append(await gate_decision(swarm, goals))
            one_shots.append(await one_shot(swarm))
            rows += await one_shot_rows(swarm, goals, one_shots)
            rows += await running(swarm, goals)
    return rows


async def gate_decision(swarm, goals):
    label, fetch = idle_fetch(swarm)
    async with swarm.daemon() as daemon:
        await daemon.lifecycle.settled()
        ours, bare = await medians(lambda: daemon.source_arm.run_cycle(CycleRequest()), fetch, runs=21)
    beside = f"{label}: {ms(bare)}"
    return Row(f"Gate decision, {goals:,} goals", ms(ours), beside, "2 times + 20 ms", ours <= 2 * bare + 0.02)


async def one_shot(swarm):
    """Seconds with main unchanged, and after it has gained a goal; and git's own for fetching that goal."""

    def ask():
        assert "1 open goal(s)" in swarm.cli("source", "--if-pool-empty").stdout

    def move_main():
        swarm.push(goal_files(f"late-{(number := next(numbers))}", easy(number), status="archived"))

    numbers, floor = itertools.count(), swarm.folder / "floor.git"
    quietly("git", "clone", "--mirror", "--no-local", swarm.repo.url, floor)
    ask()
    (unchanged,) = await medians(ask)
    fetch = ("git", "-C", floor, "-c", "fetch.unpackLimit=1", "-c", "core.compression=0", "fetch")
    _, moved, bare = await medians(move_main, ask, lambda: quietly(*fetch), runs=7)
    return unchanged, moved, bare


async def one_shot_rows(swarm, goals, one_shots):
    (unchanged, moved, bare), (small_unchanged, small_moved, small_bare) = one_shots[-1], one_shots[0]
    names = [f"`source --if-pool-empty`, no daemon, main {how}, {goals:,} goals" for how in ("unchanged", "moved")]
    if goals != SIZES[0]:
        own, small_own = moved - bare, small_moved - small_bare
        beside = f"git's fetch: {ms(bare)}; the rest is {own / small_own:.1f} times that at {SIZES[0]:,}"
        return [
            Row(
                names[0],
                ms(unchanged),
                f"at {SIZES[0]:,}: {ms(small_unchanged)}",
                "2 times",
                unchanged <= 2 * small_unchanged,
            ),
            Row(names[1], ms(moved), beside, "2 times, the fetch aside", own <= 2 * small_own),
        ]
    quietly("git", "clone", swarm.repo.url, swarm.folder / "checkout")
    (greps,) = await medians(lambda: quietly("bash", "-c", GREP_EACH, cwd=swarm.folder / "checkout"), runs=1)
    return [
        Row(
            name,
            ms(ours),
            f"one `grep` per record: {ms(greps)} ({greps / ours:.0f} times){more}",
            "10 times faster",
            greps >= 10 * ours,
        )
        for name, ours, more in zip(names, (unchanged, moved), ("", f"; git's fetch: {ms(bare)}"), strict=True)
    ]


async def running(swarm, goals):
    (imports,) = await medians(STORE_LIBRARIES[1], runs=3)
    start, daemon = time.perf_counter(), swarm.start()
    while not (client.ask(str(swarm.state), "status", {}) or {}).get("pool"):
        await anyio.sleep(0.02)
    ready = time.perf_counter() - start

    await anyio.sleep(3)
    process = psutil.Process(daemon.pid)
    before = sum(process.cpu_times()[:4])
    await anyio.sleep(IDLE_SECONDS)
    share, memory = (sum(process.cpu_times()[:4]) - before) / IDLE_SECONDS, process.memory_info().rss / 2**20
    calls, is_small = len(swarm.calls()), goals == SIZES[0]

    swarm.cli("resume")
    landed = datetime.fromisoformat(daemon.wait_for("publish.landed")["timestamp"]).timestamp()
    await swarm.arrival()
    gap = float((swarm.shared / "began").read_text()) - landed
    most = 150 if is_small else 300
    return [
        Row(
            f"Start to ready, {goals:,} goals",
            ms(ready),
            f"{STORE_LIBRARIES[0]}: {ms(imports)}",
            "2 s" * is_small,
            ready < 2 or not is_small,
        ),
        Row(
            f"Idle, {goals:,} goals",
            f"{share:.2%} of a core with its git, {memory:.0f} MB, {calls} provider calls",
            "",
            f"0.5%, {most} MB, 0",
            share < 0.005 and memory < most and not calls,
        ),
        Row(f"Last proof landed to sourcing provider started, {goals:,} goals", ms(gap), "", "1 s", gap < 1),
    ]
