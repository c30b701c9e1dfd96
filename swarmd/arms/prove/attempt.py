"""One worker's turn at one goal: what it holds, what it has learnt, and how its result is kept."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from swarmd.arms.parts import PREPARING_SECONDS, Parts, Work
from swarmd.errors import Outage
from swarmd.lean.project import Project, Statement
from swarmd.pool import selection
from swarmd.pool.layouts import Provenance
from swarmd.pool.records import Goal
from swarmd.pool.selection import GoalState
from swarmd.providers.base import Lemma, Task
from swarmd.publish.changes import Change
from swarmd.store import leases, runs
from swarmd.store.database import Transaction
from swarmd.store.leases import Lease
from swarmd.store.notes import goal_states
from swarmd.store.spool import Proposal

CLAIM_MARGIN = 120


class Verdict(StrEnum):
    PROVED = "proved"
    SPLIT = "split"
    FAILED = "failed"
    SKIPPED = "skipped"
    POSTPONED = "postponed"  # through no fault of the goal's


class ClaimLost(Exception):
    pass


@dataclass
class Attempt:
    parts: Parts
    work: Work
    goal: Goal
    project: Project
    state: GoalState
    lease: Lease
    statement: Statement = field(init=False)
    claim_expires: float = 0
    previous: Proposal | None = None  # the last output that was refused
    lessons: list[str] = field(default_factory=list)
    runs: int = 0
    seconds: float = 0
    _lemmas: list[Lemma] | None = None

    async def lemmas(self) -> list[Lemma]:
        """The proved results that providers are offered, chosen when the first one wants them."""
        if self._lemmas is None:
            self._lemmas = await self.parts.catalogue.lemmas(self.project, self.statement, self.goal)
        return self._lemmas

    async def claim(self) -> None:
        if not (expires := await self.parts.claims.take(self.goal.id)):
            raise ClaimLost
        self.claim_expires = expires

    async def hold_on(self, seconds: float) -> None:
        """Just before a run: the goal must still be ours, for as long as the run can take."""
        if self.parts.clock.now() + seconds + CLAIM_MARGIN / 2 > self.claim_expires:
            await self.claim()
        if self.goal.id in (await self.parts.reader.current()).proofs:
            raise ClaimLost
        await self.parts.store.run(leases.require, self.lease)

    def learn(self, **changes: Any) -> None:
        """It holds for as long as the files that were consulted stay as they are."""
        inputs = tuple(sorted(self.project.consulted))
        fingerprint = selection.fingerprint(self.project.snapshot, self.goal, inputs)
        self.state = replace(self.state, inputs=inputs, fingerprint=fingerprint, **changes)

    async def remember(self, **changes: Any) -> None:
        self.learn(**changes)
        await self.parts.store.run(goal_states.put, self.goal.id, self.state)

    async def refuse(self, task: Task, proposal: Proposal, objection: str) -> None:
        """The next prompt shows both."""
        self.previous, self.state = proposal, replace(self.state, error=objection)
        await self.parts.store.run(runs.judge, proposal.run_id, "refused", objection)
        self.parts.runner.spool.drop(task, self.goal.id)

    async def keep(self, task: Task, change: Change | None, also: Callable[[Transaction], None]) -> int | None:
        """Moves the task's result from the spool into the store, and gives its entry in the outbox."""

        def store(tx: Transaction) -> int | None:
            leases.require(tx, self.lease)  # else it stays in the spool, to be judged again under a new one
            also(tx)
            return change.store(tx) if change else None

        entry = await self.parts.store.run(store)
        self.parts.runner.spool.drop(task, self.goal.id)
        return entry

    async def publish(self, entry: int | None) -> None:
        if entry:
            self.work.enter("publishing", PREPARING_SECONDS)
            with contextlib.suppress(Outage):  # it is stored, and the dispatch arm goes on trying
                await self.parts.courier.send(entry)

    async def provenance(self, proposal: Proposal) -> Provenance:
        return Provenance(
            proposal.run_id,
            (await self.parts.door.credit()).solver,
            self.parts.agent,
            proposal.provider,
            self.parts.clock.now(),
            round(self.seconds or proposal.seconds),
            max(1, self.runs),
            len(self.lessons),
            proposal.model,
            proposal.effort,
        )
