"""The two steps of a job that starts from main: an issue to implement, a commit's finding, a cluster, or a clean-up."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from swarmd.config import LiveSettings
from swarmd.core.repo_view import RepoView
from swarmd.forge.protocol import Gone
from swarmd.git.branches import Branches
from swarmd.git.diffs import Diffs
from swarmd.maintenance import guards
from swarmd.maintenance.briefing import Briefer
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.handlers.actions import ActionTaker, Thread
from swarmd.maintenance.handlers.editing import PatchEditor
from swarmd.maintenance.item import LiveItem
from swarmd.maintenance.item_reader import ItemReader
from swarmd.maintenance.job import Intent, Job
from swarmd.maintenance.job_pulls import JobPulls, job_branch
from swarmd.maintenance.progress import Patch
from swarmd.maintenance.routing import FIXING, JobFileTrigger
from swarmd.maintenance.states import GiveUp, JobState, Transition
from swarmd.maintenance.text import CLOSES, quoted
from swarmd.maintenance.workspace import JobWorkspace

DIFF_LIMIT = 12_000


@dataclass(frozen=True, kw_only=True)
class IssueJobHandler:
    settings: LiveSettings
    view: RepoView
    branches: Branches
    diffs: Diffs
    items: ItemReader
    briefer: Briefer
    workspace: JobWorkspace
    editor: PatchEditor
    actions: ActionTaker
    pulls: JobPulls

    async def plan(self, context: JobContext) -> Transition:
        """Has the agent read the job's items, and stores the edits and actions that it proposes."""
        job = context.job
        may_edit = {"fix", "raise_pr"} <= job.actions and job.intent is not Intent.CLEANUP
        if job.intent in (Intent.IMPLEMENT, Intent.FINDING) and not may_edit and not job.only_plans:
            raise GiveUp("it needs the actions fix and raise_pr, and allow_fix_pr: true")
        await self.branches.fetch_main()
        tip = self.branches.tip
        threads = await self._read_threads(job)
        if reason := await self._why_needless(job, threads):
            return Transition(JobState.CANCELLED, reason)
        facts = {
            "items": [(thread.item, thread.comments, await self._diff_of(thread.item)) for thread in threads],
            "finding": await self._finding(job),
            "conventions": await self.briefer.conventions(),
        }
        patch = context.progress.change
        is_paid_for = patch and (patch.edits or job.subject in self.workspace.unjudged())
        if not (patch and is_paid_for):  # the agent will read the items as they are now
            patch = Patch.on(tip, origin=tip, base=tip)
            marks = {thread.item.number: thread.mark for thread in threads}
            await context.save(replace(context.progress, change=patch, marks=marks))
        await self.editor.finish(context, patch, facts, may_edit)
        return Transition(JobState.ACTING, "its result is stored, and not yet carried out")

    async def carry_out(self, context: JobContext) -> Transition:
        """Takes the stored actions one by one, and opens a pull request for the edits, if there are any."""
        patch = context.progress.change
        assert patch
        while context.progress.actions:
            action, *rest = context.progress.actions
            outcome = await self.actions.take(context, action)
            progress = context.progress.logging(f"{action.action} #{action.target}: {outcome}")
            await context.save(replace(progress, actions=tuple(rest)))
        if patch.commit == patch.origin:
            done = "; ".join(context.progress.log)
            return Transition(JobState.DONE, done or f"nothing needed changing: {patch.summary[:500]}")
        await self.editor.restore(patch)
        if context.job.only_plans:
            context.note(context.progress.logging(await self.diffs.text(patch.origin, patch.commit, DIFF_LIMIT)))
            return Transition(JobState.DONE, f"it would open a pull request: {patch.title}")
        return await self._open_pull(context, patch)

    async def _open_pull(self, context: JobContext, patch: Patch) -> Transition:
        job = context.job
        branch = job_branch(job, patch.commit)
        pull = await self.pulls.opened_from(branch)
        if pull is None:
            body = f"Opened by swarmd for the job `{job.cluster_id}`.\n\n{quoted(patch.summary)}"
            if job.item:
                if reason := await self._against_implementing((await self.actions.read_thread(job.item)).item):
                    return Transition(JobState.CANCELLED, reason)
                body += f"\n\nCloses #{job.item}"
            pull = await self.pulls.open(branch, patch.commit, patch.title, body, context.lease)
        autofix = Job(job.repo, f"pull-{pull.number}", Intent.AUTOMERGE, job.actions & FIXING, (pull.number,))
        reason = "; ".join([*context.progress.log, f"opened pull request {pull.number}"])
        return Transition(JobState.DONE, reason, sequel=JobFileTrigger(autofix, head=patch.commit, is_sequel=True))

    async def _read_threads(self, job: Job) -> list[Thread]:
        """The items that the job names, the candidates first, less those that are gone."""
        threads = []
        for number in dict.fromkeys((*job.candidates, *job.canonical, *job.related)):
            with contextlib.suppress(Gone):
                threads.append(await self.actions.read_thread(number))
        return threads

    async def _why_needless(self, job: Job, threads: Sequence[Thread]) -> str | None:
        if not job.candidates or job.intent is Intent.FINDING:
            return None
        if not any(thread.item.open and thread.item.number in job.candidates for thread in threads):
            return "no candidate is open"
        if job.intent is Intent.IMPLEMENT:
            return await self._against_implementing(threads[0].item)
        return None

    async def _against_implementing(self, issue: LiveItem) -> str | None:
        if issue.is_pull:
            return "it is a pull request, not an issue"
        for pull in (await self.view.refresh()).pulls:
            if str(issue.number) in CLOSES.findall(f"{pull.title}\n{pull.body}"):
                return f"pull request {pull.number} is open for it"
        return guards.against_touching(issue, await self.items.record(issue.number), self.settings.maintain)

    async def _diff_of(self, item: LiveItem) -> str:
        if not (item.is_pull and item.open):
            return ""
        await self.branches.fetch_head(item.number, item.head)
        return await self.diffs.text(await self.branches.fork_point(item.head), item.head, DIFF_LIMIT)

    async def _finding(self, job: Job) -> str:
        """The diff of the commit that the job is about, if it is about one."""
        if job.intent is not Intent.FINDING:
            return ""
        if not await self.branches.is_on_main(job.commit):
            raise GiveUp(f"{job.commit[:10]} is not on {self.branches.default_branch}")
        return await self.diffs.text(f"{job.commit}^", job.commit, 4 * DIFF_LIMIT)
