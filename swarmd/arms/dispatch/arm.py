"""The dispatch arm: sees stored changes through to main, and opens pull requests for the queue."""

import contextlib

from swarmd.arms.dispatch.others import OthersQueue
from swarmd.arms.governing import Governor
from swarmd.arms.parts import PREPARING_SECONDS, Parts, SwarmArm
from swarmd.errors import WorkError
from swarmd.policy.governor import fair_order
from swarmd.pool.snapshot import QUEUE_BOARD
from swarmd.publish.changes import Proof
from swarmd.publish.shepherd import QUIET_POLLS
from swarmd.runtime.supervisor import Rest, State
from swarmd.store import outbox
from swarmd.store.outbox import Entry, Progress


class DispatchArm(SwarmArm):
    name = "dispatch"

    def __init__(self, parts: Parts, governor: Governor) -> None:
        super().__init__(parts)
        self.governor = governor
        self.others = OthersQueue(parts)
        self._has_begun = False

    async def step(self) -> Rest:
        parts = self.parts
        if rest := await self.standstill(spends=False):
            return rest
        before = await parts.store.run(outbox.entries)
        for entry in self._ripe(before):
            self.promise(PREPARING_SECONDS)
            if not entry.progress.pushed:
                await parts.courier.send(entry.id)
        held = None
        if not parts.settings.lands_directly:
            held = await self._open_pulls(await parts.store.run(outbox.entries) if before else [])
            for entry in self._ripe(before):
                if entry.progress.pull:
                    self.promise(PREPARING_SECONDS)
                    async with parts.courier.handling(entry.id) as parcel:
                        if parcel and parcel.progress.pull:
                            await parts.shepherd.tend(parcel)
            if parts.shepherd.has_merged:
                parts.shepherd.has_merged = False
                await parts.reader.fetch()  # once for them all; the next step then finds them on main
        self._has_begun = True
        after = await parts.store.run(outbox.entries) if before else []
        if _stages(before) != _stages(after):
            parts.nudge()
        return self._resting(after, held)

    def _ripe(self, entries: list[Entry]) -> list[Entry]:
        listed = {pull.number: pull for pull in self.parts.pulls}
        busy = {work.subject for work in self.parts.work}  # a worker publishes its own result

        def is_urgent(progress: Progress) -> bool:
            """Its pull request has just been closed or reopened, or must not be left armed."""
            pull = listed.get(progress.pull or 0)
            is_objected_to = pull and progress.armed and self.parts.shepherd.objection(progress, pull)
            return bool(progress.pull and not progress.failures and (bool(pull) == progress.closed or is_objected_to))

        def is_due(progress: Progress) -> bool:
            may_be_mended = progress.failures and not self._has_begun  # an operator restarts after a fix
            return bool(self.clock.now() >= progress.not_before or may_be_mended or is_urgent(progress))

        return [
            each for each in entries if is_due(each.progress) and (each.progress.pushed or each.subject not in busy)
        ]

    async def _open_pulls(self, entries: list[Entry]) -> str | None:
        """Gives the reason when the governor stopped it."""
        parts = self.parts
        waiting = {e.progress.branch: e for e in self._ripe(entries) if e.progress.pushed and not e.progress.pull}
        others = self.others.waiting({entry.progress.branch for entry in entries})
        proofs = [branch for branch, entry in waiting.items() if branch and entry.kind == Proof.kind]
        snapshot = parts.reader.snapshot
        board = b""
        if others and QUEUE_BOARD in snapshot.blobs:
            with contextlib.suppress(WorkError):
                board = await parts.reader.mirror.read(snapshot.blobs[QUEUE_BOARD], 1 << 25) or b""
        for entry in waiting.values():
            if entry.kind != Proof.kind:
                await self._open_own(entry)
        opened = 0
        for branch in fair_order([*proofs, *others], board):
            if opened >= parts.settings.dispatch.limit:
                return f"the limit of {opened} pull request(s) a pass is reached (dispatch.limit)"
            is_open = branch in waiting and parts.shepherd.pull_from(branch)
            if not is_open and (closed := await self.governor.before_dispatch()):
                return closed
            opened += await (self._open_own(waiting[branch]) if branch in waiting else self.others.open(branch))
        return None

    async def _open_own(self, entry: Entry) -> bool:
        async with self.parts.courier.handling(entry.id) as parcel:
            if parcel and parcel.progress.pushed and not parcel.progress.pull:
                await self.parts.look_again()  # a sibling may have been opened or merged
                return await self.parts.shepherd.open_own(parcel)
        return False

    def _resting(self, entries: list[Entry], held: str | None) -> Rest:
        settings, now = self.parts.settings, self.clock.now()
        poll = settings.repo.poll_seconds
        if not entries and not held:
            return Rest(State.IDLE, "nothing to publish", now + poll if self.parts.store.is_shared else None)
        if self.parts.door.is_rehearsing:
            return Rest(State.IDLE, "nothing is published on a dry run")
        pulls = [entry for entry in entries if entry.progress.pull]
        troubled = [entry for entry in entries if entry.progress.problem]
        whose = "a maintainer" if settings.fork.upstream else "checks"
        reasons = [
            held,
            len(entries) > len(pulls) and f"{len(entries) - len(pulls)} change(s) not yet published",
            pulls and f"{len(pulls)} pull request(s) awaiting {whose}",
            *(f"{entry.subject}: {entry.whereabouts}" for entry in troubled[:3]),
        ]
        waits = (entry.progress.not_before for entry in entries)
        is_about_to_merge = (
            not e.progress.armed and now < e.progress.opened_at + (QUIET_POLLS + 2) * poll for e in pulls
        )
        return Rest(
            State.WAITING,
            "; ".join(str(reason) for reason in reasons if reason),
            min((until if until > now else now + poll for until in waits), default=now + poll),
            outage=any(entry.progress.failures and not entry.progress.pull for entry in entries),
            unfinished=any(not (e.progress.pull or e.progress.problem or (held and e.progress.pushed)) for e in entries)
            or (any(is_about_to_merge) and not settings.fork.upstream),
        )


def _stages(entries: list[Entry]) -> list[tuple[int, bool, int | None]]:
    return [(entry.id, entry.progress.pushed, entry.progress.pull) for entry in entries]
