"""One task at a time works on an outbox entry, under its lease."""

import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace

import anyio
import structlog

from swarmd.config import LiveSettings
from swarmd.errors import ConfigError, DryRunStop, SwarmdError, retry_time
from swarmd.goals.changes import Change, NewGoals
from swarmd.landing import outbox
from swarmd.landing.states import LANDING, Backoff, LandingState, OutboxEntry, retried
from swarmd.runtime.backoff import backoff
from swarmd.runtime.clock import DAY, Clock
from swarmd.runtime.logs import log
from swarmd.store import leases
from swarmd.store.database import Store, Transaction
from swarmd.store.leases import Lease, LeaseKeeper, LeaseLost


def entry_lease(entry_id: int) -> str:
    return f"change/{entry_id}"


class LeasedEntry:
    """Every write here is fenced, so a host that has lost the entry cannot undo what its next holder has stored."""

    def __init__(self, entry: OutboxEntry, change: Change, lease: Lease, store: Store) -> None:
        self.entry = entry
        self.change = change
        self.lease = lease
        self._store = store

    @property
    def state(self) -> LandingState:
        return self.entry.state

    async def move(self, state: LandingState, backoff: Backoff | None = None) -> None:
        """Stores a new state, and a new backoff if one is given."""
        LANDING.require(type(self.state), type(state))
        moved = replace(self.entry, state=state, backoff=backoff or self.entry.backoff)
        if moved != self.entry:
            self.entry = moved
            await self._write(lambda tx: outbox.save(tx, moved))

    async def wait(self, backoff: Backoff) -> None:
        await self.move(self.state, backoff)

    async def replace_change(self, change: Change) -> None:
        self.change = change
        await self._write(lambda tx: outbox.replace_change(tx, self.entry.id, change))

    async def remove(self) -> None:
        LANDING.require(type(self.state), None)
        await self._write(lambda tx: outbox.remove(tx, self.entry.id))

    async def _write(self, query: Callable[[Transaction], None]) -> None:
        def fenced(tx: Transaction) -> None:
            leases.require(tx, self.lease)
            query(tx)

        await self._store.run(fenced)


@dataclass(frozen=True)
class OutboxLeases:
    settings: LiveSettings
    store: Store
    keeper: LeaseKeeper
    clock: Clock

    @contextlib.asynccontextmanager
    async def holding(self, entry_id: int) -> AsyncIterator[LeasedEntry | None]:
        """Yields the entry, or None when it is gone or someone else has it.

        An error in the block is noted on the entry and goes no further, so that one change cannot hold the others up.
        """
        async with self.keeper.holding(entry_lease(entry_id)) as lease:
            found = await self.store.run(_load, entry_id) if lease else None
            if not (lease and found):
                yield None
                return
            leased = LeasedEntry(*found, lease, self.store)
            about = {} if isinstance(leased.change, NewGoals) else {"goal": leased.change.subject}
            with structlog.contextvars.bound_contextvars(**about):
                try:
                    yield leased
                except ConfigError:
                    raise
                except DryRunStop as stop:
                    await leased.wait(Backoff(self.clock.now() + DAY, str(stop)))
                except Exception as error:
                    await self._note_failure(leased, error)

    async def retry(self, goal_id: str) -> None:
        """Has the goal's changes looked at afresh. It waits for whoever is at one, who would write over that."""
        while not await self.store.run(_retry, goal_id):
            await anyio.sleep(0.1)

    async def _note_failure(self, leased: LeasedEntry, error: Exception) -> None:
        entry, poll = leased.entry, self.settings.poll_seconds
        if str(error) != entry.backoff.problem:
            message = f"Keeping the {entry.kind} change for {entry.subject}: {error}"
            log.warning("publish.delayed", message=message, exc_info=not isinstance(error, SwarmdError))
        failures = entry.backoff.failures + 1
        not_before = retry_time(error) or self.clock.now() + backoff(failures, poll, 30 * poll)
        with contextlib.suppress(LeaseLost):
            await leased.wait(Backoff(not_before, str(error), failures))


def _load(tx: Transaction, entry_id: int) -> tuple[OutboxEntry, Change] | None:
    entry = outbox.entry(tx, entry_id)
    return (entry, outbox.change_of(tx, entry)) if entry else None


def _retry(tx: Transaction, goal_id: str) -> bool:
    """Returns False where someone holds one of the goal's entries."""
    for entry_id in [entry.id for entry in outbox.entries(tx) if entry.subject == goal_id]:
        with leases.briefly(tx, entry_lease(entry_id)) as is_ours:
            if not is_ours:
                return False
            if entry := outbox.entry(tx, entry_id):  # as its last holder left it
                due_now = replace(entry.backoff, not_before=0)
                outbox.save(tx, replace(entry, state=retried(entry.state), backoff=due_now))
    return True
