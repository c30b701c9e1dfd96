"""The operator's hand on the daemon: pause, resume, retry, drain and reload."""

from dataclasses import dataclass, field

import anyio

from swarmd.config import LiveSettings
from swarmd.control.commands import Acknowledger
from swarmd.control.reports import MessageReport
from swarmd.core.notifier import Notifier
from swarmd.core.preconditions import Preconditions
from swarmd.core.repo_view import RepoView
from swarmd.core.upkeep import UpkeepArm
from swarmd.core.watch import WatchArm
from swarmd.core.workers import WorkerPool
from swarmd.errors import ConfigError, Outage, SwarmdError
from swarmd.landing.leased import OutboxLeases
from swarmd.lean.projects import Projects
from swarmd.providers.registry import Providers, uses
from swarmd.proving.goal_states import GoalStates
from swarmd.proving.interruptions import Interruptions
from swarmd.runtime.supervisor import Supervisor
from swarmd.store.database import Store, Transaction
from swarmd.store.pauses import EVERYTHING, Pause, operator_pauses, provider_outages

PAUSABLE = (EVERYTHING, "prove", "source", "dispatch", "maintain")


@dataclass(frozen=True)
class Pauser:
    settings: LiveSettings
    store: Store
    acknowledge: Acknowledger

    async def pause(self, target: str) -> MessageReport:
        self._check(target)
        await self.store.run(operator_pauses.put, target, Pause("paused by the operator"))
        return self.acknowledge("daemon.paused", f"Paused {target}; running work will finish.")

    async def resume(self, target: str) -> MessageReport:
        def lift(tx: Transaction) -> bool:
            for pauses in (operator_pauses, provider_outages):
                pauses.drop(tx, *(pauses.keys(tx) if target == EVERYTHING else [target]))
            tx.announce()
            return EVERYTHING in operator_pauses.keys(tx)

        self._check(target)
        is_all_paused = await self.store.run(lift)
        caveat = ", but all is still paused, until `swarmd resume`" if is_all_paused else ""
        return self.acknowledge("daemon.resumed", f"Resumed {target}{caveat}.")

    def _check(self, target: str) -> None:
        settings = self.settings.current
        known = dict.fromkeys([*PAUSABLE, *settings.providers, *(name for _, name, _ in uses(settings))])
        if target not in known:
            raise ConfigError(f"{target} is neither an arm nor a provider; choose from {', '.join(known)}")


@dataclass(frozen=True, kw_only=True)
class Retrier:
    view: RepoView
    states: GoalStates
    entries: OutboxLeases
    interruptions: Interruptions
    projects: Projects
    acknowledge: Acknowledger

    async def retry(self, goal: str) -> MessageReport:
        main = await self.view.fetch_main()
        if goal not in main.goals:
            raise ConfigError(f"there is no goal {goal} on main")
        if goal in main.proofs:
            return {"message": f"{goal} is proved already."}
        is_done = await self.states.retry(goal)
        await self.entries.retry(goal)
        self.interruptions.clear(goal)
        self.projects.forget_failures()
        when = "" if is_done else " once the work on it that is under way has ended"
        return self.acknowledge("goal.retried", f"{goal} will be tried afresh{when}.")


@dataclass(frozen=True, kw_only=True)
class Lifecycle:
    settings: LiveSettings
    supervisor: Supervisor
    notifier: Notifier
    workers: WorkerPool
    preconditions: Preconditions
    providers: Providers
    watch_arm: WatchArm
    acknowledge: Acknowledger
    stopping: anyio.Event = field(default_factory=anyio.Event)

    async def settled(self) -> None:
        """Returns once no arm has anything to do by itself. Raises `Outage` when that is because of one."""
        while True:
            for arm in self.supervisor.arms.values():
                if arm.is_crash_looping:
                    raise SwarmdError(f"the {arm.name} arm is stuck: {arm.condition().reason}")
            arms = [arm for arm in self.supervisor.listed if not isinstance(arm, UpkeepArm)]
            if all(arm.is_settled for arm in arms):
                for arm in arms:
                    if arm.result.outage:
                        raise Outage(arm.result.reason)
                if not any(arm.result.unfinished for arm in arms):
                    return
            await self.notifier.next_status()

    async def drain(self) -> MessageReport:
        self.preconditions.start_draining()
        self.acknowledge("daemon.draining", "Draining: running work will finish, and nothing new starts.")
        while self.workers.running or not all(arm.is_settled for arm in self.supervisor.listed):
            await self.notifier.next_status()
        self.stopping.set()
        return {"message": "Drained; the daemon is stopping."}

    async def reload(self) -> MessageReport:
        """Applies the configuration file. Raises `ConfigError`, and then changes nothing."""
        new = self.settings.read_again()
        self.providers.reload(new, keeps_old=bool(self.workers.running))
        self.settings.adopt(new)
        self.watch_arm.wake.set()
        return self.acknowledge("daemon.reloaded", f"Reloaded {new.file}.")
