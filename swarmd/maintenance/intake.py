"""Brings comments, pull requests, schedules and job files to the router, each exactly once."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import anyio

from swarmd.config import LiveSettings, Schedule
from swarmd.core.notifier import Notifier
from swarmd.core.pull_updates import PullUpdates
from swarmd.core.repo_view import RepoView
from swarmd.errors import ConfigError, Outage
from swarmd.forge.protocol import Comment, CommentPlace, Forge, Gone, Pull, ReviewState
from swarmd.gateway.identity import Identity
from swarmd.maintenance import item_records, job_queue, seen_events
from swarmd.maintenance.commands import CommentCommand, Verb, may_hold_command, parse_command
from swarmd.maintenance.item import UNKNOWN_HEAD, LiveItem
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
RESTORE_SECONDS = 3600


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
    _updates: PullUpdates = field(default_factory=PullUpdates)
    _has_polled: bool = False

    async def take_comment(self, comment: Comment) -> bool:
        """Obeys the command in a comment, once, if its author can write. Returns whether it holds a command."""
        prefix = self.settings.maintain.prefix
        if not may_hold_command(comment.body, prefix) or await self.identity.is_own(comment.author):
            return False
        command = await anyio.to_thread.run_sync(parse_command, comment.body, prefix)
        if command is None:
            return False
        event = EventKey(f"{comment.place}/{comment.id}/{digest(comment.updated_at, comment.body)}", comment.updated_at)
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
        """Takes in all that is written on an item, and returns its conversation.

        Called just before a write, it lets a new `stop` come first.
        """
        comments = await self.forge.comments(number)
        reviews = await self._reviews_of(number) if await self.items.is_known_pull(number) else []
        for comment in _in_order([*comments, *reviews]):
            await self.take_comment(comment)
        return comments

    async def poll_comments(self) -> None:
        """Takes in the new comments and reviews. One that cannot be dealt with holds the cursor, but not the others."""
        start = (await self.store.run(seen_events.cursor)).read_until
        comments = await self.forge.comments_since(start - OVERLAP)
        began = self.clock.monotonic()
        changed = self._with_new_reviews(start - OVERLAP, began)
        for pull in changed:
            with contextlib.suppress(Gone):
                comments += await self._reviews_of(pull.number)
        reached, failure = start, None
        for comment in _in_order(comments):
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
        for pull in changed:
            self._updates.note_read(pull, began)

    async def look_at_pulls(self) -> None:
        """Takes in the pull requests that have changed in the watch arm's list, which costs no request."""
        listed = {pull.number: pull for pull in self.view.pulls}
        changed = [number for number in listed | self._pulls if listed.get(number) != self._pulls.get(number)]
        if changed:
            await self.take_news(changed, [listed[number] for number in changed if number in listed])
        self._pulls = listed

    async def take_news(self, numbers: Sequence[int], pulls: Sequence[Pull]) -> None:
        """Wakes these items' jobs. A new version among `pulls` makes its review stale, and is offered for a new one."""
        versions = {pull.number: LiveItem.of(pull).version for pull in pulls}
        triggers = await self._pulls_of_others(pulls) if self.settings.maintain.review_pulls else []

        def write(tx: Transaction) -> None:
            job_queue.wake(tx, *numbers)
            for number, record in item_records.some(tx, versions).items():
                if record.review and record.shown_version not in ("", versions[number]):
                    item_records.make_due(tx, number)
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
                if schedule.job is None:
                    await self.store.run(_doubt_comments, [pull.number for pull in self.view.pulls])

    async def restore_comments(self) -> None:
        """Once an hour on some host, has our comment on each open pull request compared with its record."""
        slot = int(self.clock.now() // RESTORE_SECONDS)
        event = EventKey(f"restore/{slot}", (slot + 1) * RESTORE_SECONDS)
        if await self.store.run(seen_events.note_seen, event):
            await self.store.run(_doubt_comments, [pull.number for pull in self.view.pulls])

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
            is_opt_in = command.verb in (Verb.AUTOFIX, Verb.AUTOMERGE) and item.is_pull
            head = await self._head_seen(comment, item) if is_opt_in else item.head
        except Gone:
            return None
        is_own_pull = await self.identity.is_own(item.author)
        return CommentTrigger(command, item, comment, head, is_own_pull)

    async def _head_seen(self, comment: Comment, item: LiveItem) -> str:
        """The head that a command's author saw. An outsider may have pushed since, before any poll."""
        if comment.place is not CommentPlace.CONVERSATION:
            return comment.sha or UNKNOWN_HEAD
        record = await self.items.record(item.number)
        if (record.loop and record.vouched == item.head) or record.had_just_met(item.head, comment.created_at):
            return item.head
        pull = await self.forge.pull(item.number)
        is_newer = await self.items.is_open_to_outsiders(pull) and await self.forge.was_pushed_after(pull, comment)
        return UNKNOWN_HEAD if is_newer else pull.head_sha

    def _with_new_reviews(self, since: float, now: float) -> list[Pull]:
        """The pull requests that may have one. At first those are the ones that were updated after `since`."""
        if not self._has_polled:
            self._has_polled = True
            for pull in self.view.pulls:
                if pull.updated_at < since:
                    self._updates.pass_over(pull)
        return [pull for pull in self.view.pulls if self._updates.is_due(pull, now)]

    async def _reviews_of(self, number: int) -> list[Comment]:
        """What people have written in submitted reviews and on lines. Each line comment belongs to a review."""
        reviews = await self.forge.reviews(number)
        texts = [review.as_comment(number) for review in reviews if review.state is not ReviewState.DISMISSED]
        return texts + await self.forge.line_comments(number) if reviews else []

    async def _pulls_of_others(self, pulls: Iterable[Pull]) -> list[PullTrigger]:
        return [PullTrigger(LiveItem.of(pull)) for pull in pulls if not await self.identity.is_own(pull.author)]

    async def _parse(self, data: bytes, name: str) -> Job:
        job = await anyio.to_thread.run_sync(parse_job, data, name)
        if job.repo.lower() != self.forge.repo.lower():
            raise ConfigError(f"{name}: it is for {job.repo}, and this daemon writes only to {self.forge.repo}")
        return job


def _in_order(comments: Iterable[Comment]) -> list[Comment]:
    return sorted(comments, key=lambda comment: (comment.updated_at, comment.id))


def _doubt_comments(tx: Transaction, numbers: Sequence[int]) -> None:
    """Forgets what these items' comments were last known to say, so that each is read and put right."""
    for number, record in item_records.some(tx, numbers).items():
        if record.is_shown and record.posted:
            item_records.amend(tx, number, lambda old: replace(old, posted=""))
