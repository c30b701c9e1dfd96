"""The sourcing arm: when the prover is dry and fresh main has no open goal, it spends one cycle."""

import contextlib
import os
from dataclasses import dataclass, replace

import anyio

from swarmd.arms.parts import PREPARING_SECONDS, Parts, SwarmArm
from swarmd.arms.prove.arm import ProveArm
from swarmd.arms.source.cycle import SUBJECT, Cycle
from swarmd.errors import Outage
from swarmd.lean.service import Unprepared
from swarmd.pool import titles
from swarmd.pool.candidates import Refusal
from swarmd.pool.gate import Closed, GateFacts, SourcingLease, flight_gate, pace_gate, pool_gate, swarm_gate
from swarmd.pool.selection import Hold
from swarmd.pool.snapshot import CANDIDATES
from swarmd.providers.base import Task
from swarmd.providers.runner import Unavailable
from swarmd.publish import sourcing_lease
from swarmd.publish.changes import NewGoal, NewGoals
from swarmd.runtime.logs import log
from swarmd.runtime.supervisor import Rest, State
from swarmd.store import kills, outbox, runs
from swarmd.store.database import Transaction
from swarmd.store.spool import Proposal

LEASE_MARGIN = 900


@dataclass(frozen=True)
class Order:
    """What a cycle is asked to do, and how much of the gate applies to it."""

    if_pool_empty: bool = True
    after_prover: bool = True
    theme: str | None = None
    max_goals: int | None = None


@dataclass(frozen=True)
class Harvest:
    added: list[str]
    refused: list[Refusal]
    failure: str = ""  # of the provider itself
    entry: int | None = None  # in the outbox


class SourceArm(SwarmArm):
    name = "source"

    def __init__(self, parts: Parts, prover: ProveArm | None) -> None:
        super().__init__(parts)
        self.prover = prover
        self.cycles = 0
        self.sourced = 0
        self._cycling = anyio.Lock()
        self._to_leave: SourcingLease | None = None  # the count and the backoff, until the origin has them
        if prover:
            prover.on_dry = self.wake.set

    async def step(self) -> Rest:
        if self.can_push:  # also while paused, or a lease left by a crash would hold the other hosts up
            await self.tend_lease()
        if rest := await self.standstill():
            return rest
        if self.is_cycling:
            return Rest(State.BUSY, "running a cycle that was asked for")
        # Old facts may keep the gate shut, which costs nothing. Only fresh ones open it.
        facts = await self.facts()
        try:
            outcome = await self.hold(facts) or await self.cycle(Order())
        except Unprepared as error:  # a new pin on main ends this wait early, unlike that for other outages
            return Rest(State.WAITING, str(error), error.retry_at, outage=True)
        if isinstance(outcome, Harvest):
            self.wake.set()
            return Rest(State.IDLE, f"added {len(outcome.added)} goal(s)")
        until = outcome.until
        if facts.lease.owner == self.parts.agent:
            until = min(until or float("inf"), self.clock.now() + LEASE_MARGIN / 3)
        return Rest(State.IDLE if outcome.is_idle else State.WAITING, outcome.reason, until, outage=outcome.outage)

    @property
    def is_cycling(self) -> bool:
        return bool(self.working)

    async def facts(self) -> GateFacts:
        parts, settings = self.parts, self.parts.settings.sourcing
        pending = [entry for entry in await parts.store.run(outbox.entries) if entry.kind == NewGoals.kind]
        number = titles.sourcing_in_flight(parts.pulls)
        return GateFacts(
            await parts.reader.current(),
            self.clock.now(),
            parts.agent,
            await sourcing_lease.read(parts.reader.mirror),
            f"pull request #{number} is open" if number else next((entry.whereabouts for entry in pending), None),
            self.prover.survey.unworkable if self.prover else {},
            settings.ignore_unworkable,
            settings.cycles_per_day,
        )

    async def fresh_facts(self) -> GateFacts:
        await self.parts.look_again()
        return await self.facts()

    async def hold(self, facts: GateFacts) -> Closed | None:
        """Why the arm would not start a cycle on these facts."""
        closed = self._gate(facts, Order()) or await self._provider_gate(self._new_cycle(Order()), facts)
        return closed or (
            None if self.parts.unreserved_workers > 0 else Closed("no worker is free", "a worker finishing")
        )

    def _gate(self, facts: GateFacts, order: Order) -> Closed | None:
        if not order.if_pool_empty:
            return swarm_gate(facts.snapshot) or flight_gate(replace(facts, in_flight=None))
        if closed := pool_gate(facts):
            return closed
        if order.after_prover and self.prover and self.prover.dry_at != facts.snapshot.commit:
            return Closed("the prover has not run dry", "the prover finding nothing to do", is_idle=True)
        return flight_gate(facts) or (None if self._paid_for() else pace_gate(facts))

    async def _provider_gate(self, cycle: Cycle, facts: GateFacts) -> Closed | None:
        if error := self.parts.lean.failures(facts.snapshot).get(""):
            return Closed(str(error), "a fix on main or on this host", error.retry_at, outage=True)
        if self._paid_for():
            return None
        if not await cycle.has_material(facts.snapshot):
            where = f"{CANDIDATES}{cycle.theme}/" if cycle.theme else CANDIDATES
            reason = "the backlog has no new candidates" + (f" in {where}" if cycle.theme else "")
            return Closed(reason, f"new files under {where}", is_idle=True)
        held = (await self.parts.store.run(self.parts.runner.holds)).get(cycle.provider)
        return _closed_by(held) if held else None

    async def cycle(self, order: Order) -> Harvest | Closed:
        parts = self.parts
        async with self._cycling:
            cycle, facts = self._new_cycle(order), await self.fresh_facts()
            if closed := self._gate(facts, order) or await self._provider_gate(cycle, facts):
                return closed
            with parts.worker(self.name, SUBJECT) as work:
                self.busy("preparing the project", PREPARING_SECONDS)
                await parts.lean.project(parts.reader, facts.snapshot)
                term = 2 * parts.settings.sourcing.seconds + LEASE_MARGIN
                self.busy(f"sourcing with {cycle.provider}", 2 * term)
                work.stage = self.rest.reason
                lease = facts.lease.taken(parts.agent, self.clock.now(), term, is_new=not self._paid_for())
                self._to_leave = facts.lease  # the push may take the lease and lose its answer
                if not await sourcing_lease.swap(parts.door, lease):
                    return Closed("sourcing is in flight on another host", "the end of that cycle", facts.now + 1)
                try:
                    return await self._under_lease(cycle, order, facts.lease, lease)
                finally:
                    await self._hand_lease_back()

    async def _hand_lease_back(self) -> None:
        """What fails here is left to the next step."""
        with contextlib.suppress(Outage):
            try:
                await self._settle_lease()
            except anyio.get_cancelled_exc_class():
                with anyio.move_on_after(1.5, shield=True), contextlib.suppress(Outage):
                    await self._settle_lease()
                raise

    async def _under_lease(
        self, cycle: Cycle, order: Order, unspent: SourcingLease, spent: SourcingLease
    ) -> Harvest | Closed:
        parts = self.parts
        facts = await self.fresh_facts()
        if closed := self._gate(replace(facts, lease=unspent), order):
            return closed
        project = await parts.lean.project(parts.reader, facts.snapshot)
        self._to_leave = spent
        try:
            proposal = self._paid_for() or await cycle.ask(project, self.cycles + len(spent.cycles))
        except Unavailable as error:
            self._to_leave = unspent
            return _closed_by(error.hold)
        self.cycles += 1
        admission = await cycle.admit(project, proposal)
        if admission.admitted or cycle.is_from_backlog:  # the backlog moves on, so a barren batch is no omen
            self._to_leave = spent.fruitful()
        facts = await self.fresh_facts()
        if admission.admitted and (closed := self._publishing_gate(facts, order)):
            log.info("sourcing.deferred", message=f"Keeping the candidates for later: {closed.reason}.")
            return closed
        return await self._publish(cycle, await admission.unique_on(facts.snapshot, cycle.max_goals))

    def _publishing_gate(self, facts: GateFacts, order: Order) -> Closed | None:
        if facts.lease.owner != self.parts.agent and not self.parts.door.is_rehearsing:
            return Closed("another host took the sourcing lease over", "the end of its cycle", facts.now + 1)
        return (pool_gate(facts) or flight_gate(facts)) if order.if_pool_empty else None

    async def _publish(self, cycle: Cycle, goals: list[NewGoal]) -> Harvest:
        parts = self.parts
        change = NewGoals(f"{SUBJECT}-{os.urandom(3).hex()}", tuple(goals), True, cycle.theme or "")

        def keep(tx: Transaction) -> int | None:
            cycle.use_up_material(tx)
            kills.forget_candidates(tx)
            if not cycle.failure:
                runs.judge(tx, cycle.run_id, "sourced" if goals else "fruitless", f"{len(goals)} goal(s) admitted")
            return change.store(tx) if goals else None

        entry = await parts.store.run(keep)
        await cycle.keep_the_rest()
        for refusal in cycle.refused[:50]:
            log.info("candidate.refused", message=f"Refused {refusal.id}: {refusal.reason[:300]}", goal=refusal.id)
        message = f"Sourced {len(goals)} goal(s) with {cycle.provider}" + (
            f": {cycle.failure}" if cycle.failure else "."
        )
        log.info("sourcing.cycle", message=message, run=cycle.run_id, added=len(goals))
        self.sourced += len(goals)
        if entry:
            await parts.courier.send(entry)
        return Harvest([goal.id for goal in goals], cycle.refused, cycle.failure, entry)

    async def tend_lease(self) -> None:
        if not self._cycling.locked():
            async with self._cycling:  # a cycle that began meanwhile would have its lease released under it
                await self._settle_lease()

    async def _settle_lease(self) -> None:
        """Our lease lasts until the cycle's result is visible to other hosts, and no longer."""
        parts, to_leave, held = self.parts, self._to_leave, await sourcing_lease.read(self.parts.reader.mirror)
        if held.owner != parts.agent:
            return
        lease, now = replace(to_leave or held, commit=held.commit), self.clock.now()
        entries = await parts.store.run(outbox.entries)
        if not any(entry.kind == NewGoals.kind and not entry.progress.pull for entry in entries):
            lease = lease.released()
        elif to_leave or held.expires < now + LEASE_MARGIN / 2:
            lease = replace(lease, owner=parts.agent, expires=now + LEASE_MARGIN)
        else:
            return
        if await sourcing_lease.swap(parts.door, lease):
            self._to_leave = None

    def _new_cycle(self, order: Order) -> Cycle:
        settings = self.parts.settings.sourcing
        return Cycle(
            self.parts, (order.theme or settings.theme or "").strip("/") or None, order.max_goals or settings.max_goals
        )

    def _paid_for(self) -> Proposal | None:
        """An earlier cycle's output that has not been published yet."""
        return self.parts.runner.spool.get(Task.SOURCE, SUBJECT)


def _closed_by(held: Hold) -> Closed:
    return Closed(held.reason, held.release, held.until, outage=held.outage)
