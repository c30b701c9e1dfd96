"""The jobs that start from the default branch: an issue, a commit's finding, a cluster, or a clean-up."""

import re
from dataclasses import replace

from swarmd.arms.maintain import bench, editing
from swarmd.arms.maintain.review import of_others
from swarmd.arms.maintain.turn import GiveUp, Next, Turn
from swarmd.errors import Outage
from swarmd.forge.protocol import Comment, Gone
from swarmd.jobs import guards
from swarmd.jobs.file import Intent, Job
from swarmd.jobs.guards import Target
from swarmd.jobs.progress import JobState, Patch
from swarmd.jobs.record import Live
from swarmd.jobs.results import Action
from swarmd.jobs.routing import FIXING
from swarmd.jobs.text import one_line, quoted
from swarmd.publish.job_branches import branch_for
from swarmd.publish.job_comments import as_live
from swarmd.store import items

DIFF_LIMIT = 12_000
CLOSES = r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +#{}\b"


async def _read(turn: Turn, number: int) -> tuple[Live, list[Comment], str]:
    """The item, other people's comments on it, and a mark that changes with either."""
    comments = await of_others(turn, await turn.intake.catch_up(number))
    item = as_live(await turn.publisher.read(number))
    return item, comments, guards.drift_mark(item, (comment.body for comment in comments), turn.rules)


async def _against_implementing(turn: Turn, issue: Live) -> str | None:
    if issue.head:
        return "it is a pull request, not an issue"
    for pull in await turn.parts.pulls.refresh():
        if re.search(CLOSES.format(issue.number), f"{pull.title}\n{pull.body}"):
            return f"pull request {pull.number} is open for it"
    return guards.against_touching(issue, await turn.parts.store.run(items.record, issue.number), turn.rules)


async def plan(turn: Turn) -> Next:
    job, branches = turn.job, turn.branches
    may_edit = {"fix", "raise_pr"} <= job.actions and job.intent is not Intent.CLEANUP
    if job.intent in (Intent.IMPLEMENT, Intent.FINDING) and not may_edit and job.mode != "plan":
        raise GiveUp("it needs the actions fix and raise_pr, and allow_fix_pr: true")
    await branches.mirror.fetch()
    tip, shown, marks = branches.tip, [], {}
    for number in dict.fromkeys((*job.candidates, *job.canonical, *job.related)):
        try:
            item, comments, marks[number] = await _read(turn, number)
        except Gone:
            continue
        diff = ""
        if item.head and item.open:
            await branches.fetch_head(number, item.head)
            diff = await branches.diff(await branches.fork_point(item.head), item.head, DIFF_LIMIT)
        shown.append((item, comments, diff))
    if job.candidates and job.intent is not Intent.FINDING:
        if not any(item.open and item.number in job.candidates for item, *_ in shown):
            return Next(JobState.CANCELLED, "no candidate is open")
        if job.intent is Intent.IMPLEMENT and (objection := await _against_implementing(turn, shown[0][0])):
            return Next(JobState.CANCELLED, objection)
    finding = ""
    if job.intent is Intent.FINDING:
        if not await branches.mirror.contains(tip, job.commit):
            raise GiveUp(f"{job.commit[:10]} is not on {branches.mirror.branch}")
        finding = await branches.diff(f"{job.commit}^", job.commit, 4 * DIFF_LIMIT)
    change = turn.progress.change
    is_paid_for = change and (change.edits or job.subject in bench.unjudged(turn.parts))
    if not (change and is_paid_for):  # the agent will read the items as they are now
        await turn.save(change=(change := Patch(tip, tip, tip, (tip,), tip)), marks=marks)
    await editing.finish(turn, change, may_edit=may_edit, items=shown, finding=finding)
    return Next(JobState.ACTING, "its result is stored, and not yet carried out")


async def carry_out(turn: Turn, change: Patch) -> Next:
    job = turn.job
    while turn.progress.actions:
        action, *rest = turn.progress.actions
        try:
            outcome = await _act(turn, action)
        except Gone:
            outcome = "skipped, since it is gone"
        await turn.save(actions=tuple(rest), log=(*turn.progress.log, f"{action.action} #{action.target}: {outcome}"))
    done = "; ".join(turn.progress.log)
    if change.commit == change.origin:
        return Next(JobState.DONE, done or f"nothing needed changing: {change.summary[:500]}")
    await editing.restore(turn, change)
    if job.mode == "plan":
        turn.note(log=(*turn.progress.log, await turn.branches.diff(change.origin, change.commit, DIFF_LIMIT)))
        return Next(JobState.DONE, f"it would open a pull request: {change.title}")
    branch = branch_for(job.cluster_id, change.commit)
    if not (pull := await turn.pusher.opened_from(branch)):
        body = f"Opened by swarmd for the job `{job.cluster_id}`.\n\n{quoted(change.summary)}"
        if job.item:
            if objection := await _against_implementing(turn, (await _read(turn, job.item))[0]):
                return Next(JobState.CANCELLED, objection)
            body += f"\n\nCloses #{job.item}"
        if not (pull := await turn.pusher.open(branch, change.commit, change.title, body)):
            return Next(JobState.DONE, "a dry run opens no pull request")
    autofix = Job(job.repo, f"pull-{pull.number}", Intent.AUTOMERGE, job.actions & FIXING, (pull.number,))
    reason = "; ".join(filter(None, [done, f"opened pull request {pull.number}"]))
    return Next(JobState.DONE, reason, then=turn.following(autofix, change.commit))


async def _act(turn: Turn, action: Action) -> str:
    job, parts, number = turn.job, turn.parts, action.target
    if objection := await _objection(turn, action):
        return f"skipped, since {objection}"
    if job.mode == "plan":
        return f"planned: {action.reason[:300]}"
    if action.action == "label":
        if action.label not in (await parts.forge.item(number)).labels:
            await parts.door.add_label(number, action.label, turn.lease)
        return "done"
    if job.may("comment"):
        other = f" in favour of #{action.duplicate_of}" if action.duplicate_of else ""
        heading = f"Closing this{other}. If that is wrong, reopen it or say so here."
        note = f"{heading if action.action == 'close' else 'Triaged.'}\n\n{quoted(action.reason)}"
        await parts.store.run(items.amend, number, lambda record: replace(record, note=note, is_shown=True))
        if not await turn.publisher.publish_now(number):
            raise Outage(turn.publisher.trouble or f"the comment on #{number} is not written yet")
    if action.action == "close":
        await parts.door.close(number, one_line(action.reason), turn.lease)
    return "done"


async def _objection(turn: Turn, action: Action) -> str | None:
    forge, number = turn.parts.forge, action.target
    item, comments, mark = await _read(turn, number)
    target = Target(item, await turn.parts.store.run(items.record, number), mark != turn.progress.marks.get(number))
    if action.action == "close":
        voices = set()
        if turn.job.intent is Intent.CLEANUP and item.head:
            voices = {each.author for each in comments} | {each.author for each in await forge.reviews(number)}
        canonical = action.duplicate_of or next(iter(turn.job.canonical), None)
        target = replace(
            target,
            is_by_maintainer=await forge.can_write(item.author),
            has_maintainer_voice=any([await forge.can_write(author) for author in voices]),
            canonical=as_live(await turn.publisher.read(canonical)) if canonical else None,
        )
    return guards.against_action(action, target, turn.job, turn.rules)
