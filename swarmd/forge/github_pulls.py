"""GitHub's list of open pull requests, kept up to date by reading only those that have changed.

Each entry of GitHub's lists holds the time of the repository's last push. So any push changes every page, and reading
the whole list at each poll would spend quota on all of them.
"""

import itertools
import math
from collections.abc import Awaitable, Callable

import anyio

from swarmd.forge.protocol import Pull
from swarmd.runtime.clock import Clock

PAGE_SIZE = 50
REREAD_SECONDS = 3600  # a pull request that is deleted, as spam is, leaves no other trace


class OpenPulls:
    def __init__(
        self,
        read_all: Callable[[], Awaitable[list[Pull]]],
        read_recent: Callable[[int, int], Awaitable[list[Pull]]],
        clock: Clock,
    ) -> None:
        """`read_recent` gives one page, by number and size, of the pull requests in any state, last updated first."""
        self._read_all = read_all
        self._read_recent = read_recent
        self._clock = clock
        self._known: dict[int, Pull] = {}
        self._mark = 0.0  # every update before this time is in `_known`
        self._reread_at = -math.inf
        self._reading = anyio.Lock()

    async def read(self) -> list[Pull]:
        """The open pull requests, oldest first."""
        async with self._reading:
            if self._clock.monotonic() >= self._reread_at:
                await self._start_afresh()
            else:
                await self._catch_up()
            return [self._known[number] for number in sorted(self._known)]

    async def _start_afresh(self) -> None:
        newest = await self._read_recent(1, PAGE_SIZE)  # first, so that the mark is no later than the list
        pulls = newest if len(newest) < PAGE_SIZE else await self._read_all()
        self._known = {pull.number: pull for pull in pulls if pull.open}
        self._mark = newest[0].updated_at if newest else 0
        self._reread_at = self._clock.monotonic() + REREAD_SECONDS

    async def _catch_up(self) -> None:
        """Reads down to the mark. The rest of that page is taken too, since an update may show late."""
        recent: list[Pull] = []
        for number in itertools.count(1):
            page = await self._read_recent(number, PAGE_SIZE)
            recent += page
            if len(page) < PAGE_SIZE or self._is_old_news(page[-1]):
                break
        for pull in recent:
            if pull.open:
                self._known[pull.number] = pull
            else:
                self._known.pop(pull.number, None)
        self._mark = recent[0].updated_at if recent else 0

    def _is_old_news(self, pull: Pull) -> bool:
        """Times are whole seconds, so one that was updated at the mark itself may or may not be known."""
        is_known = self._known.get(pull.number) == (pull if pull.open else None)
        return pull.updated_at < self._mark or (pull.updated_at == self._mark and is_known)
