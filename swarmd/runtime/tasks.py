"""Structured concurrency without the exception groups, which would hide an error's type from its handler."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

T = TypeVar("T")
R = TypeVar("R")


@contextlib.asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """Raises the first error as itself."""
    try:
        async with anyio.create_task_group() as group:
            yield group
    except BaseExceptionGroup as errors:
        first = errors.exceptions[0]
        raise first from first.__cause__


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


async def in_parallel(action: Callable[[T], Awaitable[R]], items: Iterable[T], at_once: int) -> list[R]:
    results: dict[int, R] = {}
    remaining = enumerate(items)

    async def work() -> None:
        for index, item in remaining:
            results[index] = await action(item)

    async with task_group() as group:
        for _ in range(at_once):
            group.start_soon(work)
    return [results[index] for index in sorted(results)]
