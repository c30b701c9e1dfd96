"""Reads issues and pull requests from the forge, with as few requests as it can."""

from collections.abc import Iterable
from dataclasses import dataclass

from swarmd.core.repo_view import RepoView
from swarmd.forge.protocol import Comment, Forge, Pull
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
        if not await self.is_known_pull(number):
            item = await self.forge.item(number)
            if not item.is_pull:
                return LiveItem.of(item)
        return LiveItem.of(await self.forge.pull(number))

    async def is_known_pull(self, number: int) -> bool:
        return self.view.state.pull(number) is not None or (await self.record(number)).is_pull

    async def record(self, number: int) -> ItemRecord:
        return await self.store.run(item_records.get, number)

    async def is_open_to_outsiders(self, pull: Pull) -> bool:
        """Whether someone who cannot write to the repository can push to the pull request.

        Its author counts even where the branch is in the repository itself, since Gitea lets anyone push such a one.
        """
        is_fork = pull.head_repo.lower() != self.forge.repo.lower()
        pushers = {pull.author, pull.head_repo.partition("/")[0]} if is_fork else {pull.author}
        return not all([await self.identity.is_own(login) or await self.forge.can_write(login) for login in pushers])

    async def of_others(self, comments: Iterable[Comment]) -> list[Comment]:
        """Those of the comments that the daemon did not write."""
        return [comment for comment in comments if not await self.identity.is_own(comment.author)]
