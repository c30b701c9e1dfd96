"""Gathers what a colleague would read before reviewing or repairing a pull request."""

import contextlib
from dataclasses import dataclass

from swarmd.forge.protocol import Comment, Forge, Gone, Review
from swarmd.gateway.identity import Identity
from swarmd.git.branches import Branches
from swarmd.maintenance.item import LiveItem
from swarmd.maintenance.item_reader import ItemReader
from swarmd.maintenance.text import closed_issues
from swarmd.runtime.process import MB

CONVENTIONS = ("AGENTS.md", "CONTRIBUTING.md", ".github/CONTRIBUTING.md", "docs/CONTRIBUTING.md")
MOST_ISSUES = 3


@dataclass(frozen=True, kw_only=True)
class Briefer:
    forge: Forge
    identity: Identity
    branches: Branches
    items: ItemReader

    async def conventions(self) -> dict[str, str]:
        """The project's own rules by file, from main, where the pull request cannot have changed them."""
        files = await self.branches.read_files(self.branches.tip, CONVENTIONS, MB)
        return {path: data.decode("utf-8-sig", errors="replace") for path, data in files.items()}

    async def linked_issues(self, item: LiveItem) -> list[LiveItem]:
        issues = []
        for number in closed_issues(f"{item.title}\n\n{item.body}")[:MOST_ISSUES]:
            with contextlib.suppress(Gone):
                issues.append(LiveItem.of(await self.forge.item(number)))
        return issues

    async def comments(self, number: int) -> list[Comment]:
        """What people have written in the conversation."""
        return await self.items.of_others(await self.forge.comments(number))

    async def remarks(self, number: int) -> list[Review | Comment]:
        """People's reviews and line comments."""
        reviews = [each for each in await self.forge.reviews(number) if not await self.identity.is_own(each.author)]
        lines = await self.items.of_others(await self.forge.line_comments(number)) if reviews else []
        return [*reviews, *lines]

    async def by_writers(self, remarks: list[Review | Comment]) -> list[Review | Comment]:
        writers = {author for author in {remark.author for remark in remarks} if await self.forge.can_write(author)}
        return [remark for remark in remarks if remark.author in writers]
