"""The real command line, on a clock that a file sets, and with one guard broken if that is asked for.

    python launcher.py CLOCK_FILE GUARD ARGUMENT...

The file holds two numbers of seconds: how wrong the wall clock is, and how much waiting has been skipped.
"""

import sys
import time
from pathlib import Path

import anyio

from swarmd.arms.prove import judging
from swarmd.arms.source import arm as source
from swarmd.cli.main import main
from swarmd.pool import titles
from swarmd.publish import sourcing_lease
from swarmd.publish.claims import Claims
from swarmd.publish.courier import Parcel
from swarmd.runtime.clock import Clock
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


def break_guard(name):
    match name:
        case "verifier":
            judging.objection = gives(None)
        case "outbox":  # a change that fails to publish is forgotten
            note = Parcel.note
            Parcel.note = lambda self, **facts: self.finish() if facts.get("failures") else note(self, **facts)
        case "rivals":
            Claims.of_others, titles.goals_in_flight = gives({}), lambda _: {}
        case "pool-gate":
            source.SourceArm._gate = lambda _, facts, order: source.flight_gate(facts) or source.pace_gate(facts)
        case "sourcing-lease":
            source.flight_gate = source.pace_gate = lambda _: None
            sourcing_lease.swap = gives(True)
        case "budget":
            runs.over_budget = lambda *_: None
        case "release":
            Claims.needless = gives({})
        case _:
            assert not name, f"there is no guard {name}"


if __name__ == "__main__":
    set_clock_from(Path(sys.argv[1]))
    break_guard(sys.argv[2])
    sys.exit(main(sys.argv[3:]))
