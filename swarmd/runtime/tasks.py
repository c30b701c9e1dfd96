"""Structured concurrency without the exception groups, which would hide an error's type from its handler."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

import anyio
import structlog
from anyio.abc import TaskGroup

from swarmd.errors import SwarmdError

LARGE = 1 << 16


@contextlib.asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """A task group that raises its first error as itself, and logs any others."""
    try:
        async with anyio.create_task_group() as group:
            yield group
    except BaseExceptionGroup as errors:
        first, *others = errors.exceptions
        for other in others:
            _log_sibling(other, first)
        raise first from first.__cause__


def _log_sibling(error: BaseException, first: BaseException) -> None:
    if type(error) is type(first) and str(error) == str(first):  # tasks side by side often meet the same outage
        return
    log = structlog.get_logger()
    if isinstance(error, SwarmdError):
        log.warning("task.failed", message=f"Another task failed at the same time: {error}")
    else:
        log.error("task.crashed", message=f"Another task crashed at the same time: {error!r}", exc_info=error)


@contextlib.asynccontextmanager
async def alongside(*jobs: Callable[[], Awaitable[object]]) -> AsyncIterator[TaskGroup]:
    """Runs the jobs for as long as the block lasts."""

    async def run(job: Callable[[], Awaitable[object]]) -> None:
        await job()

    async with task_group() as group:
        for job in jobs:
            group.start_soon(run, job)
        yield group
        group.cancel_scope.cancel()


async def in_parallel[T, R](action: Callable[[T], Awaitable[R]], items: Iterable[T], at_once: int) -> list[R]:
    results: dict[int, R] = {}
    remaining = enumerate(items)

    async def work() -> None:
        for index, item in remaining:
            results[index] = await action(item)

    async with task_group() as group:
        for _ in range(at_once):
            group.start_soon(work)
    return [results[index] for index in sorted(results)]


async def off_loop_if_large[S: (str, bytes), R](function: Callable[[S], R], data: S) -> R:
    """Calls `function(data)`, in a thread unless the data is so small that the thread would cost more."""
    if len(data) < LARGE:
        return function(data)
    return await anyio.to_thread.run_sync(function, data)
