"""Carries stored changes to main: by a push, or onto a branch for a pull request. Every step can be repeated."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field, replace
from typing import Any

import anyio
import structlog

from swarmd.errors import ConfigError, Outage, SwarmdError, WorkError
from swarmd.git.repository import Draft
from swarmd.git.swarm import SwarmReader
from swarmd.lean.service import Lean
from swarmd.pool.layouts import run_path
from swarmd.pool.snapshot import Snapshot
from swarmd.publish import changes
from swarmd.publish.changes import Change, Main, NewGoals, Occupied, Proof, Superseded, Vanished
from swarmd.publish.door import Door
from swarmd.runtime.backoff import backoff
from swarmd.runtime.logs import log
from swarmd.store import leases, outbox
from swarmd.store.database import Store, Transaction
from swarmd.store.leases import Lease, LeaseKeeper, LeaseLost
from swarmd.store.notes import orphans
from swarmd.store.outbox import Entry, Progress
from swarmd.store.spool import Spool

RACES = 10


@dataclass
class Parcel:
    """An outbox entry that this task alone is handling."""

    entry: Entry
    change: Change
    lease: Lease
    store: Store

    @property
    def progress(self) -> Progress:
        return self.entry.progress

    async def note(self, **facts: Any) -> None:
        progress = replace(self.progress, **facts)
        if progress != self.progress:
            self.entry = replace(self.entry, progress=progress)
            await self._write(outbox.advance, progress)

    async def start_over(self, not_before: float = 0, problem: str = "") -> None:
        await self.note(**vars(Progress(not_before=not_before, problem=problem)))

    async def finish(self) -> None:
        await self._write(outbox.remove)

    async def replace_change(self, change: Change) -> None:
        self.change = change
        await self._write(outbox.rewrite, change.stored())

    async def _write(self, query: Callable[..., None], *values: object) -> None:
        """A host that has lost the entry must not undo what its next holder has noted."""

        def fenced(tx: Transaction) -> None:
            leases.require(tx, self.lease)
            query(tx, self.entry.id, *values)

        await self.store.run(fenced)


@dataclass
class Courier:
    door: Door
    reader: SwarmReader
    lean: Lean
    leases: LeaseKeeper
    spool: Spool
    _landing: anyio.Lock = field(default_factory=anyio.Lock)

    def is_queued(self, change: Change, snapshot: Snapshot) -> bool:
        settings = self.door.settings
        by_default = settings.repo.land == "auto" and snapshot.has_house_rules and not settings.fork.upstream
        return isinstance(change, Proof) and (settings.repo.land == "queue" or by_default)

    @contextlib.asynccontextmanager
    async def handling(self, entry_id: int) -> AsyncIterator[Parcel | None]:
        """Gives None when someone else has the entry, or it is gone. A failure is noted on it, with a backoff."""
        store = self.door.store
        async with self.leases.holding(f"change/{entry_id}") as lease:
            found = await store.run(_load, entry_id) if lease else None
            if not (lease and found):
                yield None
                return
            parcel = Parcel(*found, lease, store)
            about = {} if isinstance(parcel.change, NewGoals) else {"goal": parcel.change.subject}
            try:
                with structlog.contextvars.bound_contextvars(**about):
                    yield parcel
            except ConfigError:
                raise
            except Exception as error:  # whatever is wrong with one change must not hold the others up
                failures, poll = parcel.progress.failures + 1, self.door.settings.repo.poll_seconds
                wait = backoff(failures, poll, 30 * poll)
                retry_at = getattr(error, "retry_at", None) or self.door.clock.now() + wait
                if str(error) != parcel.progress.problem:
                    message = f"Keeping the {parcel.entry.kind} change for {parcel.entry.subject}: {error}"
                    log.warning(
                        "publish.delayed", message=message, exc_info=not isinstance(error, SwarmdError), **about
                    )
                with contextlib.suppress(LeaseLost):
                    await parcel.note(failures=failures, not_before=retry_at, problem=str(error))

    async def send(self, entry_id: int) -> None:
        """Lands the change, or pushes its branch. What fails stays in the outbox for the dispatch arm."""
        async with self.handling(entry_id) as parcel:
            if parcel and not parcel.progress.pushed:
                try:
                    await (self._land(parcel) if self.door.settings.lands_directly else self.push_branch(parcel))
                except Superseded as reason:
                    await self.retire(parcel, str(reason))

    async def draft(self, parcel: Parcel) -> tuple[Snapshot, Draft]:
        snapshot = await self.reader.current()
        main = Main(self.reader, snapshot, self.door.agent, parcel.entry.created_at)
        proof = parcel.change
        try:
            draft = await parcel.change.draft(main)
        except Occupied as error:
            raise await self._handed_back(parcel.change, error) from None
        except Vanished:
            if isinstance(proof, Proof):
                await parcel.store.run(orphans.put, proof.subject, proof.proposal)
            raise
        if isinstance(proof, Proof) and proof.needs_verifying_on(snapshot):
            await parcel.replace_change(await self._verified_again(proof, snapshot))
            draft = await parcel.change.draft(main)
        return snapshot, draft

    async def has_landed(self, parcel: Parcel) -> bool:
        """Whether main has this very proof, rather than a rival's."""
        change, main = parcel.change, Main(self.reader, self.reader.snapshot, self.door.agent, 0)
        return isinstance(change, Proof) and bool(await main.existing({run_path(change.subject, change.by)}))

    async def push_branch(self, parcel: Parcel) -> None:
        """Puts the change on its branch, on top of current main. Also how a pull request is rebuilt."""
        snapshot, draft = await self.draft(parcel)
        branch = parcel.progress.branch or self._branch_name(parcel.change, snapshot)
        ref = f"refs/heads/{branch}"
        tip = await self.reader.mirror.remote_tip(ref, pushed_to=True) if parcel.progress.heads else None
        if tip and tip not in parcel.progress.heads:
            raise WorkError(f"someone else has pushed to {branch}")
        if tip is None or parcel.progress.pushed:  # else an earlier push arrived, though its answer did not
            sha = await self.door.commit(snapshot.commit, draft)
            await parcel.note(branch=branch, heads=(*parcel.progress.heads[-20:], sha), base=snapshot.commit)
            if not await self.door.push(ref, sha, tip, draft.message, parcel.lease):
                raise Outage(f"{branch} moved while it was being pushed")
            log.info("publish.pushed", message=f"Pushed {branch}: {draft.message}", branch=branch)
        else:
            await parcel.note(heads=(*parcel.progress.heads, tip))
        await parcel.note(pushed=True, armed=False, failures=0, not_before=0, problem="")

    async def delete_branch(self, parcel: Parcel, reason: str) -> None:
        if branch := parcel.progress.branch:
            ref, heads = f"refs/heads/{branch}", parcel.progress.heads
            # A rebuild's push may not have arrived, which leaves the branch at an earlier head.
            tip = await self.reader.mirror.remote_tip(ref, pushed_to=True) if len(heads) > 1 else heads[-1]
            if tip in heads:  # else the branch has gone already, or someone else has made it theirs
                await self.door.push(ref, None, tip, reason, parcel.lease)

    async def retire(self, parcel: Parcel, reason: str) -> None:
        await self.delete_branch(parcel, reason)
        log.info("publish.settled", message=f"The {parcel.entry.kind} change is settled: {reason}.")
        await parcel.finish()

    async def _land(self, parcel: Parcel) -> None:
        mirror = self.reader.mirror
        for _ in range(RACES):
            await self.draft(parcel)  # any verifying is done here, where it holds nobody up
            async with self._landing:
                snapshot, draft = await self.draft(parcel)
                sha = await self.door.commit(snapshot.commit, draft)
                why = f"{draft.message} ({', '.join(list(draft.files)[:12])})"
                if await self.door.push(mirror.main, sha, snapshot.commit, why, parcel.lease):
                    if self.door.is_rehearsing:
                        return await parcel.note(pushed=True)
                    log.info("publish.landed", message=f"Landed {draft.message}.", commit=sha)
                    return await parcel.finish()
            await mirror.fetch()
        raise Outage(f"{mirror.branch} moved {RACES} times in a row")

    async def _verified_again(self, proof: Proof, snapshot: Snapshot) -> Proof:
        goal = snapshot.goals[proof.subject]
        project = await self.lean.project(self.reader, snapshot, snapshot.project_of(goal.id))
        try:
            statement = await project.statement(goal.id, await self.reader.text(snapshot, goal.lean), goal.lean)
            await project.verify(statement, proof.source)
        except WorkError as error:
            raise await self._handed_back(proof, error) from None
        return await Proof.verified(goal.id, proof.source, proof.by, project, statement)

    async def _handed_back(self, change: Change, error: WorkError) -> Superseded:
        """The prover then starts from this proof, and from what is wrong with it, rather than from nothing."""
        if isinstance(change, Proof):
            await self.spool.put("prove", change.subject, change.proposal)
        return Superseded(f"it no longer fits main: {error}")

    def _branch_name(self, change: Change, snapshot: Snapshot) -> str:
        ending = f"{self.door.agent}-{os.urandom(3).hex()}"
        if self.is_queued(change, snapshot):
            return f"queued/prove/{change.subject}/{ending}"
        if isinstance(change, NewGoals):
            return f"feature/sourcing-{ending}"
        return f"feature/goal-{change.subject}-{change.kind}-{ending}"


def _load(tx: Transaction, entry_id: int) -> tuple[Entry, Change] | None:
    return next(((entry, changes.load(tx, entry)) for entry in outbox.entries(tx, entry_id)), None)
