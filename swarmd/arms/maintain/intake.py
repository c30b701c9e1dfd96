"""Brings comments, pull requests, schedules and job files to the router, each exactly once."""

import contextlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import anyio

from swarmd.arms.parts import Parts
from swarmd.config import MaintainSettings, Schedule
from swarmd.errors import ConfigError, Outage
from swarmd.forge.protocol import Comment, Gone, Pull
from swarmd.jobs.commands import parse_command
from swarmd.jobs.file import Intent, Job, parse_job
from swarmd.jobs.routing import Filed, Noticed, Said, Trigger
from swarmd.publish.job_comments import Publisher, as_live
from swarmd.runtime.digest import digest
from swarmd.runtime.logs import log
from swarmd.store import heard, items, jobs
from swarmd.store.database import Transaction

OVERLAP = 120  # a comment can become visible later than a newer one


def rules_of(parts: Parts) -> MaintainSettings:
    if not (rules := parts.settings.maintain):
        raise ConfigError(f"{parts.settings.file}: maintenance is off, since there is no [maintain] section")
    return rules


@dataclass
class Intake:
    parts: Parts
    publisher: Publisher
    _pulls: dict[int, Pull] = field(default_factory=dict)  # as last looked at

    def admit(self, tx: Transaction, triggers: Iterable[Trigger], once: tuple[str, float] | None = None) -> list[int]:
        """With `once`, a key and its time, only the first call on any host does anything."""
        tx.lock(items.LOCK)
        if once and not heard.hear(tx, *once):
            return []
        admitted = (jobs.admit(tx, each, self.parts.forge.repo, rules_of(self.parts).prefix) for each in triggers)
        return [job_id for job_id in admitted if job_id]

    async def hear(self, comment: Comment) -> None:
        parts = self.parts
        command = parse_command(comment.body, rules_of(parts).prefix)
        if not command or await self.publisher.is_own(comment.author):
            return
        version = f"comment/{comment.id}/{digest(comment.updated_at, comment.body)}", comment.updated_at
        if await parts.store.run(heard.is_heard, *version):
            return
        said = []
        with contextlib.suppress(Gone):
            if await parts.forge.can_write(comment.author):
                item = as_live(await self.publisher.read(comment.item))
                times = comment.created_at, comment.updated_at
                said = [Said(command, item, comment.id, *times, await self.publisher.is_own(item.author))]
        await parts.store.run(self.admit, said, version)
        outcome = "Heard" if said else "Ignored, for lack of write access,"
        message = f"{outcome} `{command.verb}` from {comment.author} on #{comment.item}."
        log.info("command.heard" if said else "command.ignored", message=message, item=comment.item)
        parts.nudge()

    async def catch_up(self, number: int) -> list[Comment]:
        """Just before a write, so that a `stop` which no poll has seen yet still comes first."""
        comments = await self.parts.forge.comments(number)
        for comment in comments:
            await self.hear(comment)
        return comments

    async def poll(self) -> None:
        """A comment that cannot be dealt with holds the cursor, and none of the comments after it."""
        store = self.parts.store
        reached, _ = await store.run(heard.cursor)
        failure, before = None, reached
        for comment in await self.parts.forge.comments_since(reached - OVERLAP):
            try:
                await self.hear(comment)
            except Outage as error:
                failure = failure or error
            reached = reached if failure else max(reached, comment.updated_at)
        if reached != before:
            await store.run(heard.cursor, reached)
        if failure:
            raise failure

    async def look_at_pulls(self) -> None:
        """At those that have changed in the watch arm's list, which costs no request."""
        now = {pull.number: pull for pull in self.parts.pulls}
        if changed := [number for number in now | self._pulls if now.get(number) != self._pulls.get(number)]:
            await self.notice(changed, [now[number] for number in changed if number in now])
        self._pulls = now

    async def notice(self, numbers: list[int], pulls: list[Pull]) -> None:
        noticed = await self._of_others(pulls) if rules_of(self.parts).review_pulls else []

        def note(tx: Transaction) -> None:
            jobs.wake(tx, *numbers)
            for each in noticed:
                if not each.item.draft:
                    self.admit(tx, [each], (f"head/{each.item.number}/{each.item.version}", tx.now))

        await self.parts.store.run(note)

    async def file(self, data: bytes, name: str) -> tuple[Job, list[int]]:
        job, filed = self._job(data, name), []
        for each in job.split():
            is_loop = each.item and each.intent is Intent.AUTOMERGE and not each.expected_head
            filed.append(Filed(each, head=(await self.parts.forge.pull(each.item or 0)).head_sha if is_loop else ""))
        return job, await self.parts.store.run(self.admit, filed)

    async def run_schedules(self) -> None:
        namesakes: Counter[str] = Counter()
        for schedule in rules_of(self.parts).schedules:
            slot = int(self.parts.clock.now() // schedule.every_seconds)
            name = digest(schedule.job and schedule.job.name, schedule.every_seconds)  # its folder differs by host
            once = f"schedule/{name}{'+' * namesakes[name]}/{slot}"
            namesakes[name] += 1
            ends = (slot + 1) * schedule.every_seconds
            if not await self.parts.store.run(heard.is_heard, once, ends):
                await self.parts.store.run(self.admit, await self._planned(schedule), (once, ends))

    async def _planned(self, schedule: Schedule) -> list[Trigger]:
        if schedule.job is None:  # the only planning that lists everything
            return [*await self._of_others(await self.parts.pulls.refresh())]
        try:
            job = self._job(await anyio.Path(schedule.job).read_bytes(), str(schedule.job))
        except (ConfigError, OSError) as error:
            log.error("schedule.skipped", message=f"Skipping a scheduled job: {error}")
            return []
        return [Filed(each, is_scheduled=True) for each in job.split()]

    async def _of_others(self, pulls: Iterable[Pull]) -> list[Noticed]:
        return [Noticed(as_live(pull)) for pull in pulls if not await self.publisher.is_own(pull.author)]

    def _job(self, data: bytes, name: str) -> Job:
        job = parse_job(data, name)
        if job.repo.lower() != self.parts.forge.repo.lower():
            raise ConfigError(f"{name}: it is for {job.repo}, and this daemon writes only to {self.parts.forge.repo}")
        return job
