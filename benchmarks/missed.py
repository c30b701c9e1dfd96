"""One step of the prove arm, when every open goal has been tried and missed."""

import contextlib

from benchmarks.table import Row
from benchmarks.timing import medians, ms
from benchmarks.trees import generated
from swarmd.proving.goal_states import stored_states
from swarmd.proving.retry_policy import GoalState, state_fingerprint

FEW, MANY = 50, 50_000
INPUTS = ("lean-toolchain",)


async def measure():
    async with contextlib.AsyncExitStack() as stack:
        arms = [await _arm_with_missed(stack, goals) for goals in (FEW, MANY)]
        few, many = await medians(*(arm.step for arm in arms), runs=41)
    return [
        Row(
            f"A prove step with {MANY:,} missed goals",
            ms(many),
            f"with {FEW}: {ms(few)}",
            "the same",
            many < 1.25 * few,
        )
    ]


async def _arm_with_missed(stack, goals):
    def miss_all(tx):
        for goal in snapshot.goals.values():
            stored_states.put(tx, goal.id, GoalState(INPUTS, state_fingerprint(snapshot, goal, INPUTS), tried=tried))

    swarm = stack.enter_context(generated(goals, open_goals=goals))
    swarm.cli("pause", "prove")
    async with swarm.daemon() as daemon:
        await daemon.lifecycle.settled()
        facts, _ = await daemon.selection_facts.load()
        snapshot, tried = facts.snapshot, tuple(prover.signature for prover in facts.provers)
        await daemon.store.run(miss_all)
    swarm.cli("resume")
    daemon = await stack.enter_async_context(swarm.daemon())
    await daemon.lifecycle.settled()
    assert not daemon.prove_arm.outcomes, "a goal was tried, so it had not been missed"
    return daemon.prove_arm
