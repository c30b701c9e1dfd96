"""The open pull requests as last listed, which every arm reads without a request of its own."""

from collections.abc import Iterator
from dataclasses import dataclass

from swarmd.forge.protocol import Forge, Pull


@dataclass
class OpenPulls:
    forge: Forge
    listed: tuple[Pull, ...] = ()

    def __iter__(self) -> Iterator[Pull]:
        return iter(self.listed)

    async def refresh(self) -> tuple[Pull, ...]:
        """A failure leaves the last list in place: to the arms that read it, no list would mean no pull request."""
        self.listed = tuple(await self.forge.open_pulls())
        return self.listed

    def numbered(self, number: int | None) -> Pull | None:
        return next((pull for pull in self if pull.number == number), None)

    def add(self, pull: Pull) -> None:
        self.remove(pull)
        self.listed += (pull,)

    def remove(self, pull: Pull) -> None:
        self.listed = tuple(other for other in self if other.number != pull.number)
