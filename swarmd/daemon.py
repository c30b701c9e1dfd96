"""Wires the daemon together. This is the only file that does, and nothing is assigned afterwards.

Each object is made once, here, and is handed to those that use it. The `_wire_…` methods follow the layers from the
bottom up, so each uses only what an earlier one has made.
"""

import contextlib
import gc
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from typing import TypedDict

import anyio

from swarmd import config
from swarmd.config import LiveSettings, Settings
from swarmd.control.commands import Acknowledger, Commands
from swarmd.control.explain import Explainer, GoalExplainer, StockTaker
from swarmd.control.jobs import ItemExplainer, JobCommands
from swarmd.control.new_goals import GoalAdder, PublicationWaiter, SourceCommand
from swarmd.control.proving import ProveCommand
from swarmd.control.reporting import Reporting
from swarmd.control.status import StatusReporter
from swarmd.control.steering import Lifecycle, Pauser, Retrier
from swarmd.core.health import Health
from swarmd.core.heartbeat import Heartbeat
from swarmd.core.lean_workspaces import LeanWorkspaces
from swarmd.core.notifier import Notifier
from swarmd.core.preconditions import Preconditions
from swarmd.core.prover_state import ProverState
from swarmd.core.repo_view import CommitOnly, RepoView
from swarmd.core.upkeep import UpkeepArm
from swarmd.core.watch import WatchArm
from swarmd.core.workers import WorkerPool
from swarmd.errors import ConfigError, Outage
from swarmd.forge.connect import open_forge
from swarmd.forge.protocol import Forge
from swarmd.forge.writer import ForgeWriter
from swarmd.gateway.dry_run import DryRunGateway
from swarmd.gateway.identity import Identity, agent_id
from swarmd.gateway.writes import WriteGateway
from swarmd.git.branches import Branches
from swarmd.git.diffs import Diffs
from swarmd.git.mirror import MIRROR, Mirror
from swarmd.goals.source import Claims, GoalSource
from swarmd.goals.unsorry.catalogue import Catalogue
from swarmd.goals.unsorry.claims import BranchClaims
from swarmd.goals.unsorry.reader import RecordReader
from swarmd.goals.unsorry.source import UnsorrySource
from swarmd.landing.arm import DispatchArm
from swarmd.landing.drafting import ChangeDrafter
from swarmd.landing.governor import Governor
from swarmd.landing.leased import OutboxLeases
from swarmd.landing.opener import PullOpener
from swarmd.landing.others_queue import OthersQueue
from swarmd.landing.own_pulls import OwnPulls
from swarmd.landing.publisher import OutboxPublisher
from swarmd.landing.pull_facts import PullFactsLoader
from swarmd.landing.reconciler import PullReconciler
from swarmd.lean.projects import Projects
from swarmd.lean.service import Lean, open_lean
from swarmd.maintenance import job_queue, seen_events
from swarmd.maintenance.arm import MaintainArm
from swarmd.maintenance.briefing import Briefer
from swarmd.maintenance.comments import CommentWriter
from swarmd.maintenance.handlers.actions import ActionTaker
from swarmd.maintenance.handlers.editing import PatchEditor
from swarmd.maintenance.handlers.issue_jobs import IssueJobHandler
from swarmd.maintenance.handlers.loop import LoopHandler
from swarmd.maintenance.handlers.merging import Merger
from swarmd.maintenance.handlers.repair import RepairHandler
from swarmd.maintenance.handlers.replacement import Replacer
from swarmd.maintenance.handlers.review import ReviewHandler
from swarmd.maintenance.intake import Intake
from swarmd.maintenance.item_reader import ItemReader
from swarmd.maintenance.item_sync import ItemSync
from swarmd.maintenance.job_pulls import JobPulls
from swarmd.maintenance.loop_facts import LoopFactsLoader
from swarmd.maintenance.observer import Observer
from swarmd.maintenance.states import JobStep
from swarmd.maintenance.step_runner import Handler, StepRunner, give_up
from swarmd.maintenance.transactions import JobTransactions
from swarmd.maintenance.validation import Validator
from swarmd.maintenance.workspace import JobWorkspace
from swarmd.providers.dry_run import DryRunRunner
from swarmd.providers.registry import Providers, build_providers, sandbox_for
from swarmd.providers.runner import Runner
from swarmd.proving.arm import ProveArm
from swarmd.proving.asking import GoalAsker
from swarmd.proving.attempt import GoalProver
from swarmd.proving.claims import ClaimKeeper
from swarmd.proving.facts import SelectionFactsLoader
from swarmd.proving.goal_states import GoalStates
from swarmd.proving.interruptions import Interruptions
from swarmd.proving.results import GoalResults
from swarmd.proving.round import Round
from swarmd.runtime.clock import Clock
from swarmd.runtime.files import scratch_folder, state_lock
from swarmd.runtime.reports import Report
from swarmd.runtime.supervisor import Arm, Service, Supervisor
from swarmd.sourcing.admission import Admitter
from swarmd.sourcing.arm import SourceArm
from swarmd.sourcing.asking import CandidateAsker
from swarmd.sourcing.cycle import Sourcer
from swarmd.sourcing.facts import GateFactsLoader
from swarmd.sourcing.lease import SourcingLeaseKeeper
from swarmd.store import fleet, ledger, runs
from swarmd.store.database import SQLITE_FILE, Store, open_store, store_url
from swarmd.store.leases import LeaseKeeper
from swarmd.store.spool import Spool
lazy from swarmd.control.http import StatusServer  # a web stack that most daemons need not load
lazy from swarmd.control.page import StatusPage
lazy from swarmd.maintenance.webhook import WebhookListener  # a web stack that most daemons need not load

PARTING_SECONDS = 2


class ArmBasics(TypedDict):
    """What every `RepoArm` takes."""

    settings: LiveSettings
    clock: Clock
    notifier: Notifier
    workers: WorkerPool
    preconditions: Preconditions


@contextlib.asynccontextmanager
async def open_daemon(
    settings: Settings, clock: Clock, *, works: bool = True, dry_run: bool = False
) -> AsyncIterator[Daemon]:
    """Opens what a daemon needs, and closes it again. No arm runs yet.

    Without `works` it can only report and take orders, and needs neither a sandbox nor providers.
    """
    async with contextlib.AsyncExitStack() as stack:
        providers = Providers(build_providers(settings) if works else {}, sandbox_for(settings))
        if works:
            await providers.sandbox.check()
        if dry_run:
            settings = await stack.enter_async_context(_settings_for_a_dry_run(settings))
        stack.enter_context(state_lock(settings.state_dir))
        store = await stack.enter_async_context(_open_store(settings, clock))
        forge = await stack.enter_async_context(open_forge(settings.swarm_forge, clock))
        lean = await stack.enter_async_context(
            open_lean(settings.lean, settings.cache, settings.scratch, providers.sandbox)
        )
        daemon = Daemon(settings, clock, providers, store, forge, lean, skipped=[] if dry_run else None)
        stack.push_async_callback(daemon.close)
        if providers.by_name:  # building them made their secrets known, which salvaged output must be cleared of
            await daemon.runner.salvage()
        yield daemon


class Daemon:
    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        providers: Providers,
        store: Store,
        forge: ForgeWriter,
        lean: Lean,
        skipped: list[str] | None,
    ) -> None:
        """`skipped` makes it a dry run, which describes there each write and run that it does not make."""
        self.settings = LiveSettings(settings)
        self.clock = clock
        self.providers = providers
        self.store = store
        self.forge: Forge = forge  # for everyone but the gateway, only its reading half
        self.lean = lean
        self.agent = store.owner
        self._wire_host(settings)
        self._wire_ways_out(settings, forge, skipped)
        self._wire_goals(settings)
        self._wire_core(settings)
        self._wire_landing(settings)
        self._wire_proving()
        self._wire_sourcing()
        self._wire_maintenance()
        self._wire_upkeep()
        self._wire_commands(settings, skipped)

    @property
    def enabled_arms(self) -> list[Arm]:
        settings = self.settings.current
        wanted = {
            self.watch_arm: True,
            self.prove_arm: settings.prove.enabled,
            self.source_arm: settings.sources,
            self.dispatch_arm: settings.uses_lean,
            self.maintain_arm: settings.maintain is not None,
            self.upkeep_arm: True,
        }
        return [arm for arm, is_wanted in wanted.items() if is_wanted]

    @contextlib.asynccontextmanager
    async def running(self, arms: Sequence[Arm]) -> AsyncIterator[None]:
        """Runs these arms for as long as the block lasts, and then takes its leave of the swarm."""
        supports: list[Arm] = [self.heartbeat]
        if self.store.is_shared:
            supports.append(self._service("fleet news", partial(fleet.listen, self.store, self.notifier.wake_arms)))
        try:
            async with self.supervisor.running([*arms, *supports]):
                yield
        finally:
            with anyio.move_on_after(PARTING_SECONDS, shield=True), contextlib.suppress(Outage):
                await self.claims.release_all()
                if self.store.is_shared:
                    await self.store.peek(lambda tx: fleet.report(tx, "stopped", ""))

    @contextlib.asynccontextmanager
    async def serving_the_outside(self) -> AsyncIterator[None]:
        """Serves the page and the webhook where the settings ask for them, and then tells systemd that all is ready."""
        settings = self.settings.current
        async with contextlib.AsyncExitStack() as stack:
            if settings.http.port is not None:
                await stack.enter_async_context(self.serving_page())
            if settings.maintain and settings.maintain.webhook_port is not None:
                await stack.enter_async_context(self.serving_webhook())
            async with self.supervisor.running([self._service("systemd", self.health.keep_telling_systemd)]):
                yield

    @contextlib.asynccontextmanager
    async def serving_page(self) -> AsyncIterator[int]:
        """Yields the port."""
        settings = self.settings.current
        page = StatusPage(
            url=settings.swarm_url,
            clock=self.clock,
            notifier=self.notifier,
            store=self.store,
            view=self.view,
            mirror=self.mirror,
        )
        server = StatusServer(settings=settings.http, supervisor=self.supervisor, reporter=self.reporter, page=page)
        async with server.serving() as port, self.supervisor.running([self._service("charts", page.keep_sampling)]):
            yield port

    @contextlib.asynccontextmanager
    async def serving_webhook(self) -> AsyncIterator[int]:
        """Yields the port."""
        listener = WebhookListener(
            settings=self.settings,
            arm=self.maintain_arm,
            intake=self.intake,
            sync=self.item_sync,
            observer=self.observer,
        )
        async with self.supervisor.running([self.observer]), listener.serving() as port:
            yield port

    async def close(self) -> None:
        gc.unfreeze()  # `RepoView` has frozen its first snapshot
        await self.mirror.close()
        await self.catalogue.save()
        await self.records.save()

    def _service(self, name: str, serve: Callable[[], Awaitable[None]]) -> Service:
        return Service(name, serve, self.clock, self.notifier.notify_status)

    def _wire_host(self, settings: Settings) -> None:
        state = settings.state_dir.resolve()
        self.supervisor = Supervisor()
        self.notifier = Notifier()
        self.workers = WorkerPool(self.settings, self.clock, self.notifier)
        self.leases = LeaseKeeper(self.store)
        self.spool = Spool(state / "spool")
        self.identity = Identity(self.agent, settings.identity, self.forge if settings.forge else None)
        self.mirror = Mirror(
            state / MIRROR,
            settings.swarm_url,
            branch=settings.repo.branch,
            push_url=settings.repo.url,
            authorization=self.forge.git_authorization,
            on_change=self.notifier.wake_arms,
        )
        self.branches = Branches(self.mirror, self.identity.author)
        self.projects = Projects(self.lean, self.mirror, self.clock, on_prepared=self.notifier.wake_arms)

    def _wire_ways_out(self, settings: Settings, writer: ForgeWriter, skipped: list[str] | None) -> None:
        """The two things that a dry run replaces: what writes, and what spends."""
        make_gateway = WriteGateway if skipped is None else partial(DryRunGateway, skipped=skipped)
        make_runner = Runner if skipped is None else partial(DryRunRunner, skipped=skipped)
        self.gateway: WriteGateway = make_gateway(settings, self.mirror, writer, self.store, self.identity, self.clock)
        self.runner: Runner = make_runner(
            settings=self.settings,
            providers=self.providers,
            store=self.store,
            spool=self.spool,
            clock=self.clock,
            on_paid_run_ended=self.notifier.wake_arms,
        )

    def _wire_goals(self, settings: Settings) -> None:
        self.records = RecordReader(self.mirror)
        self.catalogue = Catalogue(self.mirror)
        self.source: GoalSource = UnsorrySource(
            settings=settings, mirror=self.mirror, reader=self.records, catalogue=self.catalogue, agent=self.agent
        )
        self.claims: Claims = BranchClaims(
            settings=self.settings,
            mirror=self.mirror,
            gateway=self.gateway,
            store=self.store,
            clock=self.clock,
            agent=self.agent,
        )

    def _wire_core(self, settings: Settings) -> None:
        reader = CommitOnly() if settings.only_maintains else self.source
        self.view = RepoView(self.mirror, self.forge, reader, on_change=self.notifier.wake_arms)
        self.preconditions = Preconditions(self.settings, self.store, self.view, self.clock)
        self.prover_state = ProverState()
        self.workspaces = LeanWorkspaces(self.mirror, self.runner, self.lean.memory)
        self.health = Health(self.settings, self.supervisor, self.view, self.notifier)
        self.heartbeat = Heartbeat(
            clock=self.clock, notifier=self.notifier, store=self.store, leases=self.leases, health=self.health
        )
        self.watch_arm = WatchArm(
            settings=self.settings,
            clock=self.clock,
            notifier=self.notifier,
            store=self.store,
            forge=self.forge,
            identity=self.identity,
            view=self.view,
        )
        self._arm_basics = ArmBasics(
            settings=self.settings,
            clock=self.clock,
            notifier=self.notifier,
            workers=self.workers,
            preconditions=self.preconditions,
        )

    def _wire_landing(self, settings: Settings) -> None:
        live, clock, view, mirror, gateway = self.settings, self.clock, self.view, self.mirror, self.gateway
        self.entries = OutboxLeases(live, self.store, self.leases, clock)
        drafter = ChangeDrafter(view, self.source, self.projects, self.store, self.spool)
        self.publisher = OutboxPublisher(
            lands_directly=settings.lands_directly,
            is_from_fork=bool(settings.fork.upstream),
            clock=clock,
            entries=self.entries,
            drafter=drafter,
            source=self.source,
            mirror=mirror,
            gateway=gateway,
        )
        pulls = OwnPulls(settings=settings, view=view, source=self.source, forge=self.forge, gateway=gateway)
        opener = PullOpener(
            settings=live,
            clock=clock,
            view=view,
            source=self.source,
            entries=self.entries,
            drafter=drafter,
            publisher=self.publisher,
            pulls=pulls,
        )
        reconciler = PullReconciler(
            clock=clock,
            view=view,
            branches=self.branches,
            gateway=gateway,
            entries=self.entries,
            drafter=drafter,
            publisher=self.publisher,
            pulls=pulls,
            facts=PullFactsLoader(
                settings=live, clock=clock, view=view, mirror=mirror, branches=self.branches, forge=self.forge
            ),
        )
        self.governor = Governor(settings=live, clock=clock, view=view, forge=self.forge, identity=self.identity)
        self.dispatch_arm = DispatchArm(
            **self._arm_basics,
            store=self.store,
            view=view,
            publisher=self.publisher,
            opener=opener,
            reconciler=reconciler,
            pulls=pulls,
            others=OthersQueue(settings=live, clock=clock, view=view, mirror=mirror, pulls=pulls),
            governor=self.governor,
        )

    def _wire_proving(self) -> None:
        live, clock, store, spool, view = self.settings, self.clock, self.store, self.spool, self.view
        self.goal_states = states = GoalStates(store, spool, view)
        self.interruptions = Interruptions(live, clock)
        self.selection_facts = SelectionFactsLoader(
            settings=live,
            clock=clock,
            store=store,
            spool=spool,
            view=view,
            source=self.source,
            claims=self.claims,
            projects=self.projects,
            providers=self.providers,
            runner=self.runner,
            workers=self.workers,
            states=states,
            interruptions=self.interruptions,
        )
        claims = ClaimKeeper(
            settings=live,
            clock=clock,
            store=store,
            spool=spool,
            view=view,
            source=self.source,
            claims=self.claims,
            workers=self.workers,
        )
        asker = GoalAsker(
            settings=live, providers=self.providers, runner=self.runner, workspaces=self.workspaces, claims=claims
        )
        start_round = partial(
            Round,
            settings=live,
            store=store,
            spool=spool,
            view=view,
            providers=self.providers,
            states=states,
            asker=asker,
        )
        prover = GoalProver(
            settings=live,
            clock=clock,
            leases=self.leases,
            view=view,
            projects=self.projects,
            source=self.source,
            claims=claims,
            facts=self.selection_facts,
            states=states,
            start_round=start_round,
            results=GoalResults(clock=clock, store=store, spool=spool, identity=self.identity, states=states),
            publisher=self.publisher,
        )
        self.prove_arm = ProveArm(
            **self._arm_basics,
            store=store,
            view=view,
            facts=self.selection_facts,
            states=states,
            interruptions=self.interruptions,
            prover=prover,
            prover_state=self.prover_state,
            claims=claims,
            governor=self.governor,
            publisher=self.publisher,
        )

    def _wire_sourcing(self) -> None:
        live, clock, store, spool = self.settings, self.clock, self.store, self.spool
        self.sourcing_lease = SourcingLeaseKeeper(
            clock=clock, store=store, mirror=self.mirror, gateway=self.gateway, agent=self.agent
        )
        self.gate_facts = GateFactsLoader(
            settings=live,
            clock=clock,
            store=store,
            spool=spool,
            view=self.view,
            lease=self.sourcing_lease,
            prover_state=self.prover_state,
        )
        asker = CandidateAsker(
            settings=live,
            store=store,
            mirror=self.mirror,
            providers=self.providers,
            runner=self.runner,
            workspaces=self.workspaces,
        )
        self.admitter = Admitter(settings=live, store=store, catalogue=self.catalogue)
        self.sourcer = Sourcer(
            settings=live,
            clock=clock,
            store=store,
            spool=spool,
            workers=self.workers,
            projects=self.projects,
            facts=self.gate_facts,
            lease=self.sourcing_lease,
            asker=asker,
            admitter=self.admitter,
            publisher=self.publisher,
        )
        self.source_arm = SourceArm(
            **self._arm_basics, prover_state=self.prover_state, facts=self.gate_facts, sourcer=self.sourcer
        )

    def _wire_maintenance(self) -> None:
        live, clock, store, view, forge = self.settings, self.clock, self.store, self.view, self.forge
        self.items = ItemReader(store=store, view=view, forge=forge, identity=self.identity)
        self.job_transactions = JobTransactions(live)
        self.intake = Intake(
            settings=live,
            clock=clock,
            notifier=self.notifier,
            store=store,
            view=view,
            forge=forge,
            identity=self.identity,
            items=self.items,
            transactions=self.job_transactions,
        )
        writer = CommentWriter(store=store, forge=forge, gateway=self.gateway, identity=self.identity)
        self.item_sync = ItemSync(
            repo=forge.repo,
            clock=clock,
            store=store,
            leases=self.leases,
            items=self.items,
            writer=writer,
            transactions=self.job_transactions,
        )
        self.loop_facts = LoopFactsLoader(
            settings=live,
            clock=clock,
            store=store,
            view=view,
            forge=forge,
            gateway=self.gateway,
            branches=self.branches,
            items=self.items,
        )
        validator = Validator(
            settings=live,
            providers=self.providers,
            mirror=self.mirror,
            branches=self.branches,
            cache_root=self.lean.cache_root,
        )
        workspace = JobWorkspace(
            settings=live,
            spool=self.spool,
            mirror=self.mirror,
            providers=self.providers,
            runner=self.runner,
            validator=validator,
        )
        steps = StepRunner(
            settings=live,
            clock=clock,
            store=store,
            transactions=self.job_transactions,
            workspace=workspace,
            handlers=self._job_handlers(workspace, validator),
        )
        self.maintain_arm = MaintainArm(
            **self._arm_basics,
            store=store,
            forge=forge,
            leases=self.leases,
            runner=self.runner,
            intake=self.intake,
            sync=self.item_sync,
            workspace=workspace,
            steps=steps,
        )
        self.observer = Observer(
            settings=live,
            clock=clock,
            notifier=self.notifier,
            view=view,
            forge=forge,
            intake=self.intake,
            on_news=self.maintain_arm.wake.set,
        )

    def _job_handlers(self, workspace: JobWorkspace, validator: Validator) -> dict[JobStep, Handler]:
        live, forge, gateway, branches, items = self.settings, self.forge, self.gateway, self.branches, self.items
        pulls = JobPulls(self.mirror, forge, gateway)
        editor = PatchEditor(settings=live, branches=branches, workspace=workspace, validator=validator)
        diffs = Diffs(self.mirror)
        briefer = Briefer(forge=forge, identity=self.identity, branches=branches, items=items)
        reviews = ReviewHandler(
            settings=live,
            clock=self.clock,
            forge=forge,
            branches=branches,
            diffs=diffs,
            items=items,
            briefer=briefer,
            workspace=workspace,
            validator=validator,
        )
        merger = Merger(
            settings=live,
            clock=self.clock,
            store=self.store,
            view=self.view,
            identity=self.identity,
            gateway=gateway,
            branches=branches,
            facts=self.loop_facts,
            validator=validator,
        )
        loop = LoopHandler(
            settings=live,
            clock=self.clock,
            store=self.store,
            forge=forge,
            gateway=gateway,
            intake=self.intake,
            facts=self.loop_facts,
            merger=merger,
        )
        repairs = RepairHandler(
            settings=live,
            clock=self.clock,
            forge=forge,
            gateway=gateway,
            branches=branches,
            intake=self.intake,
            facts=self.loop_facts,
            briefer=briefer,
            editor=editor,
            replacer=Replacer(settings=live, forge=forge, gateway=gateway, branches=branches, pulls=pulls),
        )
        actions = ActionTaker(
            settings=live,
            store=self.store,
            forge=forge,
            gateway=gateway,
            intake=self.intake,
            items=items,
            sync=self.item_sync,
        )
        issue_jobs = IssueJobHandler(
            settings=live,
            view=self.view,
            branches=branches,
            diffs=diffs,
            items=items,
            briefer=briefer,
            workspace=workspace,
            editor=editor,
            actions=actions,
            pulls=pulls,
        )
        return {
            JobStep.REVIEW: reviews.review,
            JobStep.PLAN: issue_jobs.plan,
            JobStep.CARRY_OUT: issue_jobs.carry_out,
            JobStep.JUDGE: loop.judge,
            JobStep.REPAIR: repairs.repair,
            JobStep.DELIVER: repairs.deliver,
            JobStep.TRY_MERGE: merger.try_merge,
            JobStep.GIVE_UP: give_up,
        }

    def _wire_upkeep(self) -> None:
        self.upkeep_arm = UpkeepArm(
            settings=self.settings,
            clock=self.clock,
            notifier=self.notifier,
            workers=self.workers,
            store=self.store,
            spool=self.spool,
            mirror=self.mirror,
            lean=self.lean,
            chores=[self.goal_states.forget_proved],
            prunings=[ledger.prune, runs.prune, job_queue.prune, seen_events.prune],
        )

    def _wire_commands(self, settings: Settings, skipped: list[str] | None) -> None:
        live, store, view, supervisor = self.settings, self.store, self.view, self.supervisor
        acknowledge = Acknowledger(supervisor, self.notifier)
        self.reporter = StatusReporter(
            settings=live,
            clock=self.clock,
            supervisor=supervisor,
            health=self.health,
            store=store,
            view=view,
            forge=self.forge,
            workers=self.workers,
            providers=self.providers,
            runner=self.runner,
        )
        self.lifecycle = Lifecycle(
            settings=live,
            supervisor=supervisor,
            notifier=self.notifier,
            workers=self.workers,
            preconditions=self.preconditions,
            providers=self.providers,
            watch_arm=self.watch_arm,
            acknowledge=acknowledge,
        )
        stock = StockTaker(
            settings=live, supervisor=supervisor, view=view, watch_arm=self.watch_arm, prove_arm=self.prove_arm
        )
        goal_explainer = GoalExplainer(
            settings=live, source=self.source, facts=self.selection_facts, governor=self.governor, arm=self.prove_arm
        )
        item_explainer = ItemExplainer(store=store, facts=self.loop_facts, arm=self.maintain_arm)
        explainer = Explainer(
            settings=live,
            store=store,
            view=view,
            stock=stock,
            goals=goal_explainer,
            source_arm=self.source_arm,
            gate_facts=self.gate_facts,
            explain_item=item_explainer.explain if settings.maintain else None,
        )
        proving = ProveCommand(
            supervisor=supervisor,
            notifier=self.notifier,
            view=view,
            facts=self.selection_facts,
            states=self.goal_states,
            explainer=goal_explainer,
            watch_arm=self.watch_arm,
            prove_arm=self.prove_arm,
            dispatch_arm=self.dispatch_arm,
            awaits_main=skipped is None,
        )
        waiter = PublicationWaiter(
            store=store, notifier=self.notifier, publisher=self.publisher, dispatch_arm=self.dispatch_arm
        )
        adder = GoalAdder(
            settings=live,
            supervisor=supervisor,
            store=store,
            view=view,
            watch_arm=self.watch_arm,
            projects=self.projects,
            admitter=self.admitter,
            waiter=waiter,
        )
        sourcing = SourceCommand(settings=live, stock=stock, arm=self.source_arm, sourcer=self.sourcer, waiter=waiter)
        retrier = Retrier(
            view=view,
            states=self.goal_states,
            entries=self.entries,
            interruptions=self.interruptions,
            projects=self.projects,
            acknowledge=acknowledge,
        )
        reporting = Reporting(settings, store, view)
        pauser = Pauser(live, store, acknowledge)
        jobs = JobCommands(
            settings=live, store=store, acknowledge=acknowledge, intake=self.intake, transactions=self.job_transactions
        )
        by_name: dict[str, Callable[..., Awaitable[Report]]] = {
            "status": self.reporter.status,
            "goals": reporting.goals,
            "runs": reporting.runs,
            "explain": explainer.explain,
            "prove": proving.prove,
            "goals_add": adder.add,
            "source": sourcing.source,
            "job_add": jobs.add,
            "job_list": jobs.list,
            "job_show": jobs.show,
            "job_cancel": jobs.cancel,
            "pause": pauser.pause,
            "resume": pauser.resume,
            "retry": retrier.retry,
            "drain": self.lifecycle.drain,
            "reload": self.lifecycle.reload,
        }
        self.commands = Commands(by_name, skipped)


@contextlib.asynccontextmanager
async def _open_store(settings: Settings, clock: Clock) -> AsyncIterator[Store]:
    state = settings.state_dir.resolve()
    if settings.store.url and (state / SQLITE_FILE).exists():
        raise ConfigError(f"store.url: {state / SQLITE_FILE} holds this host's work; run `swarmd store move` first")
    agent = await agent_id(settings.identity, state)
    async with open_store(store_url(settings.store, state), clock, agent, settings.store.lease_seconds) as store:
        yield store


@contextlib.asynccontextmanager
async def _settings_for_a_dry_run(settings: Settings) -> AsyncIterator[Settings]:
    """A dry run has a state folder and a store of its own, so that it leaves no trace and can run beside the daemon.

    It leaves other agents' branches and the webhook's port to that daemon.
    """
    async with scratch_folder() as folder:
        real = settings.state_dir
        with contextlib.suppress(OSError):  # it only saves fetching everything again
            await anyio.to_thread.run_sync(shutil.copytree, real / MIRROR, folder / MIRROR)
        with contextlib.suppress(OSError):
            shutil.copy(real / "agent-id", folder)
        changes = {
            "state_dir": folder,
            "store": config.StoreSettings(),
            "dispatch": settings.dispatch.model_copy(update={"others": False}),
            "maintain": settings.maintain and settings.maintain.model_copy(update={"webhook_port": None}),
        }
        yield settings.model_copy(update=changes)
