"""The step that does what the policy decides about an opted-in pull request."""

from dataclasses import dataclass, replace

from swarmd.config import LiveSettings
from swarmd.forge.protocol import Behind, HeadMoved, NotYet, Pull, Refused
from swarmd.gateway.writes import WriteGateway
from swarmd.git.branches import Branches
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.intake import Intake
from swarmd.maintenance.loop_facts import LoopFactsLoader, PullReading
from swarmd.maintenance.loop_policy import AskReview, Decision, Finish, Halt, LoopFacts, Repair
from swarmd.maintenance.progress import JobProgress, Since
from swarmd.maintenance.routing import review_request
from swarmd.maintenance.states import JobState, Transition
from swarmd.merging.policy import Merge, refused_merge
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.clock import Clock

LAG_SECONDS = 60  # a forge shows a push, or works out a conflict, this much later at most
QUICK_RETRIES = 8


def wait_for_push_to_show(progress: JobProgress, pull: Pull, now: float) -> Transition | None:
    """A short wait, while the forge may still be showing the head that a push has replaced."""
    age = now - progress.replaced.at
    if pull.open and pull.head_sha == progress.replaced.what and age < LAG_SECONDS:
        return Transition(JobState.ACTING, "the forge has yet to show the push", max(age, 0.25))
    return None


@dataclass(frozen=True, kw_only=True)
class LoopHandler:
    settings: LiveSettings
    clock: Clock
    gateway: WriteGateway
    branches: Branches
    intake: Intake
    facts: LoopFactsLoader

    async def judge(self, context: JobContext) -> Transition:
        decision, reading = await self._decide(context)
        if context.job.only_plans:
            name = "Wait" if isinstance(decision, Blocked) else type(decision).__name__
            return Transition(JobState.DONE, f"the gate would decide {name}: {decision.reason}")
        if lag := wait_for_push_to_show(context.progress, reading.pull, self.clock.now()):
            return lag
        waiting = context.progress.waiting
        if waiting.what != reading.facts.pull.version:
            waiting = Since(reading.facts.pull.version, self.clock.now())
        context.note(replace(context.progress, waiting=waiting, unapproved=reading.unapproved))
        if isinstance(decision, Merge):
            return await self._merge(context, reading, decision.sha)
        return self._transition_for(decision, context, reading.facts)

    async def _decide(self, context: JobContext) -> tuple[Decision, PullReading]:
        decision, reading = await self.facts.decide(await self.facts.load(context.job, context.progress.unapproved))
        if not isinstance(decision, Merge):
            return decision, reading
        # Last before a merge comes what a person can change in a moment: a command, a label, a push.
        await self.intake.catch_up(context.number)
        return await self.facts.decide(await self.facts.load_again(context.job, reading))

    async def _merge(self, context: JobContext, reading: PullReading, sha: str) -> Transition:
        trailers = "".join(f"Co-authored-by: {author}\n" for author in context.job.co_authors)
        try:
            await self.gateway.merge(reading.pull, sha, context.lease, trailers)
        except Refused as refusal:
            return await self._after_refusal(context, reading, refusal)
        return Transition(JobState.DONE, f"merged {sha[:10]}")

    async def _after_refusal(self, context: JobContext, reading: PullReading, refusal: Refused) -> Transition:
        await self.branches.fetch_main()  # the base may have moved into a conflict
        refusals = context.progress.refusals + 1
        context.note(replace(context.progress, refusals=refusals))
        if isinstance(refusal, HeadMoved | NotYet) and refusals <= QUICK_RETRIES:
            return Transition(JobState.ACTING, f"the forge is not ready: {refusal}", 0.1 * 2**refusals)
        decision: Decision = refused_merge(str(refusal))
        if isinstance(refusal, Behind):  # Gitea says that only when it refuses a merge
            facts = replace(reading.facts, pull=replace(reading.facts.pull, behind=True))
            decision, _ = await self.facts.decide(replace(reading, facts=facts))
        return self._transition_for(decision, context, reading.facts)

    def _transition_for(self, decision: Decision, context: JobContext, facts: LoopFacts) -> Transition:
        job = context.job
        match decision:
            case AskReview(reason):
                context.note(replace(context.progress, refusals=0))
                review = review_request(job.repo, context.number, job.instructions, may_comment=job.may("comment"))
                wait = self.settings.poll_seconds
                return Transition(JobState.WAITING, f"Reviewing, since {reason}", wait, is_news=True, review=review)
            case Repair(reason):
                context.note(replace(context.progress, repair=decision, request=facts.record.request, change=None))
                return Transition(JobState.QUEUED, f"Repairing, since {reason}", is_news=True)
            case Finish(reason, opts_out):
                return Transition(
                    JobState.DONE, reason, amend=lambda old: replace(old, is_opted_out=opts_out), yields_to_news=True
                )
            case Halt(reason):
                return Transition(JobState.FAILED, reason, yields_to_news=True)
        return self._wait(decision.reason, context, facts)

    def _wait(self, reason: str, context: JobContext, facts: LoopFacts) -> Transition:
        """Waits, with ever longer pauses between looks, and gives up in the end."""
        waited, poll = self.clock.now() - context.progress.waiting.at, self.settings.poll_seconds
        if waited > self.settings.maintain.wait_seconds:
            return Transition(JobState.FAILED, f"{reason}, and it has waited too long (maintain.wait_seconds)")
        is_brief = facts.is_under_review or facts.record.proposed or not facts.record.is_labelled
        pause = min(max(poll, waited / 10), 30 * poll)
        return Transition(JobState.WAITING, f"Waiting, since {reason}", pause, is_news=not is_brief)
