"""How many goals of each corpus are proved with no model, beside eleven plain tactics. Every proof is verified.

The goals that stay open are written to the file that $LEFT_OPEN names, if it names one, as a corpus for `salvage`.
"""

import contextlib
import json
import os
import statistics
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.corpus import corpora, is_held_out, needs_mathlib
from benchmarks.projects import bare_project, mathlib_project
from benchmarks.table import Row
from swarmd.errors import WorkError
from swarmd.lean.answers import sound_module
from swarmd.runtime.tasks import in_parallel
from swarmd.tactics.prover import TacticProver
from swarmd.tactics.trials import Budget, GoalTrials
from tests.support.mathlib import HAS_MATHLIB

PLAIN = ["rfl", "simp", "simp_all", "grind", "ring", "norm_num", "omega", "linarith", "nlinarith", "aesop", "exact?"]
SECONDS = 20
TARGETS = {"unsorry-hard": 0.85, "minif2f-valid": 0.75, "unsorry-template": 1, "goals-core": 0.75}


@dataclass(frozen=True)
class Result:
    goal: dict
    is_proved: bool = False
    is_plain: bool = False
    seconds: float = 0


async def measure():
    rows = []
    for name, goals in corpora().items():
        if needs_mathlib(goals) and not HAS_MATHLIB:
            rows.append(Row(f"`tactics` on {name}", "not measured", "set MATHLIB_PROJECT"))
            continue
        async with mathlib_project() if needs_mathlib(goals) else bare_project() as project:
            results = await in_parallel(partial(attempt, project), goals, at_once=os.process_cpu_count())
        rows.append(row(name, results))
        print(rows[-1], file=sys.stderr)
        if path := os.environ.get("LEFT_OPEN"):
            with Path(path).open("a") as file:
                file.writelines(json.dumps(each.goal) + "\n" for each in results if not each.is_proved)
    return rows or [Row("`tactics`", "not measured", "set CORPUS to files of goals")]


async def attempt(project, goal):
    try:
        statement = await project.read_goal(goal["id"], goal["lean"])
    except WorkError as error:
        print(f"{goal['id']} counts as open: {str(error)[:200]}", file=sys.stderr)
        return Result(goal)
    started = time.monotonic()
    proof = await TacticProver(project, statement, SECONDS).prove()
    seconds = time.monotonic() - started
    try:
        is_proved = bool(proof and await sound_module(project, statement, proof))
    except WorkError as error:
        print(f"The proof of {goal['id']} was refused: {error}", file=sys.stderr)
        is_proved = False
    is_plain = await is_proved_plainly(project, statement)
    print(goal["id"], "proved" if is_proved else "open", f"{seconds:.1f} s", "plain" * is_plain, file=sys.stderr)
    return Result(goal, is_proved, is_plain, seconds)


async def is_proved_plainly(project, statement):
    with contextlib.suppress(WorkError):
        async with GoalTrials.on(project, statement, Budget(SECONDS)) as opened:
            for script in PLAIN:
                if (await opened.trials.attempt(opened.root, script, SECONDS / 6)).result.is_proved:
                    return True
    return False


def row(name, results):
    def rate(among, test=lambda each: each.is_proved):
        count = sum(map(test, among))
        return f"{count} of {len(among)} ({count / max(1, len(among)):.0%})"

    designed_on, held_out = ([each for each in results if is_held_out(each.goal) == half] for half in (False, True))
    times = [each.seconds for each in results if each.is_proved] or [0]
    ours = (
        f"{rate(results)}: {rate(designed_on)} designed on, {rate(held_out)} held out; "
        f"median search {statistics.median(times):.2f} s, {sum(each.seconds for each in results):.0f} s in all"
    )
    beside = f"plain tactics: {rate(results, lambda each: each.is_plain)}"
    target = TARGETS.get(Path(name).stem, 0)
    is_met = sum(each.is_proved for each in results) >= target * len(results)
    return Row(f"`tactics` on {name}", ours, beside, f"{target:.0%}" if target else "", is_met)
