"""The sourcing gate, the way from a last proof to a sourcing cycle, start-up, and an idle daemon."""

import time
from datetime import datetime

import anyio
import psutil

from benchmarks.table import Row
from benchmarks.timing import medians, ms, quietly
from benchmarks.trees import SIZES, generated
from swarmd.arms.source.arm import Order
from swarmd.cli import client
from tests.support.swarm import PROVES, WAITS

IDLE_SECONDS = 40


async def measure():
    rows, one_shots = [], []
    for goals in SIZES:
        with generated(goals, open_goals=1) as swarm:
            swarm.proves_with(PROVES)
            swarm.sources_with(f'date +%s.%N > "$SHARED/began"; {WAITS}')
            swarm.cli("pause", "prove")
            rows.append(await gate_decision(swarm, goals))
            one_shots.append(seconds := await one_shot(swarm))
            rows.append(one_shot_row(swarm, goals, seconds, one_shots[0]))
            rows += await running(swarm, goals)
    return rows


async def gate_decision(swarm, goals):
    async with swarm.daemon() as daemon:
        await daemon.settled()
        fetch = ("git", "-C", swarm.state / "mirror.git", "fetch", swarm.repo.url, "+main:refs/origin/heads/main")
        ours, bare = await medians(lambda: daemon.sourcer.cycle(Order()), lambda: quietly(*fetch), runs=21)
    beside = f"no-op `git fetch`: {ms(bare)}"
    return Row(f"Gate decision, {goals:,} goals", ms(ours), beside, "2 times + 20 ms", ours <= 2 * bare + 0.02)


async def one_shot(swarm):
    assert "1 open goal(s)" in swarm.cli("source", "--if-pool-empty").stdout
    return (await medians(lambda: swarm.cli("source", "--if-pool-empty")))[0]


def one_shot_row(swarm, goals, ours, smallest):
    measure = f"`source --if-pool-empty`, main unchanged, {goals:,} goals"
    if goals != SIZES[0]:
        return Row(measure, ms(ours), f"at {SIZES[0]:,}: {ms(smallest)}", "2 times", ours <= 2 * smallest)
    quietly("git", "clone", swarm.repo.url, swarm.folder / "checkout")
    start = time.perf_counter()
    quietly(
        "bash", "-c", 'for f in goals/*.aisp; do grep -q "status≜open" "$f"; done; true', cwd=swarm.folder / "checkout"
    )
    greps = time.perf_counter() - start
    beside = f"one `grep` per record: {ms(greps)} ({greps / ours:.0f} times)"
    return Row(measure, ms(ours), beside, "20 times faster", greps >= 20 * ours)


async def running(swarm, goals):
    moved = []
    for number in range(3):
        swarm.push({"NEWS.md": str(number)})
        moved += await medians(lambda: swarm.cli("source", "--if-pool-empty"), runs=1)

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
        Row(f"The same after main has moved, {goals:,} goals", ms(sorted(moved)[1]), "", "", True),
        Row(f"Start to ready, {goals:,} goals", ms(ready), "", "2 s" * is_small, ready < 2 or not is_small),
        Row(
            f"Idle, {goals:,} goals",
            f"{share:.2%} of a core with its git, {memory:.0f} MB, {calls} provider calls",
            "",
            f"0.5%, {most} MB, 0",
            share < 0.005 and memory < most and not calls,
        ),
        Row(f"Last proof landed to sourcing provider started, {goals:,} goals", ms(gap), "", "1 s", gap < 1),
    ]
