"""Reads issues and pull requests from the forge, with as few requests as it can."""

from collections.abc import Iterable
from dataclasses import dataclass

from swarmd.core.repo_view import RepoView
from swarmd.forge.protocol import Comment, Forge
from swarmd.gateway.identity import Identity
from swarmd.maintenance import item_records
from swarmd.maintenance.item import ItemRecord, LiveItem
from swarmd.store.database import Store


@dataclass(frozen=True, kw_only=True)
class ItemReader:
    store: Store
    view: RepoView
    forge: Forge
    identity: Identity

    async def read(self, number: int) -> LiveItem:
        """The item as it is now. Raises `Gone` where there is none."""
        is_known_pull = self.view.state.pull(number) or (await self.record(number)).is_pull
        if not is_known_pull:
            item = await self.forge.item(number)
            if not item.is_pull:
                return LiveItem.of(item)
        return LiveItem.of(await self.forge.pull(number))

    async def record(self, number: int) -> ItemRecord:
        return await self.store.run(item_records.get, number)

    async def of_others(self, comments: Iterable[Comment]) -> list[Comment]:
        """Those of the comments that the daemon did not write."""
        return [comment for comment in comments if not await self.identity.is_own(comment.author)]
