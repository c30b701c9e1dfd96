"""Runs a provider: reserves its spend first, keeps what it wrote, and pauses it when its service is out."""

import contextlib
import json
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import anyio
import structlog

from swarmd.config import BudgetSettings, LiveSettings
from swarmd.errors import Outage, WorkError
from swarmd.providers.base import Assignment, Ending, Outcome, Provider, Request, Task, Workspace
from swarmd.providers.output import cleaned, spoken, written
from swarmd.providers.registry import Providers
from swarmd.providers.transcripts import Transcript
from swarmd.runtime.backoff import backoff
from swarmd.runtime.blocked import Blocked, Cause
from swarmd.runtime.clock import DAY, Clock
from swarmd.runtime.files import folder_bytes, remove_tree, scratch_folder
from swarmd.runtime.logs import log
from swarmd.runtime.process import MB
from swarmd.runtime.secrets import redact
from swarmd.runtime.tasks import alongside
from swarmd.store import budget, runs
from swarmd.store.budget import Charge, Metering, OverBudget, Usage
from swarmd.store.database import Store, Transaction
from swarmd.store.pauses import Pause, operator_pauses, provider_outages
from swarmd.store.runs import new_run_id
from swarmd.store.spool import Proposal, Spool

WEIGHING_SECONDS = 20
MARKER = "run.json"


class Unavailable(Outage):
    """The provider cannot run now. That costs the work nothing."""

    def __init__(self, blocked: Blocked) -> None:
        super().__init__(blocked.reason, blocked.until)
        self.blocked = blocked


class OverCap(WorkError):
    """This goal or job has had all that may be spent on it."""


@dataclass(frozen=True)
class RunResult:
    """The proposal is in the spool until the caller has judged it. Its output is empty when there was none."""

    outcome: Outcome
    proposal: Proposal


@dataclass(kw_only=True)
class Runner:
    settings: LiveSettings
    providers: Providers
    store: Store
    spool: Spool
    clock: Clock
    on_paid_run_ended: Callable[[], None]  # which may have freed budget

    @contextlib.asynccontextmanager
    async def workspace(self, output: str, readable: Sequence[Path] = ()) -> AsyncIterator[Workspace]:
        """Makes an empty workspace, which goes with all that was left in it when the block ends."""
        async with scratch_folder(self.settings.current.scratch) as folder:
            root, private = folder / "workspace", folder / "private"
            (root / output).parent.mkdir(parents=True)
            private.mkdir()
            yield Workspace(root, root / output, private, readable)
        await self.spool.flush()

    def blocked_providers(self, tx: Transaction) -> dict[str, Blocked]:
        """Why each provider cannot start a run now, for those that cannot."""
        paused, outages = operator_pauses.all(tx), provider_outages.all(tx)
        blocked = {}
        for name, provider in self.providers.by_name.items():
            resume, outage = f"`swarmd resume {name}`", outages.get(name)
            if name in paused:
                blocked[name] = Blocked(f"{name} is paused by the operator", resume)
            elif outage and outage.holds(tx.now):
                until = tx.on_own_clock(outage.until)
                blocked[name] = Blocked(f"{name} is paused: {outage.reason}", resume, until, Cause.OUTAGE)
            elif over := runs.over_cap(tx, self._reservation(provider, budget.allowance(self._caps)), self._caps, None):
                blocked[name] = _waiting_for_budget(tx, name, over)
        return blocked

    async def run(self, name: str, work: Assignment) -> RunResult:
        """Runs the provider once. Raises `Unavailable` or `OverCap` where it cannot start, or its service is out."""
        provider = self.providers[name]
        run = runs.NewRun(new_run_id(self.clock.now()), work.task, work.subject, name, work.task is not Task.SOURCE)
        allowance = await self.store.run(self._reserve, run, provider)
        started = self.clock.monotonic()
        marker = work.workspace.private.with_name(MARKER)  # for `salvage`, and out of the provider's reach
        marker.write_text(json.dumps([work.task, work.subject, run.id, name, str(work.workspace.output)]))
        outcome = None
        try:
            with structlog.contextvars.bound_contextvars(run=run.id, provider=name):
                outcome = await self._supervised(provider, work, run.id, allowance)
        finally:
            with anyio.CancelScope(shield=True):
                proposal = Proposal(run.id, name, "", self.clock.monotonic() - started)
                outcome, proposal = await self._collect(work, outcome, proposal)
                if proposal.output and not provider.is_built_in:
                    await self.spool.put(work.task, work.subject, proposal)
                marker.unlink()
                # Without the store the reservation stands, which errs on the safe side.
                with contextlib.suppress(Outage), structlog.contextvars.bound_contextvars(run=run.id):
                    await self.store.run(self._settle, run, provider, outcome)
                if not provider.is_built_in:
                    self.on_paid_run_ended()
        assert outcome
        proposal = await self._or_what_passed(work, proposal)
        if outcome.ending.is_outage and not proposal.output:
            blocked = await self.store.run(self.blocked_providers)
            raise Unavailable(blocked.get(name) or Blocked(outcome.detail))
        return RunResult(outcome, proposal)

    @property
    def _caps(self) -> BudgetSettings:
        return self.settings.current.budget

    async def salvage(self) -> None:
        """After a crash: keeps whatever the runs that were cut short had written, and clears their workspaces."""
        for marker in self.settings.current.scratch.glob(f"*/{MARKER}"):
            with contextlib.suppress(ValueError, WorkError):
                task, subject, run_id, name, output = json.loads(marker.read_bytes())
                if text := written(Path(output)):
                    await self.spool.put(task, subject, Proposal(run_id, name, self._cleaned(text, marker.parent)))
        await anyio.to_thread.run_sync(remove_tree, self.settings.current.scratch)
        await self.spool.flush()

    async def _supervised(self, provider: Provider[Any], work: Assignment, run_id: str, allowance: Usage) -> Outcome:
        async def limit_disk() -> None:
            while True:
                await anyio.sleep(WEIGHING_SECONDS)
                if await anyio.to_thread.run_sync(folder_bytes, work.workspace.root.parent) > limit * MB:
                    group.cancel_scope.cancel()

        limit = self.settings.current.disk.workspace_mb
        if not provider.is_built_in:
            what = "new goals" if work.task is Task.SOURCE else work.subject
            log.info("run.started", message=f"Asking {provider.name} to {work.task} {what}.")
        with Transcript(self.settings.current.state_dir, run_id) as transcript:
            if work.prompt:
                transcript.add(work.prompt)
            request = Request(
                sandbox=self.providers.sandbox,
                clock=self.clock,
                allowance=allowance,
                transcript=transcript.add,
                **vars(work),
            )
            async with alongside(limit_disk) as group:
                return await provider.run(request)
        return Outcome(Ending.FAILED, f"its workspace grew past {limit} MB (disk.workspace_mb)")

    async def _collect(
        self, work: Assignment, outcome: Outcome | None, proposal: Proposal
    ) -> tuple[Outcome | None, Proposal]:
        """Reads what the run has left. `outcome` is None for a run that was stopped."""
        try:
            text = await anyio.to_thread.run_sync(written, work.workspace.output)
        except WorkError as error:
            return outcome and replace(outcome, ending=Ending.FAILED, detail=str(error)), proposal
        if outcome is None and work.workspace.lean:  # there is no time to see which of the two is the better
            text = work.workspace.lean.passed or text
        if outcome:
            outcome = replace(outcome, detail=redact(outcome.detail))
            proposal = replace(proposal, model=outcome.model, effort=outcome.effort)
            if not (text or outcome.ending.is_outage):
                text = await anyio.to_thread.run_sync(spoken, outcome.text, work.workspace.output.suffix)
        text = await anyio.to_thread.run_sync(self._cleaned, text, work.workspace.root.parent)
        return outcome, replace(proposal, output=text)

    async def _or_what_passed(self, work: Assignment, proposal: Proposal) -> Proposal:
        """Falls back on an answer that passed its check during the run, if the run has since lost or spoilt it."""
        passed = work.workspace.lean and await work.workspace.lean.better_than(proposal.output)
        if not passed:
            return proposal
        proposal = replace(proposal, output=self._cleaned(passed, work.workspace.root.parent))
        await self.spool.put(work.task, work.subject, proposal)
        return proposal

    def _cleaned(self, text: str, folder: Path) -> str:
        return cleaned(text, [folder / "workspace", self.settings.current.state_dir, self.settings.current.cache])

    def _metering(self, provider: Provider[Any]) -> Metering:
        return provider.metering(self.settings.current.prove.model)

    def _reservation(self, provider: Provider[Any], allowance: Usage) -> Charge:
        return budget.reservation(self._metering(provider), provider.most_used(allowance))

    def _reserve(self, tx: Transaction, run: runs.NewRun, provider: Provider[Any]) -> Usage:
        """Records the run with the most that it may cost, and returns its own cap."""
        if blocked := self.blocked_providers(tx).get(provider.name):
            raise Unavailable(blocked)
        is_capped = run.capped_by_subject and self._metering(provider) is not Metering.FREE
        allowance = budget.allowance(self._caps, runs.spent_on(tx, run.subject) if is_capped else None)
        if over := runs.reserve(tx, run, self._reservation(provider, allowance), self._caps):
            raise OverCap(over.reason) if over.per_goal else Unavailable(_waiting_for_budget(tx, provider.name, over))
        return allowance

    def _settle(self, tx: Transaction, run: runs.NewRun, provider: Provider[Any], outcome: Outcome | None) -> None:
        if outcome is None:
            return runs.settle(tx, run.id, None, outcome="killed")
        usage, detail = outcome.usage, outcome.detail[:2000]
        charged = budget.charge(self._metering(provider), usage) if usage else None
        if usage == Usage() and not outcome.counts_against_the_work:
            charged = Charge()
        if outcome.ending.is_outage:
            self._pause(tx, provider.name, outcome, detail)
        else:
            provider_outages.drop(tx, provider.name)
        reported = {"usd": usage.usd, "tokens": usage.tokens} if usage else {}
        facts = {"outcome": outcome.ending.value, "detail": detail, "model": outcome.model, "effort": outcome.effort}
        return runs.settle(tx, run.id, charged, **facts, **reported)

    def _pause(self, tx: Transaction, name: str, outcome: Outcome, detail: str) -> None:
        earlier = provider_outages.get(tx, name) or Pause("", 0)
        if earlier.holds(tx.now) and not outcome.resets_at:
            return  # parallel runs meet the same outage
        first, most = (30, 3600) if outcome.ending is Ending.TRANSPORT else (300, 6 * 3600)
        until = tx.now + backoff(earlier.failures + 1, first, most)
        if outcome.resets_at and outcome.resets_at > tx.now:
            until = min(outcome.resets_at, tx.now + 32 * DAY)
        provider_outages.put(tx, name, Pause(f"{outcome.ending}: {detail[:300]}", until, earlier.failures + 1))
        log.warning("provider.paused", message=f"Pausing {name} for {until - tx.now:.0f} s: {detail}", provider=name)


def _waiting_for_budget(tx: Transaction, name: str, over: OverBudget) -> Blocked:
    return Blocked(f"{name} is waiting: {over.reason}", over.remedy, tx.on_own_clock(over.until))
