import time

import anyio

from swarmd.runtime.clock import Clock


class FakeClock(Clock):
    """Stands still until a test moves it. Pauses up to `skips` seconds long pass at once."""

    def __init__(self, now=None, skips=0):
        self.time = time.time() if now is None else now
        self.skips = skips
        self._moved = anyio.Event()

    def now(self):
        return self.time

    monotonic = now

    def advance(self, seconds):
        self.time += seconds
        self._moved.set()
        self._moved = anyio.Event()

    async def sleep(self, seconds):
        until = self.time + seconds
        if seconds <= self.skips:
            self.advance(seconds)
        await anyio.lowlevel.checkpoint()
        while self.time < until:
            await self._moved.wait()
