"""Brings comments, pull requests, schedules and job files to the router, each exactly once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import anyio

from swarmd.config import LiveSettings, Schedule
from swarmd.core.notifier import Notifier
from swarmd.core.repo_view import RepoView
from swarmd.errors import ConfigError, Outage
from swarmd.forge.protocol import Comment, Forge, Gone, Pull
from swarmd.gateway.identity import Identity
from swarmd.maintenance import job_queue, seen_events
from swarmd.maintenance.commands import CommentCommand, may_hold_command, parse_command
from swarmd.maintenance.item import LiveItem
from swarmd.maintenance.item_reader import ItemReader
from swarmd.maintenance.job import Intent, Job
from swarmd.maintenance.job_file import parse_job
from swarmd.maintenance.routing import CommentTrigger, JobFileTrigger, PullTrigger, Trigger
from swarmd.maintenance.seen_events import EventKey
from swarmd.maintenance.transactions import JobTransactions
from swarmd.runtime.clock import Clock
from swarmd.runtime.digest import digest
from swarmd.runtime.logs import log
from swarmd.store.database import Store, Transaction

OVERLAP = 120  # a comment can become visible later than a newer one


@dataclass(kw_only=True)
class Intake:
    settings: LiveSettings
    clock: Clock
    notifier: Notifier
    store: Store
    view: RepoView
    forge: Forge
    identity: Identity
    items: ItemReader
    transactions: JobTransactions
    _pulls: dict[int, Pull] = field(default_factory=dict)  # as last looked at

    async def take_comment(self, comment: Comment) -> bool:
        """Obeys the command in a comment, once, if its author can write. Returns whether it holds a command."""
        prefix = self.settings.maintain.prefix
        if not may_hold_command(comment.body, prefix) or await self.identity.is_own(comment.author):
            return False
        command = await anyio.to_thread.run_sync(parse_command, comment.body, prefix)
        if command is None:
            return False
        event = EventKey(f"comment/{comment.id}/{digest(comment.updated_at, comment.body)}", comment.updated_at)
        if await self.store.run(seen_events.is_seen, event):
            return True
        trigger = await self._trigger_of(comment, command)
        await self.store.run(self.transactions.admit, [trigger] if trigger else [], event)
        what = f"`{command.verb}` from {comment.author} on #{comment.item}"
        if trigger:
            log.info("command.heard", message=f"Heard {what}.", item=comment.item)
        else:
            log.info("command.ignored", message=f"Ignored, for lack of write access, {what}.", item=comment.item)
        self.notifier.wake_arms()
        return True

    async def catch_up(self, number: int) -> list[Comment]:
        """Takes in and returns an item's comments. Called just before a write, it lets a new `stop` come first."""
        comments = await self.forge.comments(number)
        for comment in comments:
            await self.take_comment(comment)
        return comments

    async def poll_comments(self) -> None:
        """Takes in the new comments. One that cannot be dealt with holds the cursor, but not the comments after it."""
        start = (await self.store.run(seen_events.cursor)).read_until
        reached, failure = start, None
        for comment in await self.forge.comments_since(start - OVERLAP):
            try:
                await self.take_comment(comment)
            except Outage as error:
                failure = failure or error
            if failure is None:
                reached = max(reached, comment.updated_at)
        if reached != start:
            await self.store.run(seen_events.cursor, reached)
        if failure:
            raise failure

    async def look_at_pulls(self) -> None:
        """Takes in the pull requests that have changed in the watch arm's list, which costs no request."""
        listed = {pull.number: pull for pull in self.view.pulls}
        changed = [number for number in listed | self._pulls if listed.get(number) != self._pulls.get(number)]
        if changed:
            await self.take_news(changed, [listed[number] for number in changed if number in listed])
        self._pulls = listed

    async def take_news(self, numbers: Sequence[int], to_review: Sequence[Pull]) -> None:
        """Wakes the jobs of these items, and offers each new version among `to_review` for a review."""
        triggers = await self._pulls_of_others(to_review) if self.settings.maintain.review_pulls else []

        def write(tx: Transaction) -> None:
            job_queue.wake(tx, *numbers)
            for trigger in triggers:
                item = trigger.item
                if not item.draft:
                    self.transactions.admit(tx, [trigger], EventKey(f"head/{item.number}/{item.version}", tx.now))

        await self.store.run(write)

    async def take_file(self, data: bytes, name: str) -> tuple[Job, list[int]]:
        """Queues a job file. Returns its job, and the id of one for each item."""
        job = await self._parse(data, name)
        triggers = []
        for each in job.split():
            head = ""
            if each.item and each.intent is Intent.AUTOMERGE and not each.expected_head:
                head = (await self.forge.pull(each.item)).head_sha  # the operator vouches for it as it is now
            triggers.append(JobFileTrigger(each, head=head))
        return job, await self.store.run(self.transactions.admit, triggers)

    async def run_schedules(self) -> None:
        """Starts each schedule whose present slot no host has served yet."""
        namesakes: Counter[str] = Counter()
        for schedule in self.settings.maintain.schedules:
            name = digest(schedule.job and schedule.job.name, schedule.every_seconds)  # its folder differs by host
            slot = int(self.clock.now() // schedule.every_seconds)
            event = EventKey(f"schedule/{name}{'+' * namesakes[name]}/{slot}", (slot + 1) * schedule.every_seconds)
            namesakes[name] += 1
            if not await self.store.run(seen_events.is_seen, event):
                await self.store.run(self.transactions.admit, await self.triggers_of(schedule), event)

    async def triggers_of(self, schedule: Schedule) -> Sequence[Trigger]:
        if schedule.job is None:
            return await self._pulls_of_others((await self.view.refresh()).pulls)
        try:
            job = await self._parse(await anyio.Path(schedule.job).read_bytes(), str(schedule.job))
        except (ConfigError, OSError) as error:
            log.error("schedule.skipped", message=f"Skipping a scheduled job: {error}")
            return []
        return [JobFileTrigger(each, is_scheduled=True) for each in job.split()]

    async def _trigger_of(self, comment: Comment, command: CommentCommand) -> CommentTrigger | None:
        """None where the author cannot write, or the item is gone."""
        try:
            if not await self.forge.can_write(comment.author):
                return None
            item = await self.items.read(comment.item)
        except Gone:
            return None
        is_own_pull = await self.identity.is_own(item.author)
        return CommentTrigger(command, item, comment.id, comment.created_at, comment.updated_at, is_own_pull)

    async def _pulls_of_others(self, pulls: Iterable[Pull]) -> list[PullTrigger]:
        return [PullTrigger(LiveItem.of(pull)) for pull in pulls if not await self.identity.is_own(pull.author)]

    async def _parse(self, data: bytes, name: str) -> Job:
        job = await anyio.to_thread.run_sync(parse_job, data, name)
        if job.repo.lower() != self.forge.repo.lower():
            raise ConfigError(f"{name}: it is for {job.repo}, and this daemon writes only to {self.forge.repo}")
        return job
