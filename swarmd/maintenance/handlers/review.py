"""The step that reviews: one agent process, on one version of one item."""

from dataclasses import dataclass, replace

from swarmd.config import LiveSettings
from swarmd.forge.protocol import Forge
from swarmd.git.branches import Branches
from swarmd.maintenance import guards
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.item import ItemRecord, LiveItem, ReviewResult
from swarmd.maintenance.item_reader import ItemReader
from swarmd.maintenance.results import Assessment
from swarmd.maintenance.states import JobState, Transition
from swarmd.maintenance.validation import Revision, Validator
from swarmd.maintenance.workspace import AgentRequest, JobWorkspace
from swarmd.providers.base import Task

DIFF_LIMIT = 60_000


@dataclass(frozen=True, kw_only=True)
class ReviewHandler:
    settings: LiveSettings
    forge: Forge
    branches: Branches
    items: ItemReader
    workspace: JobWorkspace
    validator: Validator

    async def review(self, context: JobContext) -> Transition:
        """Has the agent review the item. The verdict is only proposed; `verdicts.py` decides whether it counts."""
        item = await self.items.read(context.number)
        if not item.open or item.locked:
            return Transition(JobState.CANCELLED, "it is locked" if item.open else "it is closed")
        result = await self._assess(context, item, await self._revision_of(item))

        def proposed(record: ItemRecord) -> ItemRecord:
            return replace(record, proposed=result, is_shown=record.is_shown or context.job.may("comment"))

        return Transition(JobState.DONE, f"its verdict is {result.verdict}", amend=proposed)

    async def _revision_of(self, item: LiveItem) -> Revision:
        if not item.is_pull:
            return Revision(self.branches.tip, self.branches.tip)
        await self.branches.fetch_head(item.number, item.head)
        await self.branches.fetch_main()  # an older tip would put other people's commits in the diff
        return Revision(item.head, await self.branches.fork_point(item.head))

    async def _assess(self, context: JobContext, item: LiveItem, revision: Revision) -> ReviewResult:
        rules, instructions = self.settings.maintain, context.job.instructions
        validation = None
        if item.is_pull and rules.validation_is_check:
            validation = await self.validator.validate(context, revision)
        facts = {
            "item": item,
            "comments": await self.items.of_others(await self.forge.comments(item.number)),
            "diff": await self.branches.diff(revision.base, revision.commit, DIFF_LIMIT),
            "validation": validation,
        }
        request = AgentRequest(Task.REVIEW, revision, (item.version, instructions), facts)
        found = await self.workspace.ask(context, request, Assessment)
        changed = await self.branches.modes(revision.base, revision.commit)
        return ReviewResult(
            version=item.version,
            head=item.head,
            verdict=found.conclusion,
            summary=found.summary[:4000],
            findings=found.blocking,
            advice=tuple(str(finding) for finding in found.findings if not finding.blocking),
            protected=guards.protected_paths(changed, rules)[:10],
            validation=validation,
            instructions=instructions,
        )
