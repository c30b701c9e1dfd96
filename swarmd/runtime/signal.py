"""A wake-up hint. Any number of them coalesce into one."""

import anyio

from swarmd.runtime.clock import Clock


class Signal:
    def __init__(self) -> None:
        self._event = anyio.Event()

    def set(self) -> None:
        self._event.set()

    def is_set(self) -> bool:
        return self._event.is_set()

    def rearm(self) -> None:
        """Call before reading the facts, so that a later change is never missed."""
        if self._event.is_set():
            self._event = anyio.Event()

    async def wait(self, clock: Clock, until: float | None = None) -> None:
        if until is None:
            await self._event.wait()
            return

        async def expire() -> None:
            await clock.sleep(max(0, until - clock.now()))
            group.cancel_scope.cancel()

        async with anyio.create_task_group() as group:
            group.start_soon(expire)
            await self._event.wait()
            group.cancel_scope.cancel()
