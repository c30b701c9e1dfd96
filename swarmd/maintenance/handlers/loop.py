"""The step that does what the policy decides about an opted-in pull request."""

from dataclasses import dataclass, replace
from functools import partial
from typing import assert_never

from swarmd.config import LiveSettings
from swarmd.forge.protocol import CheckState, Forge, Refused
from swarmd.gateway.writes import WriteGateway
from swarmd.maintenance import item_records, merge_line
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.decisions import (
    AskPerson,
    AskReview,
    Decision,
    Finish,
    Halt,
    InForgeQueue,
    InLine,
    LoopFacts,
    Repair,
    RerunJobs,
    UpdateBranch,
    Validate,
    Wait,
)
from swarmd.maintenance.handlers.merging import Merger
from swarmd.maintenance.intake import Intake
from swarmd.maintenance.item import ItemRecord
from swarmd.maintenance.loop_facts import LoopFactsLoader, PullReading
from swarmd.maintenance.progress import ExpectedChecks, Since
from swarmd.maintenance.routing import review_request
from swarmd.maintenance.states import CallForPerson, JobState, Transition, wait_for_push_to_show
from swarmd.merging.policy import Enqueue, Merge
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.clock import Clock
from swarmd.store.database import Store


@dataclass(frozen=True, kw_only=True)
class LoopHandler:
    settings: LiveSettings
    clock: Clock
    store: Store
    forge: Forge
    gateway: WriteGateway
    intake: Intake
    facts: LoopFactsLoader
    merger: Merger

    async def judge(self, context: JobContext) -> Transition:
        reading = await self.facts.load(context.job, context.progress)
        if context.job.only_plans:
            decision, _ = await self.facts.decide(reading)
            name = "Wait" if isinstance(decision, Wait) else type(decision).__name__
            return Transition(JobState.DONE, f"the gate would decide {name}: {decision.reason}")
        if lag := wait_for_push_to_show(context.progress, reading.pull, self.clock.now()):
            return lag
        if reading.updated_from:  # its status must be on the new head before the forge is asked whether it can merge
            return await self._after_update(context, reading)
        decision, reading = await self._decide(context, reading)
        facts = reading.facts
        version = facts.current_review.version if facts.current_review else facts.pull.version
        waiting = (
            context.progress.waiting if context.progress.waiting.what == version else Since(version, self.clock.now())
        )
        context.note(replace(reading.progress, waiting=waiting))
        if facts.record.enqueued and not isinstance(decision, InForgeQueue):
            await self.store.run(item_records.amend, context.number, ItemRecord.out_of_forge_queue)
        return await self._carry_out(decision, context, reading)

    async def _decide(self, context: JobContext, reading: PullReading) -> tuple[Decision, PullReading]:
        decision, reading = await self.facts.decide(reading)
        if isinstance(decision, InLine):
            place = await self.store.run(merge_line.join, context.number, self.settings.maintain.turn_seconds)
            decision, reading = await self.facts.decide(replace(reading, facts=replace(reading.facts, place=place)))
        may_have_merged = isinstance(decision, Halt) and reading.facts.record.enqueued
        if not (isinstance(decision, Merge | Enqueue) or may_have_merged or _awaits_forge(decision, reading.facts)):
            return decision, reading
        # Last before a merge comes what can change in a moment: a command, a label, a push, main.
        await self.intake.catch_up(context.number)
        return await self.facts.decide(await self.facts.load_again(context.job, reading))

    async def _carry_out(self, decision: Decision, context: JobContext, reading: PullReading) -> Transition:
        job, facts = context.job, reading.facts
        keeps_trying = isinstance(decision, UpdateBranch | Validate) or context.progress.rejections
        if (
            keeps_trying
            and not isinstance(decision, Finish | Halt)
            and (overdue := self._overdue(decision.reason, context))
        ):
            return overdue
        match decision:
            case Merge(sha):
                return await self.merger.merge(context, reading, sha)
            case Enqueue(sha):
                return await self.merger.enqueue(context, reading.pull, sha)
            case UpdateBranch(reason):
                return await self.merger.update(context, reading, reason)
            case Validate(reason):
                return self.merger.order_trial(context, reason)
            case RerunJobs(reason, runs):
                return await self._rerun(context, reason, runs, keeps_place=facts.place == 0)
            case AskReview(reason):
                context.note(replace(context.progress, refusals=0, rejections=0, updates=0))
                review = review_request(job.repo, context.number, job.instructions, may_comment=job.may("comment"))
                wait = self.settings.poll_seconds
                return Transition(JobState.WAITING, f"Reviewing, since {reason}", wait, is_shown=True, review=review)
            case Repair(reason):
                context.note(replace(context.progress, repair=decision, request=facts.record.request, change=None))
                return Transition(JobState.QUEUED, f"Repairing, since {reason}", is_shown=True)
            case Finish(reason, opts_out):
                if facts.pull.merged:
                    await self.merger.delete_own_branch(context, reading.pull)
                return Transition(
                    JobState.DONE, reason, amend=lambda old: replace(old, is_opted_out=opts_out), yields_to_news=True
                )
            case Halt(reason, remedy):
                halted = partial(replace, halted_on=(facts.pull.head, self.clock.now()))
                return Transition(JobState.FAILED, reason, remedy=remedy, amend=halted, yields_to_news=True)
            case Blocked() | InLine() | InForgeQueue() | AskPerson():
                return self._overdue(decision.reason, context) or self._wait(decision, context, facts)
        assert_never(decision)

    async def _after_update(self, context: JobContext, reading: PullReading) -> Transition:
        """Carries the review and the opt-in over to a clean update, and notes which checks it should get."""
        head, old_heads = reading.pull.head_sha, reading.updated_from
        earlier = [check for old in sorted(old_heads) for check in await self.facts.reported_checks(old)]
        names = {check.name for check in earlier if check.state is CheckState.PASSED}
        if context.progress.expected.head in old_heads:  # its own may never have started
            names.update(context.progress.expected.checks)
        context.note(replace(context.progress, expected=ExpectedChecks(tuple(sorted(names)), head, self.clock.now())))
        return Transition(
            JobState.ACTING,
            f"{head[:10]} only brings {reading.pull.base} in, so it keeps its review",
            amend=lambda record: record.after_update(old_heads, head),
            keeps_place=True,
        )

    async def _rerun(self, context: JobContext, reason: str, runs: tuple[int, ...], keeps_place: bool) -> Transition:
        """Has the forge run these again. One that it refuses counts as asked long ago, so a repair is next."""
        for run in runs:
            if run not in context.progress.reruns:
                asked_at = self.clock.now()
                try:
                    await self.gateway.rerun(context.number, run, context.lease)
                except Refused:
                    asked_at = 0
                context.note(replace(context.progress, reruns={**context.progress.reruns, run: asked_at}))
        if not any(context.progress.reruns[run] for run in runs):
            return Transition(JobState.ACTING, "the forge will not run its checks again")
        reason, wait = f"Running them again, since {reason}", self.settings.poll_seconds
        return Transition(JobState.WAITING, reason, wait, is_shown=True, keeps_place=keeps_place)

    def _overdue(self, reason: str, context: JobContext) -> Transition | None:
        if self.clock.now() - context.progress.waiting.at <= self.settings.maintain.wait_seconds:
            return None
        return Transition(JobState.FAILED, f"{reason}, and it has waited too long (maintain.wait_seconds)")

    def _wait(self, decision: Wait, context: JobContext, facts: LoopFacts) -> Transition:
        """Waits, with ever longer pauses between looks, unless others are waiting for this one."""
        poll = self.settings.poll_seconds * self.forge.quota().slowdown
        is_in_line = isinstance(decision, InLine)
        waited = 0 if is_in_line and facts.place == 0 else self.clock.now() - context.progress.waiting.at
        is_brief = facts.is_under_review or facts.record.proposed or not facts.record.is_labelled
        call = None
        if isinstance(decision, AskPerson):
            others = (facts.pull.author,) if decision.is_for_author else ()
            call = CallForPerson(
                f"This pull request needs you, since {decision.reason}", decision.remedy, others, facts.pull.head
            )
        return Transition(
            JobState.WAITING,
            f"Waiting, since {decision.reason}",
            wait=min(max(poll, waited / 10), 30 * poll),
            is_shown=not (is_brief or _awaits_forge(decision, facts)),
            keeps_place=is_in_line,
            call=call,
        )


def _awaits_forge(decision: Decision, facts: LoopFacts) -> bool:
    """Whether all that is missing is the forge's word that it can merge, which often comes with the next look."""
    return isinstance(decision, InLine) and facts.place == 0 and facts.base is not None
