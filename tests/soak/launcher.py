"""The real command line, on a clock that a file sets, and with one guard broken if that is asked for.

    python launcher.py CLOCK_FILE GUARD ARGUMENT...

The file holds two numbers of seconds: how wrong the wall clock is, and how much waiting has been skipped.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import anyio

from swarmd.cli.main import main
from swarmd.goals.unsorry import titles
from swarmd.goals.unsorry.claims import BranchClaims
from swarmd.goals.unsorry.problem import GoalFileProblem
from swarmd.landing.leased import LeasedEntry
from swarmd.maintenance import turn_policy
from swarmd.maintenance.item_reader import ItemReader
from swarmd.runtime.clock import Clock
from swarmd.sourcing import gate
from swarmd.sourcing.lease import SourcingLeaseKeeper
from swarmd.store import runs


def set_clock_from(file):
    def offsets():
        return [float(word) for word in file.read_text().split()]

    async def sleep(_, seconds):
        end = time.monotonic() + offsets()[1] + seconds
        await anyio.lowlevel.checkpoint()
        while (left := end - time.monotonic() - offsets()[1]) > 0:
            await anyio.sleep(min(left, 0.5))

    Clock.now, Clock.sleep = lambda _: time.time() + sum(offsets()), sleep


def gives(value):
    async def method(*_):
        return value

    return method


async def as_written(_problem, answer):
    return answer


def break_guard(name):
    match name:
        case "verifier":
            GoalFileProblem.verify = as_written
        case "outbox":  # a change that fails to publish is forgotten
            wait = LeasedEntry.wait
            LeasedEntry.wait = lambda self, backoff: self.remove() if backoff.failures else wait(self, backoff)
        case "rivals":
            BranchClaims.of_others, titles.goals_in_flight = gives({}), lambda _: {}
        case "pool-gate":
            gate._against_pool = lambda _: None
            judge = gate.against_cycle
            gate.against_cycle = lambda facts, request: judge(facts, replace(request, after_prover=False))
        case "sourcing-lease":
            gate._against_earlier_result = gate._against_lease = gate._against_pace = lambda _: None
            SourcingLeaseKeeper._swap = gives(True)
        case "budget":
            runs.over_budget = lambda *_: None
        case "release":
            BranchClaims.needless = gives({})
        case "merge-line":
            turn_policy._missing_test = lambda *_: None
        case "opt-in":
            ItemReader.is_open_to_outsiders = gives(False)
        case _:
            assert not name, f"there is no guard {name}"


if __name__ == "__main__":
    set_clock_from(Path(sys.argv[1]))
    break_guard(sys.argv[2])
    sys.exit(main(sys.argv[3:]))
