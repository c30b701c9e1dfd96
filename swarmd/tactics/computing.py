"""Runs a method's algebra in a child process, so that a solver that hangs, crashes or swells harms nothing else."""

import contextlib
import math
import os
import resource
import signal
from collections.abc import Iterator

import anyio
import anyio.to_process

from swarmd.runtime.logs import log
from swarmd.tactics.goal import OpenGoal
from swarmd.tactics.methods import METHODS
from swarmd.tactics.moves import Move

MAX_BYTES = 4 << 30
STARTING_SECONDS = 5  # for a new child to load its libraries


@contextlib.contextmanager
def passing_over_faults(method: str) -> Iterator[None]:
    """A method meets terms of any shape. One that trips over a goal must not cost the goal its other methods."""
    try:
        yield
    except Exception as error:
        log.warning("method.crashed", message=f"The method `{method}` crashed on a goal: {error!r}", exc_info=error)


async def computed_moves(name: str, goal: OpenGoal, seconds: float) -> list[Move] | None:
    """The moves of that method, or None if it has not finished."""
    limit = seconds + STARTING_SECONDS
    with anyio.move_on_after(limit), passing_over_faults(name), contextlib.suppress(anyio.BrokenWorkerProcess):
        return await anyio.to_process.run_sync(_compute, name, OpenGoal(goal.view), seconds, cancellable=True)
    return None


def _compute(name: str, goal: OpenGoal, seconds: float) -> list[Move] | None:
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"  # the other cores are Lean's
    resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the daemon too, which ends its work in order
    signal.alarm(math.ceil(seconds) + STARTING_SECONDS)  # it ends even if the daemon has been killed
    try:
        return list(METHODS[name].moves(goal))
    except MemoryError, OverflowError, RecursionError:
        return None
    finally:
        signal.alarm(0)
