"""An opted-in pull request: does what the merge gate decides."""

from dataclasses import replace

from swarmd.arms.maintain.inquiry import Inquiry
from swarmd.arms.maintain.turn import Next, Turn
from swarmd.forge.protocol import Behind, HeadMoved, NotYet, Pull, Refused
from swarmd.jobs.gate import AskReview, Decision, Facts, Finish, Halt, Merge, Repair, Wait
from swarmd.jobs.progress import JobState
from swarmd.jobs.routing import review_request
from swarmd.store import jobs

LAG_SECONDS = 60  # a forge shows a push, or works out a conflict, this much later at most
QUICK_RETRIES = 8


def lagging(turn: Turn, pull: Pull) -> Next | None:
    """A wait, while the forge may still be showing the head that a push has replaced."""
    head, since = turn.progress.replaced
    age = turn.parts.clock.now() - since
    if pull.open and pull.head_sha == head and age < LAG_SECONDS:
        return Next(JobState.ACTING, "the forge has yet to show the push", max(age, 0.25))
    return None


async def tend(turn: Turn) -> Next:
    inquiry = await Inquiry.open(turn.intake, turn.job)
    inquiry.unapproved = turn.progress.unapproved
    decision = await inquiry.decide(turn.branches)
    if turn.job.mode == "plan":
        return Next(JobState.DONE, f"the gate would decide {type(decision).__name__}: {decision.reason}")
    if step := lagging(turn, inquiry.pull):
        return step
    if turn.progress.waiting[0] != inquiry.facts.pull.version:
        turn.note(waiting=(inquiry.facts.pull.version, turn.parts.clock.now()))
    turn.note(unapproved=inquiry.unapproved)
    if isinstance(decision, Merge):
        return await _merge(turn, inquiry, decision.sha)
    return _step_for(decision, turn, inquiry.facts)


async def _merge(turn: Turn, inquiry: Inquiry, sha: str) -> Next:
    trailers = "".join(f"Co-authored-by: {author}\n" for author in turn.job.co_authors)
    try:
        await turn.parts.door.merge(inquiry.pull, sha, turn.lease, trailers)
    except Refused as refusal:
        await turn.branches.mirror.fetch()  # the base may have moved into a conflict
        turn.note(refusals=turn.progress.refusals + 1)
        if isinstance(refusal, HeadMoved | NotYet) and turn.progress.refusals <= QUICK_RETRIES:
            return Next(JobState.ACTING, f"the forge is not ready: {refusal}", 0.1 * 2**turn.progress.refusals)
        wait = Wait(f"the forge will not merge it: {refusal}", "whatever the forge asks for")
        return _step_for(await inquiry.decide_as_behind() if isinstance(refusal, Behind) else wait, turn, inquiry.facts)
    return Next(JobState.DONE, f"merged {sha[:10]}")


def _step_for(decision: Decision, turn: Turn, facts: Facts) -> Next:
    job, poll = turn.job, turn.parts.settings.repo.poll_seconds
    match decision:
        case AskReview(reason):
            wanted = review_request(job.repo, turn.number, job.instructions, may_comment=job.may("comment"))
            turn.note(refusals=0)
            step = Next(JobState.WAITING, f"Reviewing, since {reason}", poll, is_news=True)
            return replace(step, then=lambda tx: jobs.enqueue(tx, wanted))
        case Repair(reason):
            turn.note(repair=decision, request=facts.record.request, change=None)
            return Next(JobState.QUEUED, f"Repairing, since {reason}", is_news=True)
        case Finish(reason, opts_out):
            step = Next(JobState.DONE, reason, yields_to_news=True)
            return replace(step, amend=lambda old: replace(old, is_opted_out=opts_out))
        case Halt(reason):
            return Next(JobState.FAILED, reason, yields_to_news=True)
    waited = turn.parts.clock.now() - turn.progress.waiting[1]
    if waited > turn.rules.wait_seconds:
        return Next(JobState.FAILED, f"{decision.reason}, and it has waited too long (maintain.wait_seconds)")
    is_passing = facts.is_under_review or facts.record.proposed or not facts.record.is_labelled
    wait = min(max(poll, waited / 10), 30 * poll)
    return Next(JobState.WAITING, f"Waiting, since {decision.reason}", wait, is_news=not is_passing)
