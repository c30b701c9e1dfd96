"""Takes the actions that an agent has proposed on issues and pull requests, each only if the guards still allow it."""

from dataclasses import dataclass, replace

from swarmd.config import LiveSettings
from swarmd.errors import Outage
from swarmd.forge.protocol import Comment, Forge, Gone
from swarmd.gateway.writes import WriteGateway
from swarmd.maintenance import guards, item_records
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.guards import ActionTarget
from swarmd.maintenance.intake import Intake
from swarmd.maintenance.item import LiveItem
from swarmd.maintenance.item_reader import ItemReader
from swarmd.maintenance.item_sync import ItemSync
from swarmd.maintenance.job import Intent
from swarmd.maintenance.results import Action
from swarmd.maintenance.text import one_line, quoted
from swarmd.store.database import Store


@dataclass(frozen=True)
class Thread:
    item: LiveItem
    comments: list[Comment]  # other people's
    mark: str  # a digest that changes with either


@dataclass(frozen=True, kw_only=True)
class ActionTaker:
    settings: LiveSettings
    store: Store
    forge: Forge
    gateway: WriteGateway
    intake: Intake
    items: ItemReader
    sync: ItemSync

    async def read_thread(self, number: int) -> Thread:
        """Reads an item and its comments, and first obeys any new command among them. Raises `Gone`."""
        comments = await self.items.of_others(await self.intake.catch_up(number))
        item = await self.items.read(number)
        mark = guards.drift_mark(item, (comment.body for comment in comments), self.settings.maintain)
        return Thread(item, comments, mark)

    async def take(self, context: JobContext, action: Action) -> str:
        """Takes one action, and says what came of it."""
        try:
            if objection := await self._objection(context, action):
                return f"skipped, since {objection}"
            if context.job.only_plans:
                return f"planned: {action.reason[:300]}"
            await self._write(context, action)
        except Gone:
            return "skipped, since it is gone"
        return "done"

    async def _write(self, context: JobContext, action: Action) -> None:
        number = action.target
        if action.action == "label":
            if action.label not in (await self.forge.item(number)).labels:
                await self.gateway.add_label(number, action.label, context.lease)
            return
        if context.job.may("comment"):
            await self._comment(action)
        if action.action == "close":
            await self.gateway.close(number, one_line(action.reason), context.lease)

    async def _comment(self, action: Action) -> None:
        heading = "Triaged."
        if action.action == "close":
            other = f" in favour of #{action.duplicate_of}" if action.duplicate_of else ""
            heading = f"Closing this{other}. If that is wrong, reopen it or say so here."
        note = f"{heading}\n\n{quoted(action.reason)}"
        await self.store.run(item_records.amend, action.target, lambda old: replace(old, note=note, is_shown=True))
        if not await self.sync.sync(action.target):  # nothing is closed before the reason is there to read
            raise Outage(self.sync.trouble or f"the comment on #{action.target} is not written yet")

    async def _objection(self, context: JobContext, action: Action) -> str | None:
        job, number = context.job, action.target
        thread = await self.read_thread(number)
        has_drifted = thread.mark != context.progress.marks.get(number)
        target = ActionTarget(thread.item, await self.items.record(number), has_drifted)
        if action.action == "close":
            canonical = action.duplicate_of or next(iter(job.canonical), None)
            target = replace(
                target,
                is_by_maintainer=await self.forge.can_write(thread.item.author),
                has_maintainer_voice=job.intent is Intent.CLEANUP and await self._has_maintainer_voice(thread),
                canonical=await self.items.read(canonical) if canonical else None,
            )
        return guards.against_action(action, target, job, self.settings.maintain)

    async def _has_maintainer_voice(self, thread: Thread) -> bool:
        if not thread.item.is_pull:
            return False
        voices = {comment.author for comment in thread.comments}
        voices |= {review.author for review in await self.forge.reviews(thread.item.number)}
        return any([await self.forge.can_write(author) for author in voices])
