"""Gathers the facts that selection decides on: from the store, main, the forge and this host."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import anyio

from swarmd.arms.parts import Parts
from swarmd.pool import selection, titles
from swarmd.pool.records import Claim, Goal
from swarmd.pool.selection import Facts, GoalState, Hold, Prover, Why
from swarmd.providers.base import Provider, Task
from swarmd.publish.changes import NewGoals
from swarmd.runtime.backoff import backoff
from swarmd.runtime.clock import DAY
from swarmd.runtime.digest import key_of
from swarmd.store import leases, outbox
from swarmd.store.database import Transaction
from swarmd.store.notes import goal_states
from swarmd.store.outbox import Entry

PROVE = "prove"


@dataclass(frozen=True)
class Stored:
    entries: list[Entry]
    leased: dict[str, str]
    unavailable: dict[str, Hold]
    states: dict[str, GoalState]


@dataclass
class Survey:
    parts: Parts
    scope: str | None = None
    scope_only: bool = False
    unworkable: dict[str, Hold] = field(default_factory=dict)  # as of the last `choose`
    setbacks: dict[str, Hold] = field(default_factory=dict)
    troubles: Counter[str] = field(default_factory=Counter)  # outages in a row, by goal

    async def stored(self, only: str | None = None) -> Stored:
        """Read before main is, so that a proof which lands in between is seen in one or the other."""

        def read(tx: Transaction) -> Stored:
            states = goal_states.all(tx) if only is None else goal_states.some(tx, [only])
            return Stored(outbox.entries(tx), leases.holders(tx, "goal/"), self.parts.runner.holds(tx), states)

        await self.parts.claims.call_the_roll()
        return await self.parts.store.run(read)

    async def facts(self, stored: Stored | None = None) -> Facts:
        stored = stored or await self.stored()
        parts, settings, now = self.parts, self.parts.settings, self.parts.clock.now()
        snapshot = await parts.reader.current()
        pulls = titles.goals_in_flight(parts.pulls)
        in_flight = {goal: f"the queue branch {branch} has a proof" for branch, goal in parts.reader.queue().items()}
        in_flight |= {goal: f"pull request #{number} is open for it" for goal, number in pulls.items()}
        in_flight |= {entry.subject: entry.whereabouts for entry in stored.entries if entry.kind != NewGoals.kind}
        leased = {goal: owner for goal, owner in stored.leased.items() if owner != parts.agent}
        claims = {goal: Claim(goal, owner, now + parts.store.lease_seconds) for goal, owner in leased.items()}
        environments = {
            root: Hold(Why.SKIPPED, str(error), "a fix on main or on this host", error.retry_at, outage=True)
            for root, error in parts.lean.failures(snapshot).items()
        }
        environments |= dict.fromkeys(parts.lean.preparing, Hold(Why.ENVIRONMENT, "it is being prepared", "that"))
        providers = (parts.runner.providers[name] for name in settings.prove.providers if settings.prove.enabled)
        return Facts(
            snapshot,
            now,
            [self._prover(provider, stored) for provider in providers],
            claims=await parts.claims.of_others() | claims,
            in_flight=in_flight,
            running=frozenset(parts.work_of(PROVE)),
            states=stored.states,
            environments=environments,
            setbacks=dict(self.setbacks),
            unjudged=frozenset(parts.runner.spool.subjects(Task.PROVE)),
            max_rounds=settings.prove.rounds,
            recovery=settings.prove.recovery,
            scope=self.scope,
            scope_only=self.scope_only,
            shard=(parts.agent, settings.fork.shards) if settings.fork.upstream else None,
        )

    def _prover(self, provider: Provider[Any], stored: Stored) -> Prover:
        name, model = provider.name, self.parts.settings.prove.model or provider.model
        signature = key_of(name, provider.signature)
        return Prover(name, signature, provider.deterministic, stored.unavailable.get(name), model)

    async def choose(self, facts: Facts, most: int) -> tuple[list[Goal], list[tuple[str, Hold]]]:
        free, holds = await anyio.to_thread.run_sync(selection.choose, facts, most)
        self.unworkable = {goal_id: held for goal_id, held in holds if held.is_unworkable}
        return free, holds

    def set_back(self, goal_id: str, reason: str, until: float | None, outage: bool = False) -> None:
        """Without `until`, the wait grows with the goal's outages in a row."""
        now, first = self.parts.clock.now(), 2 * min(self.parts.settings.repo.poll_seconds, 5)
        if outage:
            self.troubles[goal_id] += 1
        self.setbacks = {id: held for id, held in self.setbacks.items() if now < (held.until or 0)}
        until = until or now + backoff(self.troubles[goal_id], first, 3600)
        self.setbacks[goal_id] = Hold(Why.SETBACK, reason, "time", until, outage)

    def set_aside(self, goal_id: str, reason: str) -> None:
        """Skips a goal after a failure that nobody foresaw, for ever longer. It may pass by itself, or never."""
        self.troubles[goal_id] += 1
        until = self.parts.clock.now() + backoff(self.troubles[goal_id], 60, DAY)
        self.setbacks[goal_id] = Hold(Why.SKIPPED, reason, f"`swarmd retry {goal_id}`", until)

    def forgive(self, goal_id: str) -> None:
        self.troubles.pop(goal_id, None)
        self.setbacks.pop(goal_id, None)
