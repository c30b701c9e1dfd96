"""`swarmd explain`: what holds a goal, a pull request or sourcing, from the same decisions that the arms take."""

import difflib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

import anyio

from swarmd.config import LiveSettings
from swarmd.control.reports import ExplainReport
from swarmd.core.repo_view import RepoView
from swarmd.core.watch import WatchArm
from swarmd.errors import ConfigError
from swarmd.goals.snapshot import Goal, Snapshot
from swarmd.goals.source import GoalSource
from swarmd.goals.unsorry import titles
from swarmd.landing import outbox
from swarmd.landing.governor import Governor
from swarmd.landing.states import OutboxEntry
from swarmd.proving import selection
from swarmd.proving.arm import ProveArm
from swarmd.proving.facts import SelectionFactsLoader
from swarmd.proving.selection import Hold, Why
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.supervisor import StepResult, Supervisor
from swarmd.sourcing.arm import SourceArm
from swarmd.sourcing.cycle import SOURCE
from swarmd.sourcing.facts import SUBJECT, GateFactsLoader
from swarmd.store.database import Store

ExplainItem = Callable[[int], Awaitable[ExplainReport | None]]


def explanation(subject: str, state: str, why: Blocked) -> ExplainReport:
    return {"subject": subject, "state": state, "reason": why.reason, "release": why.remedy, "next_try": why.until}


@dataclass(frozen=True, kw_only=True)
class StockTaker:
    """Learns what the watch and prove arms would know, in a daemon where they are not running."""

    settings: LiveSettings
    supervisor: Supervisor
    view: RepoView
    watch_arm: WatchArm
    prove_arm: ProveArm

    async def take_stock(self) -> None:
        if not self.view.snapshot.commit:
            await self.watch_arm.poll()
        if self.prove_arm.name not in self.supervisor.arms and self.settings.current.prove.enabled:
            await self.prove_arm.assess()


@dataclass(frozen=True, kw_only=True)
class GoalExplainer:
    settings: LiveSettings
    source: GoalSource
    facts: SelectionFactsLoader
    governor: Governor
    arm: ProveArm

    async def explain(self, goal_id: str) -> ExplainReport:
        """Raises `ConfigError` where main has nothing of this goal."""
        facts, entries = await self.facts.load()
        goal = facts.snapshot.goals.get(goal_id)
        if goal is None:
            missing = self.source.why_missing(goal_id, facts.snapshot)
            if missing is None:
                raise _no_such_goal(goal_id, facts.snapshot)
            return explanation(goal_id, "set aside", missing)
        if held := selection.why_not_free(goal, facts):
            return self._held(goal, held, entries)
        if not self.settings.current.prove.enabled:
            return explanation(goal_id, "open", Blocked("the prove arm is off", "`prove.enabled = true`"))
        if blocked := await self.arm.blocked_reason() or await self.governor.before_claim(entries):
            return explanation(goal_id, StepResult.of(blocked).state.value, blocked)
        everything = facts.snapshot.open
        line = (await anyio.to_thread.run_sync(selection.choose, everything, facts, len(everything))).free
        place = f"it is number {line.index(goal) + 1} of {len(line)} in line"
        return explanation(goal_id, "ready", Blocked(place, "a free worker"))

    def _held(self, goal: Goal, held: Hold, entries: Sequence[OutboxEntry]) -> ExplainReport:
        blocked = held.blocked
        if work := self.arm.working.get(goal.id):
            blocked = replace(blocked, reason=work.stage)
        if blocked.until is None:
            next_look = next((entry.backoff.not_before for entry in entries if entry.subject == goal.id), None)
            blocked = replace(blocked, until=next_look or None)
        return explanation(goal.id, goal.status.value if held.why is Why.NOT_OPEN else held.why.value, blocked)


@dataclass(frozen=True, kw_only=True)
class Explainer:
    settings: LiveSettings
    store: Store
    view: RepoView
    stock: StockTaker
    goals: GoalExplainer
    source_arm: SourceArm
    gate_facts: GateFactsLoader
    explain_item: ExplainItem | None  # None where maintenance is off

    async def explain(self, subject: str) -> ExplainReport:
        await self.stock.take_stock()
        if subject == SUBJECT or (subject == SOURCE and subject not in self.view.snapshot.goals):
            return await self._sourcing()
        if subject.startswith("#") and subject[1:].isdecimal():
            number = int(subject[1:])
            as_job = await self.explain_item(number) if self.explain_item else None
            return as_job or await self._pull(number)
        return await self.goals.explain(subject)

    async def _sourcing(self) -> ExplainReport:
        arm = self.source_arm
        if not self.settings.current.sources:
            off = Blocked("it is switched off, or this is a fork", "`sourcing.enabled = true`")
            return explanation(SUBJECT, "off", off)
        if blocked := await arm.blocked_reason():
            return explanation(SUBJECT, StepResult.of(blocked).state.value, blocked)
        if arm.working:
            return explanation(SUBJECT, "busy", Blocked(arm.result.reason, "the end of that cycle"))
        if blocked := await arm.why_no_cycle(await self.gate_facts.at_hand()):
            return explanation(SUBJECT, "closed", blocked)
        return explanation(SUBJECT, "open", Blocked("nothing holds it; a cycle starts once a fresh fetch agrees"))

    async def _pull(self, number: int) -> ExplainReport:
        subject = f"#{number}"
        for entry in await self.store.run(outbox.entries):
            if entry.pull_number == number:
                needs_a_person = self.settings.current.fork.upstream or entry.backoff.problem
                remedy = "a maintainer" if needs_a_person else "its checks passing"
                return explanation(
                    subject, "ours", Blocked(entry.whereabouts, remedy, entry.backoff.not_before or None)
                )
        pull = self.view.state.pull(number)
        if pull is None:
            return explanation(subject, "not open", Blocked("there is no open pull request with that number"))
        reason = f"{pull.author} opened it, and swarmd leaves it alone"
        if held := titles.goals_of(pull) or ([SUBJECT] if titles.sourcing_in_flight([pull]) else []):
            reason += f"; it holds {', '.join(held)}"
        return explanation(subject, "not ours", Blocked(reason))


def _no_such_goal(goal_id: str, snapshot: Snapshot) -> ConfigError:
    alike = [other for other in snapshot.goals if other[:2] == goal_id[:2]][:2000]
    near = difflib.get_close_matches(goal_id, alike, 1)
    return ConfigError(f"there is no goal {goal_id} on main" + (f"; did you mean {near[0]}?" if near else ""))
