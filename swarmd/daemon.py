"""Builds the parts, starts the arms, and stops them cleanly."""

import contextlib
import shutil
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass

import anyio

from swarmd import config
from swarmd.arms.catalogue import Catalogue
from swarmd.arms.dispatch.arm import DispatchArm
from swarmd.arms.governing import Governor
from swarmd.arms.maintain.arm import MaintainArm
from swarmd.arms.parts import Parts
from swarmd.arms.prove.arm import ProveArm
from swarmd.arms.source.arm import SourceArm
from swarmd.arms.upkeep import Upkeep
from swarmd.arms.watch import Watcher
from swarmd.config import Settings, private_paths
from swarmd.errors import ConfigError, Outage, SwarmdError
from swarmd.forge.connect import open_forge
from swarmd.forge.pulls import OpenPulls
from swarmd.git.mirror import MIRROR, Mirror
from swarmd.git.swarm import SwarmReader, TipReader
from swarmd.lean.service import open_lean
from swarmd.providers.registry import build_providers, configured
from swarmd.providers.runner import Runner
from swarmd.publish.claims import Claims, no_goals
from swarmd.publish.courier import Courier
from swarmd.publish.door import Door
from swarmd.publish.identity import agent_id
from swarmd.publish.shepherd import Shepherd
from swarmd.runtime import systemd
from swarmd.runtime.clock import Clock
from swarmd.runtime.files import scratch_folder, state_lock
from swarmd.runtime.logs import log
from swarmd.runtime.reports import Report
from swarmd.runtime.sandbox import Sandbox
from swarmd.runtime.supervisor import Arm
from swarmd.runtime.tasks import alongside
from swarmd.status.report import headline, is_healthy, report_in
from swarmd.store import fleet
from swarmd.store.database import SQLITE_FILE, open_store, store_url
from swarmd.store.leases import LeaseKeeper
from swarmd.store.spool import Spool

PARTING_SECONDS = 2
# The parts are built from these, so changing one takes a restart.
FIXED = (
    *("state_dir", "cache_dir", "sandbox", "forge", "fork", "identity", "lean", "store", "http"),
    *("repo.url", "repo.branch", "repo.land", "repo.claims", "prove.enabled", "sourcing.enabled"),
    *("maintain.webhook_port", "maintain.webhook_host", "maintain.webhook_secret"),
)


@dataclass
class Daemon:
    parts: Parts

    def __post_init__(self) -> None:
        parts, settings = self.parts, self.parts.settings
        self.watcher = Watcher(parts)
        self.prover = ProveArm(parts, governor := Governor(parts))
        self.sourcer = SourceArm(parts, self.prover if settings.prove.enabled else None) if settings.sources else None
        self.dispatcher = DispatchArm(parts, governor)
        self.maintainer = MaintainArm(parts) if settings.maintain else None
        parts.worker_waiters = [arm.wake for arm in (self.prover, self.sourcer) if arm]
        self.arms: dict[str, Arm] = {}  # those that are running
        self.stopping = anyio.Event()

    @property
    def all_arms(self) -> list[Arm]:
        settings = self.parts.settings
        arms = (
            self.watcher,
            self.prover if settings.prove.enabled else None,
            self.sourcer,
            self.dispatcher if settings.uses_lean else None,
            self.maintainer,
            Upkeep(self.parts),
        )
        return [arm for arm in arms if arm]

    @contextlib.asynccontextmanager
    async def running(self, arms: Iterable[Arm]) -> AsyncIterator[None]:
        self.arms = {arm.name: arm for arm in arms}
        try:
            async with alongside(*(arm.run for arm in self.arms.values()), self._keep_in_touch, self._hear_news):
                yield
        finally:
            with anyio.move_on_after(PARTING_SECONDS, shield=True), contextlib.suppress(Outage):
                if self.parts.claims.has_claimed:
                    await self.parts.reader.mirror.fetch()  # a push that was cut short may have arrived
                    self.parts.claims.needed = no_goals
                    await self.parts.claims.release()
                if self.parts.store.is_shared:
                    await self.parts.store.peek(lambda tx: fleet.report(tx, "stopped", ""))

    async def settled(self) -> None:
        """Returns once no arm has anything to do by itself. Raises `Outage` when that is because of one."""
        while True:
            arms = [arm for arm in self.arms.values() if not isinstance(arm, Upkeep)]
            if looping := next((arm for arm in arms if arm.is_crash_looping), None):
                raise SwarmdError(f"the {looping.name} arm is stuck: {looping.condition().reason}")
            if all(arm.is_settled for arm in arms):
                if outage := next((arm.rest for arm in arms if arm.rest.outage), None):
                    raise Outage(outage.reason)
                if not any(arm.rest.unfinished for arm in arms):
                    return
            await self.parts.next_announcement()

    async def take_stock(self) -> None:
        """Learns what the watch and prove arms would know, where they are not running."""
        if not self.parts.reader.snapshot.commit:
            await self.watcher.look()
        if self.prover.name not in self.arms and self.parts.settings.prove.enabled:
            facts = await self.prover.survey.facts()
            free, _ = await self.prover.survey.choose(facts, 1)
            self.prover.dry_at = None if free else facts.snapshot.commit

    def obeyed(self, event: str, message: str) -> Report:
        """An order has changed the facts."""
        if self.arms:
            log.info(event, message=message)
        self.parts.nudge()
        return {"message": message}

    def reload(self) -> None:
        """Running work goes on with the providers that it has. Raises `ConfigError`, and then changes nothing."""
        parts, old = self.parts, self.parts.settings
        new = config.load(old.file)
        if changed := [key for key in FIXED if _setting(new, key) != _setting(old, key)]:
            raise ConfigError(f"{old.file}: changing {', '.join(changed)} takes a restart")
        providers = build_providers(new)
        parts.runner.sandbox = sandbox_for(new)
        parts.runner.providers = {**parts.runner.providers, **providers} if parts.work else providers
        parts.settings = parts.runner.settings = parts.door.settings = new
        log.info("daemon.reloaded", message=f"Reloaded {old.file}.")
        self.watcher.wake.set()
        parts.nudge()

    async def tell_systemd(self) -> None:
        """The watchdog is fed only while no arm is stuck."""
        watchdog, shown = systemd.watchdog_seconds(), ""
        systemd.notify(READY=1)
        while True:
            if (line := headline(self.parts, self.arms)) != shown:
                systemd.notify(STATUS=(shown := line))
            if watchdog and is_healthy(self.arms):
                systemd.notify(WATCHDOG=1)
            with anyio.move_on_after(watchdog / 4 if watchdog else 60):
                await self.parts.next_announcement()
                await anyio.sleep(0.1)  # announcements come in bursts

    async def _keep_in_touch(self) -> None:
        """Renews this host's leases and, in a fleet, its place in the roll call."""
        parts, store = self.parts, self.parts.store
        while True:
            with contextlib.suppress(Outage):  # the arms report it
                if parts.leases.held or store.is_shared:
                    await parts.leases.renew()
                if store.is_shared:
                    await store.run(report_in, parts, self.arms)
            await parts.clock.sleep(store.lease_seconds / 5)

    async def _hear_news(self) -> None:
        if self.parts.store.is_shared:
            await fleet.listen(self.parts.store, self.parts.nudge)


def _setting(settings: Settings, key: str) -> object:
    """None in a section that is absent, so that adding or removing [maintain] counts as a change."""
    section, _, name = key.rpartition(".")
    return getattr(getattr(settings, section) if section else settings, name, None)


def sandbox_for(settings: Settings) -> Sandbox:
    tables = [settings, *(table for _, table in configured(settings).values())]
    secrets = [path for table in tables for path in private_paths(table)]
    return Sandbox.of(settings.sandbox, [settings.state_dir, settings.file, *secrets])


@contextlib.asynccontextmanager
async def open_daemon(
    settings: Settings, clock: Clock, *, works: bool = True, dry_run: bool = False
) -> AsyncIterator[Daemon]:
    """Without `works` it can only report and take orders, and needs neither a sandbox nor providers."""
    async with contextlib.AsyncExitStack() as stack:
        sandbox = sandbox_for(settings)
        providers = build_providers(settings) if works else {}
        if works:
            await sandbox.check()
        if dry_run:
            settings = await stack.enter_async_context(_stand_in(settings))
        stack.enter_context(state_lock(settings.state_dir))
        state = settings.state_dir.resolve()
        rehearsal: list[str] | None = [] if dry_run else None
        agent = agent_id(settings.identity, state)
        if settings.store.url and (state / SQLITE_FILE).exists():
            raise ConfigError(f"store.url: {state / SQLITE_FILE} holds this host's work; run `swarmd store move` first")
        url = store_url(settings.store, state)
        store = await stack.enter_async_context(open_store(url, clock, agent, settings.store.lease_seconds))
        forge = await stack.enter_async_context(open_forge(settings.swarm_forge, clock))
        mirror = Mirror(
            state / MIRROR,
            settings.swarm_url,
            branch=settings.repo.branch,
            push_url=settings.repo.url,
            authorization=forge.git_authorization,
        )
        runner = Runner(settings, providers, store, Spool(state / "spool"), sandbox, clock, rehearsal)
        if providers:  # building them made their secrets known, which salvaged output must be cleared of
            await runner.salvage()
        lean = await stack.enter_async_context(open_lean(settings.lean, settings.cache, runner.scratch, sandbox, clock))
        reader = TipReader(mirror) if settings.only_maintains else SwarmReader(mirror)
        stack.push_async_callback(reader.aclose)
        stack.callback((catalogue := Catalogue(reader)).save)
        leases = LeaseKeeper(store)
        door = Door(settings, mirror, forge, store, clock, rehearsal)
        courier = Courier(door, reader, lean, leases, runner.spool)
        pulls = OpenPulls(forge)
        parts = Parts(
            settings=settings,
            clock=clock,
            store=store,
            leases=leases,
            reader=reader,
            catalogue=catalogue,
            forge=forge,
            pulls=pulls,
            lean=lean,
            runner=runner,
            door=door,
            claims=Claims(door, reader),
            courier=courier,
            shepherd=Shepherd(courier, forge, pulls),
        )
        mirror.on_change = runner.changed = parts.nudge
        yield Daemon(parts)


@contextlib.asynccontextmanager
async def _stand_in(settings: Settings) -> AsyncIterator[Settings]:
    """A dry run has a state folder of its own, so that it leaves no trace and can run beside the daemon."""
    async with scratch_folder() as folder:
        real = settings.state_dir
        with contextlib.suppress(OSError):  # it only saves fetching everything again
            await anyio.to_thread.run_sync(shutil.copytree, real / MIRROR, folder / MIRROR)
        with contextlib.suppress(OSError):
            shutil.copy(real / "agent-id", folder)
        yield settings.model_copy(update={"state_dir": folder, "store": config.StoreSettings()})
