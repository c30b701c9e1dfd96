"""The two kinds of news inside the daemon. Both are hints: whoever is woken reads the facts afresh."""

import math

import anyio

from swarmd.runtime.signal import Signal


class Notifier:
    def __init__(self) -> None:
        self._arms: list[Signal] = []
        self._status_changed = anyio.Event()

    def subscribe(self, wake: Signal) -> None:
        self._arms.append(wake)

    def wake_arms(self) -> None:
        """Facts have changed, so the arms that decide on them should look again."""
        for wake in self._arms:
            wake.set()

    def notify_status(self) -> None:
        """What an arm is doing has changed, so whoever reports or awaits that should look again."""
        self._status_changed.set()
        self._status_changed = anyio.Event()

    async def next_status(self, seconds: float = math.inf) -> None:
        """Waits for the next `notify_status`, for so long at most."""
        with anyio.move_on_after(seconds):
            await self._status_changed.wait()
