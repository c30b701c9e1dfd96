"""On real Mathlib: `swarmd-lean` beside `lake build`, and the time from a goal's claim to its landing."""

import contextlib
import json
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

from benchmarks.corpus import corpora, needs_mathlib
from benchmarks.table import Row
from swarmd.proving.attempt import GoalProver
from swarmd.proving.held_goal import GoalOutcome
from tests.support import swarm as support
from tests.support.mathlib import HAS_MATHLIB, use_mathlib
from tests.support.swarm import Swarm, goal_files

GOALS = 30
STATEMENT = "(a b : ℝ) (h : 0 < a) : 2 * a * b ≤ a ^ 2 + b ^ 2"
# Each round's file differs, so that no cache can answer for it.
TIMES = """
took() { start=$(date +%s%N); "$@" > /dev/null 2>&1; echo "$name $? $(( $(date +%s%N) - start ))" >> "$SHARED/times"; }
for round in 1 2 3 4 5 6 7 8 9 10 11; do
  sed "s/sorry/have := Nat.le_refl $round; nlinarith [sq_nonneg (a - b), h]/" "$SWARMD_GOAL_FILE" > "$SWARMD_OUTPUT"
  name=lake took lake build Unsorry.Squares
  name=goals took swarmd-lean goals
  name=check took swarmd-lean check
done
"""


async def measure():
    if not HAS_MATHLIB:
        return [Row("On Mathlib", "not measured", "set MATHLIB_PROJECT")]
    return [*tool_rows(), *await landing_rows()]


@contextlib.contextmanager
def on_mathlib():
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Swarm(Path(folder))) as swarm:
        use_mathlib(swarm)
        yield swarm


def tool_rows():
    with on_mathlib() as swarm:
        swarm.push(goal_files("squares", STATEMENT, header="import Mathlib\n\n"))
        swarm.proves_with(TIMES)
        swarm.cli("run", "--until-idle")
        lines = [line.split() for line in (swarm.shared / "times").read_text().splitlines()]
    assert {code for _, code, _ in lines} == {"0"}, lines
    median = {name: statistics.median(int(ns) / 1e6 for each, _, ns in lines if each == name) for name, _, _ in lines}
    for command, target in (("goals", 5), ("check", 2)):
        ratio = median["lake"] / median[command]
        beside = f"`lake build`: {median['lake']:.0f} ms, {ratio:.1f} times as long"
        yield Row(f"`swarmd-lean {command}`", f"{median[command]:.0f} ms", beside, f"{target} times", ratio >= target)


async def landing_rows():
    """Takes goals evenly from the corpora that need Mathlib, and has one worker prove them."""
    goals = [goal for goals in corpora().values() if needs_mathlib(goals) for goal in goals]
    if not goals:
        return []
    with on_mathlib() as swarm:
        sample = "\n".join(map(json.dumps, goals[:: len(goals) // GOALS or 1]))
        (file := swarm.folder / "goals.jsonl").write_text(sample)
        swarm.cli("goals", "add", file, expect=None)
        swarm.configure(prove={"workers": 1})
        with mock.patch.object(support, "PATIENCE", 3600), timing_from_the_claim() as seconds:
            await swarm.until_idle()
    median = statistics.median(seconds)
    measure = f"From claim to landed, the median of {len(seconds)} proved goals"
    return [Row(measure, f"{median:.2f} s", "", "2 s", median < 2)]


@contextlib.contextmanager
def timing_from_the_claim():
    seconds, started = [], {}
    claim, attempt = GoalProver._claim, GoalProver.attempt

    async def timed_claim(prover, held):
        started[held.id] = time.monotonic()
        return await claim(prover, held)

    async def timed_attempt(prover, goal, *more):
        outcome = await attempt(prover, goal, *more)
        if outcome is GoalOutcome.PROVED:
            seconds.append(time.monotonic() - started[goal.id])
        return outcome

    with mock.patch.multiple(GoalProver, _claim=timed_claim, attempt=timed_attempt):
        yield seconds
