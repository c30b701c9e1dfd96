import math
import shutil
import signal

import anyio
import psutil
import pytest

from swarmd.errors import Outage, WorkError
from swarmd.lean.environment import MATHLIB_MB, Environment
from swarmd.lean.memory import MemoryBudget
from swarmd.lean.server import LeanKilled
from swarmd.runtime.tasks import in_parallel
from swarmd.runtime.work_time import working_for
from tests.support.swarm import EASY, theorem

GOAL, PROOF = theorem("double", EASY), theorem("double", EASY, "omega")


async def test_processes_are_admitted_in_turn_against_one_budget():
    budget, admitted, done = MemoryBudget(10), [], anyio.Event()

    async def use(memory_mb):
        async with budget.reserve(memory_mb):
            admitted.append(memory_mb)
            await done.wait()

    async with anyio.create_task_group() as group:
        for memory_mb in (6, 4, 25, 1):
            group.start_soon(use, memory_mb)
        await anyio.wait_all_tasks_blocked()
        assert admitted == [6, 4]
        done.set()
    assert admitted == [6, 4, 25, 1]


async def test_on_a_small_host_two_workers_and_a_waiting_agent_all_have_room():
    budget = MemoryBudget(12_000)
    async with budget.admit_provider(MATHLIB_MB) as agent, budget.admit(MATHLIB_MB) as one:
        await agent(300)
        await one(1100)
        with anyio.fail_after(60):
            async with budget.admit(MATHLIB_MB), budget.admit(MATHLIB_MB):  # the second worker, and the agent's tool
                assert budget.admitted_mb < 5000


async def test_processes_that_turn_out_large_give_way_and_then_run_one_at_a_time():
    budget = MemoryBudget(12_000)
    async with budget.admit(MATHLIB_MB) as first, budget.admit(MATHLIB_MB) as second:
        await first(7000)
        with pytest.raises(Outage, match="gave way"):
            await second(7000)
        await first(9000)
    admitted = []

    async def use():
        async with budget.admit(MATHLIB_MB):
            admitted.append(budget.admitted_mb)
            await anyio.wait_all_tasks_blocked()

    await in_parallel(lambda _: use(), range(2), at_once=2)
    assert admitted == [9000, 9000]


async def test_the_time_that_work_waits_for_memory_is_not_charged_to_it():
    budget, deadlines = MemoryBudget(10), []

    async def work():
        with working_for(1000) as scope:
            deadlines.append(lambda: scope.deadline)
            async with budget.reserve(10):
                assert scope.deadline - anyio.current_time() > 999

    async with anyio.create_task_group() as group, budget.reserve(10):
        group.start_soon(work)
        await anyio.wait_all_tasks_blocked()
        assert deadlines[0]() == math.inf


async def test_the_checker_and_the_reader_stay_warm_until_their_memory_is_needed(lean, bare):
    goal = await bare.statement("double", GOAL)
    warm = {idle.server.child.process for idle in lean.memory.idle}
    assert len(warm) == 2
    await bare.verify(goal, PROOF)
    assert {idle.server.child.process for idle in lean.memory.idle} == warm
    async with lean.memory.reserve(lean.memory.total_mb):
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
