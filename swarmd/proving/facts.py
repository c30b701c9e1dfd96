"""Reads the facts that selection decides on: from the store, main, the forge and this host."""

from dataclasses import dataclass, field

from swarmd.config import LiveSettings
from swarmd.core.repo_view import RepoView
from swarmd.core.workers import WorkerPool
from swarmd.goals.changes import NewGoals
from swarmd.goals.snapshot import Snapshot
from swarmd.goals.source import Claim, Claims, GoalSource
from swarmd.landing import outbox
from swarmd.landing.states import OutboxEntry
from swarmd.lean.projects import Projects
from swarmd.providers.base import Task
from swarmd.providers.registry import Providers
from swarmd.providers.runner import Runner
from swarmd.proving.goal_states import GoalStates, goal_lease
from swarmd.proving.interruptions import Interruptions
from swarmd.proving.retry_policy import Prover
from swarmd.proving.selection import Hold, Scope, SelectionFacts, Why
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.clock import Clock
from swarmd.runtime.digest import key_of
from swarmd.store import leases
from swarmd.store.budget import allowance
from swarmd.store.database import Store, Transaction
from swarmd.store.spool import Spool

PROVE = "prove"


@dataclass(frozen=True)
class StoreFacts:
    entries: list[OutboxEntry]
    leased: dict[str, str]  # by goal: the host that is working on it
    blocked_providers: dict[str, Blocked]


@dataclass(kw_only=True)
class SelectionFactsLoader:
    settings: LiveSettings
    clock: Clock
    store: Store
    spool: Spool
    view: RepoView
    source: GoalSource
    claims: Claims
    projects: Projects
    providers: Providers
    runner: Runner
    workers: WorkerPool
    states: GoalStates
    interruptions: Interruptions
    scope: Scope = field(default_factory=Scope)

    def set_scope(self, scope: Scope) -> None:
        self.scope = scope

    async def load(self) -> tuple[SelectionFacts, list[OutboxEntry]]:
        """The facts, and the outbox as it was read for them."""
        await self.states.catch_up()
        stored = await self.read_store()
        return await self.with_main(stored), stored.entries

    async def read_store(self) -> StoreFacts:
        """The store's part. It is read before main is, so that a proof that lands in between is seen in one of them."""

        def read(tx: Transaction) -> StoreFacts:
            return StoreFacts(outbox.entries(tx), leases.holders(tx, goal_lease("")), self.runner.blocked_providers(tx))

        await self.claims.refresh_fleet()
        return await self.store.run(read)

    async def with_main(self, stored: StoreFacts) -> SelectionFacts:
        """The facts, from the store's part and from main as it was last fetched."""
        settings, now = self.settings.current, self.clock.now()
        repo = await self.view.current()
        in_flight = self.source.in_flight(repo.pulls)
        in_flight |= {entry.subject: entry.whereabouts for entry in stored.entries if entry.kind != NewGoals.kind}
        return SelectionFacts(
            repo.snapshot,
            now,
            self._provers(stored),
            states=self.states.known,
            running=frozenset(self.workers.of_arm(PROVE)),
            in_flight=in_flight,
            claims=await self.claims.of_others() | self._leases_as_claims(stored, now),
            interrupted=self.interruptions.current(),
            unjudged=frozenset(self.spool.subjects(Task.PROVE)),
            environments=self._environments(repo.snapshot),
            max_rounds=settings.prove.rounds,
            recovery=settings.prove.recovery,
            scope=self.scope,
            shard=(self.store.owner, settings.fork.shards) if settings.fork.upstream else None,
        )

    def _provers(self, stored: StoreFacts) -> list[Prover]:
        settings = self.settings.current.prove
        provers = []
        for name in settings.providers if settings.enabled else ():
            provider = self.providers[name]
            # A model that no run's cap could pay for gets its turn again once the cap is changed.
            cap = () if provider.deterministic else (allowance(self.settings.current.budget),)
            signature, model = key_of(name, provider.signature, *cap), settings.model or provider.model
            provers.append(Prover(name, signature, provider.deterministic, stored.blocked_providers.get(name), model))
        return provers

    def _leases_as_claims(self, stored: StoreFacts, now: float) -> dict[str, Claim]:
        expires = now + self.store.lease_seconds
        return {goal: Claim(goal, host, expires) for goal, host in stored.leased.items() if host != self.store.owner}

    def _environments(self, snapshot: Snapshot) -> dict[str, Hold]:
        holds = {root: Hold(Why.SKIPPED, failure) for root, failure in self.projects.failures(snapshot).items()}
        for root in self.projects.preparing:
            holds[root] = Hold(Why.ENVIRONMENT, Blocked("it is being prepared", "that"))
        return holds
