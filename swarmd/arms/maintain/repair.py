"""Repairs an opted-in pull request, and delivers the result to its branch or to a replacement."""

from dataclasses import replace

from swarmd.arms.maintain import editing
from swarmd.arms.maintain.inquiry import Inquiry
from swarmd.arms.maintain.loop import lagging
from swarmd.arms.maintain.turn import GiveUp, Next, Turn
from swarmd.forge.protocol import CheckState, LineComment, Pull, Review, ReviewDecision
from swarmd.jobs import gate, guards
from swarmd.jobs.gate import Repair
from swarmd.jobs.progress import JobState, Patch, Stage
from swarmd.jobs.record import Record
from swarmd.jobs.text import co_author, one_line, quoted
from swarmd.publish.job_branches import Pushed, branch_for
from swarmd.runtime.secrets import redact

LOG_TAIL, MOST_LOGS = 12_000, 5


def _superseded(turn: Turn, reason: str) -> Next:
    """Back to the gate at once, at no cost in attempts or repairs."""
    turn.note(repair=None, change=None)
    return Next(JobState.ACTING, reason)


async def _inquire(turn: Turn, order: Repair) -> tuple[Inquiry, str]:
    """Also gives why the repair is no longer wanted, if so."""
    inquiry = await Inquiry.open(turn.intake, turn.job)
    await inquiry.learn_auto_merge()
    if objection := inquiry.objection:
        return inquiry, objection.reason
    if not inquiry.facts.job.may("fix"):
        return inquiry, "the job may no longer fix it"
    return inquiry, "" if inquiry.pull.head_sha == order.head else "its head has moved"


def _held(turn: Turn, order: Repair, inquiry: Inquiry) -> Next | None:
    """A wait that keeps the repair, for what a person may lift."""
    objection, facts = inquiry.objection, inquiry.facts
    if facts.pull.head != order.head or not isinstance(objection, gate.Wait):
        return None
    if turn.parts.clock.now() - turn.progress.waiting[1] >= turn.rules.wait_seconds:
        raise GiveUp(f"{objection.reason}, and it has waited too long (maintain.wait_seconds)")
    wait = 30 * turn.parts.settings.repo.poll_seconds
    return Next(JobState.WAITING, f"its repair is held, since {objection.reason}", wait, is_news=facts.pull.auto_merge)


async def repair(turn: Turn, order: Repair) -> Next:
    inquiry, objection = await _inquire(turn, order)
    if turn.progress.change and (held := _held(turn, order, inquiry)):
        return held
    if objection:
        return _superseded(turn, objection)
    facts, pull = inquiry.facts, inquiry.pull
    await turn.branches.fetch_head(pull.number, order.head)
    change = turn.progress.change or await editing.keep(turn, await _start(turn, order))
    if change.stage is not Stage.READY:
        forge, review = turn.parts.forge, facts.record.review
        failed = [check for check in await inquiry.checks() if check.state is CheckState.FAILED]
        logs = [(check, redact(await forge.check_log(check) or "")[-LOG_TAIL:]) for check in failed[:MOST_LOGS]]
        remarks: list[Review | LineComment] = [
            *await forge.reviews(pull.number),
            *await forge.line_comments(pull.number),
        ]
        writers = {author for author in {remark.author for remark in remarks} if await forge.can_write(author)}
        await editing.finish(
            turn,
            change,
            items=[(facts.pull, [], "")],
            order=order,
            request=turn.progress.request,
            review=review if review and review.head == order.head else None,
            logs=logs,
            remarks=[remark for remark in remarks if remark.author in writers and remark.body],
        )
    return Next(JobState.ACTING, "its repair is stored, and not yet pushed")


async def _start(turn: Turn, order: Repair) -> Patch:
    branches, head = turn.branches, order.head
    await branches.mirror.fetch()
    base, fork_point = branches.tip, await branches.fork_point(head)
    stage = Stage.EDIT if order.edits else Stage.READY
    if not order.rebases or fork_point == base:
        return Patch(head, fork_point, head, (head,), head, stage)
    turn.stage("rebasing")
    if rebased := await branches.rebased(head, base):
        return Patch(head, base, rebased, (rebased,), rebased, stage)
    tree, conflicts = await branches.merged(head, base)
    merge = await branches.commit(tree, [head, base], f"Merge {branches.mirror.branch}")
    if protected := guards.protected_paths(conflicts, turn.rules):
        raise GiveUp(f"it conflicts in {protected[0]}, which is protected (maintain.protected_paths)")
    parents = (head, base) if conflicts else (merge,)
    return Patch(head, base, merge, parents, merge, Stage.EDIT if conflicts else stage, conflicts)


async def deliver(turn: Turn, order: Repair, change: Patch) -> Next:
    def counted(record: Record) -> Record:
        request = None if record.request == turn.progress.request else record.request
        vouched = change.commit if record.vouched == order.head else record.vouched
        return replace(record, repaired=(*record.repaired, order.head), request=request, vouched=vouched)

    await turn.intake.catch_up(turn.number)
    inquiry, objection = await _inquire(turn, order)
    if held := _held(turn, order, inquiry):
        return held
    if change.stage is not Stage.READY:  # it was held before it was finished
        return Next(JobState.QUEUED, "its repair goes on")
    pull = inquiry.pull
    if change.commit == order.head:
        return replace(_superseded(turn, "the repair changed nothing"), amend=counted)
    if pull.head_sha != change.commit:
        branch = branch_for(turn.job.cluster_id, change.commit)
        new = await turn.pusher.opened_from(branch) if turn.progress.replacement else None
        turn.note(replacement=bool(new))
        if objection and not new:
            return _superseded(turn, objection)
        await turn.branches.fetch_head(pull.number, order.head)
        await editing.restore(turn, change)
        if new:
            return await _hand_over(turn, pull, new, change, may_close=not objection)
        if (pushed := await turn.pusher.update(pull, change.commit, order.head)) is Pushed.UNWRITABLE:
            if new := await _open_replacement(turn, pull, change, branch):
                return await _hand_over(turn, pull, new, change, may_close=True)
            return Next(JobState.DONE, "a dry run opens no pull request")
        if pushed is Pushed.LOST_RACE:  # the repair stays until the forge shows another head, or it would be made again
            if turn.progress.replaced[0] != order.head:
                turn.note(replaced=(order.head, turn.parts.clock.now()))
            if step := lagging(turn, pull):
                return step
            raise GiveUp("its branch is gone, or is not at the head that the forge shows")
    turn.note(replaced=(order.head, turn.parts.clock.now()))
    return replace(_superseded(turn, f"Pushed {change.commit[:10]}"), amend=counted, is_news=True)


async def _open_replacement(turn: Turn, pull: Pull, change: Patch, branch: str) -> Pull | None:
    if not turn.job.may("raise_pr"):
        raise GiveUp("its branch cannot be written, and the job may not open a replacement")
    # On a branch of the repository itself, a stranger's workflow would run with the repository's secrets.
    if protected := guards.protected_paths(await turn.branches.modes(change.base, change.commit), turn.rules):
        raise GiveUp(f"its branch cannot be written, and a replacement would carry its change to {protected[0]}")
    await turn.save(replacement=True)
    body = f"Replaces #{pull.number} by {one_line(pull.author)}, whose branch cannot be written.\n\n{quoted(pull.body)}"
    return await turn.pusher.open(branch, change.commit, one_line(pull.title, 200), body)


async def _hand_over(turn: Turn, pull: Pull, new: Pull, change: Patch, may_close: bool) -> Next:
    # Each replacement has a new budget, so a chain of them would have none.
    job, branches, parts = replace(turn.job, actions=turn.job.actions - {"raise_pr"}), turn.branches, turn.parts
    is_by_maintainer = await parts.forge.can_write(pull.author)
    if await parts.forge.review_decision(pull) is ReviewDecision.CHANGES_REQUESTED:
        job = replace(job, actions=job.actions - {"merge"})  # the replacement does not carry that objection
    if may_close and not guards.against_closing(pull.number, is_by_maintainer, job, turn.rules):
        await parts.door.close(pull.number, f"replaced by #{new.number}", turn.lease)
    authors = tuple(co_author(*each) for each in (await branches.authors(change.base, change.origin))[:20])
    heir = replace(job, cluster_id=f"pull-{new.number}", candidates=(new.number,), expected_head="", co_authors=authors)
    reason = f"its branch cannot be written, so pull request {new.number} replaces it"
    return Next(JobState.DONE, reason, then=turn.following(heir, change.commit))
