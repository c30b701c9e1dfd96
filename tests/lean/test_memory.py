import shutil
import signal

import anyio
import psutil
import pytest

from swarmd.errors import WorkError
from swarmd.lean.environment import Environment
from swarmd.lean.memory import MemoryBudget
from swarmd.lean.server import LeanKilled
from tests.support.swarm import EASY, theorem

GOAL, PROOF = theorem("double", EASY), theorem("double", EASY, "omega")


async def test_processes_are_admitted_in_turn_against_one_budget():
    budget, admitted, done = MemoryBudget(10), [], anyio.Event()

    async def use(memory_mb):
        async with budget.admit(memory_mb):
            admitted.append(memory_mb)
            await done.wait()

    async with anyio.create_task_group() as group:
        for memory_mb in (6, 4, 25, 1):
            group.start_soon(use, memory_mb)
        await anyio.wait_all_tasks_blocked()
        assert admitted == [6, 4]
        done.set()
    assert admitted == [6, 4, 25, 1]


async def test_the_checker_and_the_reader_stay_warm_until_their_memory_is_needed(lean, bare):
    goal = await bare.statement("double", GOAL)
    warm = {idle.server.child.process for idle in lean.memory.idle}
    assert len(warm) == 2
    await bare.verify(goal, PROOF)
    assert {idle.server.child.process for idle in lean.memory.idle} == warm
    async with lean.memory.admit(lean.memory.total_mb):
        assert lean.memory.idle == []
        assert {process.returncode for process in warm} == {-signal.SIGKILL}
    assert await bare.verify(goal, PROOF)


async def test_the_limit_is_on_resident_memory_and_not_on_mapped_files(bare):
    bare.modules.env = Environment.bare(bare.env.toolchain, memory_mb=400)  # Lean maps far more than this
    goal = await bare.statement("double", GOAL)
    greedy = "#eval do let all ← IO.mkRef (Array.replicate (← IO.rand (10^8) (10^8)) 1); IO.sleep 60000; all.set #[]\n"
    with pytest.raises(WorkError, match="ran out of memory"):
        await bare.check(goal, greedy + PROOF)
    assert await bare.verify(goal, PROOF)


async def test_a_lean_that_the_host_killed_is_an_outage_and_not_a_refusal(bare):
    goal = await bare.statement("double", GOAL)

    async def kill_lean():
        while not (found := [child for child in psutil.Process().children(True) if child.name() == "lean"]):
            await anyio.lowlevel.checkpoint()
        found[0].kill()

    async with anyio.create_task_group() as group:
        group.start_soon(kill_lean)
        with pytest.raises(LeanKilled):
            await bare.check(goal, "#eval IO.sleep 60000\n" + PROOF)


async def test_a_goal_that_the_cache_has_shed_in_mid_round_is_compiled_again(bare):
    goal, proof = (theorem("shed", "(n : Nat) : n ≤ n + 77", by) for by in ("sorry", "omega"))
    statement = await bare.statement("shed", goal)
    shutil.rmtree((await bare.modules.compile(statement.module, goal)).entry)
    assert (await bare.verify(statement, proof)).module == statement.module
