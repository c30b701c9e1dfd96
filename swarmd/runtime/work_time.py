"""Keeps the time that work waits for something that is not its own doing, such as memory, off its time limit."""

import contextlib
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import anyio


class WorkTimer:
    """A deadline that stands still while any task of the work is waiting."""

    def __init__(self, seconds: float, on_change: Callable[[], None]) -> None:
        self.deadline = anyio.current_time() + seconds
        self._on_change = on_change
        self._waits = 0
        self._seconds_left = seconds

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        if not self._waits:
            self._seconds_left, self.deadline = self.deadline - anyio.current_time(), math.inf
        self._waits += 1
        self._on_change()
        try:
            yield
        finally:
            self._waits -= 1
            if not self._waits:
                self.deadline = anyio.current_time() + self._seconds_left
            self._on_change()


current_timer: ContextVar[WorkTimer | None] = ContextVar("the time limit of this work", default=None)


@contextlib.contextmanager
def working_for(seconds: float) -> Iterator[anyio.CancelScope]:
    """Like `anyio.move_on_after`, but for the time that is spent in `not_counted`."""

    def follow() -> None:
        scope.deadline = timer.deadline

    timer = WorkTimer(seconds, follow)
    with anyio.CancelScope(deadline=timer.deadline) as scope, current_timer.set(timer):
        yield scope


def not_counted() -> contextlib.AbstractContextManager[None]:
    timer = current_timer.get()
    return timer.stopped() if timer else contextlib.nullcontext()
