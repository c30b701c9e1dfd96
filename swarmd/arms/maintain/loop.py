"""An opted-in pull request: gathers the gate's facts, and does what it decides."""

from dataclasses import replace

from swarmd.arms.maintain.intake import Intake, rules_of
from swarmd.arms.maintain.turn import Next, Turn
from swarmd.forge.protocol import (
    Behind,
    Check,
    CheckState,
    HeadMoved,
    NotYet,
    Pull,
    Refused,
    ReviewDecision,
    unreported,
)
from swarmd.git.branches import Branches
from swarmd.jobs import gate
from swarmd.jobs.file import Intent, Job
from swarmd.jobs.gate import AskReview, Decision, Facts, Finish, Halt, Merge, Repair, Wait
from swarmd.jobs.progress import JobState
from swarmd.jobs.record import AUTOFIX, AUTOMERGE
from swarmd.jobs.routing import review_request
from swarmd.publish.job_comments import as_live
from swarmd.runtime.digest import digest
from swarmd.store import items, jobs
from swarmd.store.database import Transaction

LAG_SECONDS = 60  # a forge shows a push, or works out a conflict, this much later at most
APPROVAL_SECONDS = 3600


async def basics(intake: Intake, job: Job) -> tuple[Facts, Pull]:
    """The record is read first: a label that it calls set is then on the pull request, unless someone removed it."""

    def stored(tx: Transaction) -> tuple[bool, Job]:
        live = [
            entry.job
            for entry in jobs.live(tx, job.subject)
            if entry.job.mode == job.mode or entry.job.intent is Intent.REVIEW
        ]
        terms = next((each for each in live if each.intent is Intent.AUTOMERGE), job)  # a command may have changed them
        return any(each.intent is Intent.REVIEW for each in live), terms

    parts, number = intake.parts, job.item or 0
    is_under_review, job = await parts.store.run(stored)
    record = await parts.store.run(items.record, number)
    if job.mode == "plan":  # what would happen, were it carried out
        job = replace(job, mode="execute")
        record = replace(record, loop=AUTOMERGE if job.may("merge") else AUTOFIX, vouched=job.expected_head)
    pull = await parts.forge.pull(number)
    if parts.door.is_rehearsing:  # the label was only rehearsed
        record = replace(record, label="")
    return Facts(job, as_live(pull), record, parts.reader.mirror.branch, is_under_review), pull


async def with_auto_merge(intake: Intake, facts: Facts, pull: Pull) -> Facts:
    """For before a repair. Gitea takes a request of its own to tell."""
    return replace(facts, pull=replace(facts.pull, auto_merge=await intake.parts.forge.is_auto_merge_armed(pull)))


async def checks_of(intake: Intake, pull: Pull) -> list[Check]:
    ignored = rules_of(intake.parts).ignored_checks
    return [check for check in await intake.parts.forge.checks(pull.head_sha) if check.name not in ignored]


async def decide(
    intake: Intake, branches: Branches, job: Job, unapproved: tuple[str, str] = ("", ""), *, only_looks: bool = False
) -> tuple[Decision, Facts, Pull, tuple[str, str]]:
    """Each fact is fetched only once the gate has come as far as needing it. `unapproved` is a cache, given back."""
    forge, rules = intake.parts.forge, rules_of(intake.parts)
    facts, pull = await basics(intake, job)
    if gate.against_going_on(facts, rules) or facts.is_under_review or isinstance(gate.judge(facts, rules), AskReview):
        return gate.judge(facts, rules), facts, pull, unapproved
    checks, conflicts = await checks_of(intake, pull), False
    if not pull.mergeable:
        await branches.fetch_head(pull.number, pull.head_sha)
        conflicts = bool((await branches.merged(pull.head_sha, branches.tip))[1])
    states = CheckState.PASSED, CheckState.PENDING, CheckState.FAILED
    passed, pending, failed = (tuple(check.name for check in checks if check.state is state) for state in states)
    missing = unreported(await forge.required_checks(pull.base) - set(rules.ignored_checks), checks)
    facts = replace(facts, passed=passed, pending=(*pending, *missing), failed=failed, conflicts=conflicts)
    if isinstance(gate.judge(facts, rules), Repair):
        facts = await with_auto_merge(intake, facts, pull)
    if isinstance(gate.judge(facts, rules), Merge):
        # Asking costs quota, so a "no" stands for as long as the reviews are the same.
        hour = intake.parts.clock.now() // APPROVAL_SECONDS
        mark = digest(pull.head_sha, await forge.reviews(pull.number), hour)
        if unapproved[0] != mark:
            found = await forge.review_decision(pull)
            unapproved = ("", "") if found is ReviewDecision.SATISFIED else (mark, f"the forge says: {found}")
        facts = replace(facts, unapproved=unapproved[1])
    if isinstance(gate.judge(facts, rules), Merge):  # last, what a person can change in a moment
        if not only_looks:
            await intake.catch_up(pull.number)
        fresh, pull = await basics(intake, job)
        if fresh.pull.head == facts.pull.head:  # else the checks are another commit's
            fresh = replace(fresh, passed=passed)
        facts = fresh
    return gate.judge(facts, rules), facts, pull, unapproved


def lagging(turn: Turn, pull: Pull) -> Next | None:
    """A wait, while the forge may still be showing the head that a push has replaced."""
    head, since = turn.progress.replaced
    age = turn.parts.clock.now() - since
    if pull.open and pull.head_sha == head and age < LAG_SECONDS:
        return Next(JobState.ACTING, "the forge has yet to show the push", max(age, 0.25))
    return None


async def tend(turn: Turn) -> Next:
    now, poll = turn.parts.clock.now(), turn.parts.settings.repo.poll_seconds
    decision, facts, pull, unapproved = await decide(turn.intake, turn.branches, turn.job, turn.progress.unapproved)
    if turn.job.mode == "plan":
        return Next(JobState.DONE, f"the gate would decide {type(decision).__name__}: {decision.reason}")
    if step := lagging(turn, pull):
        return step
    version, since = turn.progress.waiting
    since = since if version == facts.pull.version else now
    turn.note(unapproved=unapproved, waiting=(facts.pull.version, since))
    if isinstance(decision, Merge):
        try:
            trailers = "".join(f"Co-authored-by: {author}\n" for author in turn.job.co_authors)
            await turn.parts.door.merge(pull, decision.sha, turn.lease, trailers)
            return Next(JobState.DONE, f"merged {decision.sha[:10]}")
        except Refused as refusal:
            await turn.branches.mirror.fetch()  # the base may have moved into a conflict
            turn.note(refusals=turn.progress.refusals + 1)
            if isinstance(refusal, HeadMoved | NotYet) and turn.progress.refusals <= 8:
                return Next(JobState.ACTING, f"the forge is not ready: {refusal}", 0.1 * 2**turn.progress.refusals)
            decision = Wait(f"the forge will not merge it: {refusal}", "whatever the forge asks for")
            if isinstance(refusal, Behind):
                facts = await with_auto_merge(turn.intake, facts, pull)
                decision = gate.judge(replace(facts, pull=replace(facts.pull, behind=True)), turn.rules)
    match decision:
        case AskReview(reason):
            wanted = review_request(
                turn.job.repo, pull.number, turn.job.instructions, may_comment=turn.job.may("comment")
            )
            turn.note(refusals=0)
            return Next(
                JobState.WAITING,
                f"Reviewing, since {reason}",
                poll,
                is_news=True,
                then=lambda tx: jobs.enqueue(tx, wanted),
            )
        case Repair(reason):
            turn.note(repair=decision, request=facts.record.request, change=None)
            return Next(JobState.QUEUED, f"Repairing, since {reason}", is_news=True)
        case Finish(reason, opts_out):
            return Next(
                JobState.DONE, reason, amend=lambda old: replace(old, is_opted_out=opts_out), yields_to_news=True
            )
        case Halt(reason):
            return Next(JobState.FAILED, reason, yields_to_news=True)
    if now - since > turn.rules.wait_seconds:
        return Next(JobState.FAILED, f"{decision.reason}, and it has waited too long (maintain.wait_seconds)")
    is_passing = facts.is_under_review or facts.record.proposed or not facts.record.is_labelled
    wait = min(max(poll, (now - since) / 10), 30 * poll)
    return Next(JobState.WAITING, f"Waiting, since {decision.reason}", wait, is_news=not is_passing)
