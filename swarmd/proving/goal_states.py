"""What the store knows about goals, with a copy in memory so that a step need not read it all.

A goal's state is written only under the goal's lease, and read again when that lease is taken. So a copy that has
missed another host's failure costs one look, and never a run. The only change that frees a goal is the operator's, and
that has every host load the states afresh.
"""

import itertools
import os
from dataclasses import dataclass, replace

import anyio

from swarmd.core.repo_view import RepoView
from swarmd.landing.drafting import orphans
from swarmd.providers.base import Task
from swarmd.proving.retry_policy import GoalState
from swarmd.proving.sketch import Sketch
from swarmd.runtime.logs import log
from swarmd.store import kills, leases
from swarmd.store.database import Store, Transaction
from swarmd.store.leases import Lease
from swarmd.store.notes import Notes
from swarmd.store.runs import spend_forgiven
from swarmd.store.spool import Proposal, Spool

stored_states = Notes("goal", GoalState)
recompositions = Notes("recomposition", str)  # by parent: its proof from its sub-goals
sketches = Notes("sketch", Sketch)  # by goal: the best that is left of its refused proofs
KEPT_BESIDE_STATE = (recompositions, sketches, orphans, kills.counts)  # and forgotten with it
retry_requests = Notes("retry", float)  # by goal: when `swarmd retry` found it being worked on
revisions = Notes("revision", str)  # under REVISION: it changes whenever the operator frees a goal
REVISION = "goals"


def goal_lease(goal_id: str) -> str:
    return f"goal/{goal_id}"


@dataclass(frozen=True)
class Recalled:
    """All that the store has on one goal."""

    state: GoalState | None
    orphan: Proposal | None
    recomposition: str | None


class GoalStates:
    def __init__(self, store: Store, spool: Spool, view: RepoView) -> None:
        self.known: dict[str, GoalState] = {}
        self._store = store
        self._spool = spool
        self._view = view
        self._revision: str | None = None  # that `known` was loaded at
        self._changed: set[str] = set()
        self._loading = anyio.Lock()

    async def catch_up(self) -> None:
        """Carries out retries that had to wait, and loads the states if the copy is missing or out of date."""
        async with self._loading:
            revision, loaded = await self._store.run(_load_if_changed, self._revision)
            if loaded is not None:
                self._revision, self.known = revision, loaded

    def take_changed(self) -> set[str]:
        """The goals whose state has changed since the last call."""
        changed, self._changed = self._changed, set()
        return changed

    async def recall(self, goal_id: str) -> Recalled:
        """Reads one goal's rows. The caller holds its lease."""

        def read(tx: Transaction) -> Recalled:
            return Recalled(stored_states.get(tx, goal_id), orphans.get(tx, goal_id), recompositions.get(tx, goal_id))

        recalled = await self._store.run(read)
        self.note_stored(goal_id, recalled.state)
        return recalled

    async def save(self, goal_id: str, state: GoalState, lease: Lease) -> None:
        def write(tx: Transaction) -> None:
            leases.require(tx, lease)
            stored_states.put(tx, goal_id, state)

        await self._store.run(write)
        self.note_stored(goal_id, state)

    def note_stored(self, goal_id: str, state: GoalState | None) -> None:
        """Brings the copy up to date with a transaction that has committed."""
        if state is None:
            self.known.pop(goal_id, None)
        else:
            self.known[goal_id] = state
        self._changed.add(goal_id)

    async def retry(self, goal_id: str) -> bool:
        """Forgets a goal's failures and spend. Returns False where that must wait for the work on it to end."""

        def request(tx: Transaction) -> bool:
            retry_requests.put(tx, goal_id, tx.now)
            return _carry_out_retry(tx, goal_id)

        return await self._store.run(request)

    async def end_backoff(self, goal_id: str) -> None:
        """Lets a goal's next round start now. One that is being worked on has no backoff to end."""

        def end(tx: Transaction) -> None:
            with leases.briefly(tx, goal_lease(goal_id)) as is_ours:
                state = stored_states.get(tx, goal_id)
                if is_ours and state and state.not_before:
                    stored_states.put(tx, goal_id, replace(state, not_before=0))
                    _have_states_reloaded(tx)

        await self._store.run(end)

    async def forget_proved(self) -> None:
        """Drops what is kept for goals that main has proofs of, which someone else may have been quicker to find."""
        snapshot = self._view.snapshot
        with_state = list(self.known)

        def forget(tx: Transaction) -> set[str]:
            others = (notes.keys(tx) for notes in KEPT_BESIDE_STATE)
            proved = {goal_id for goal_id in itertools.chain(with_state, *others) if goal_id in snapshot.proofs}
            forget_goals(tx, *proved)
            return proved

        for task in (Task.PROVE, Task.DECOMPOSE):
            for goal_id in self._spool.subjects(task) & snapshot.proofs.keys():
                self._spool.drop(task, goal_id)
        for goal_id in await self._store.run(forget):
            self.note_stored(goal_id, None)

    async def count_kill(self, goal_id: str) -> None:
        """Counts a kill of Lean over this goal, and after too many drops the answers that are kept for it.

        They are judged before anything else, so one that gets Lean killed would otherwise hold its goal for ever.
        """
        if await self._store.run(kills.count_kill, goal_id):
            message = f"Lean was killed {kills.MOST} times on {goal_id}; starting it afresh."
            log.warning("proof.dropped", message=message)
            for task in (Task.PROVE, Task.DECOMPOSE):
                self._spool.drop(task, goal_id)
            for notes in (orphans, kills.counts):
                await self._store.run(notes.drop, goal_id)


def forget_goals(tx: Transaction, *goal_ids: str) -> None:
    for notes in (stored_states, *KEPT_BESIDE_STATE):
        notes.drop(tx, *goal_ids)


def _load_if_changed(tx: Transaction, known_revision: str | None) -> tuple[str, dict[str, GoalState] | None]:
    for goal_id in retry_requests.keys(tx):
        _carry_out_retry(tx, goal_id)
    revision = revisions.get(tx, REVISION) or ""
    return revision, None if revision == known_revision else stored_states.all(tx)


def _carry_out_retry(tx: Transaction, goal_id: str) -> bool:
    with leases.briefly(tx, goal_lease(goal_id)) as is_ours:
        if is_ours:
            stored_states.drop(tx, goal_id)
            spend_forgiven.put(tx, goal_id, tx.now)
            retry_requests.drop(tx, goal_id)
            _have_states_reloaded(tx)
    return is_ours


def _have_states_reloaded(tx: Transaction) -> None:
    revisions.put(tx, REVISION, os.urandom(8).hex())
    tx.announce()
