"""The step that reviews: one agent process, on one version of one item."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from swarmd.config import LiveSettings
from swarmd.forge.protocol import Forge, LineNote
from swarmd.git.branches import Branches
from swarmd.git.diffs import Diffs
from swarmd.maintenance import guards, wording
from swarmd.maintenance.briefing import Briefer
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.item import ItemRecord, LiveItem, ReviewResult
from swarmd.maintenance.item_reader import ItemReader
from swarmd.maintenance.results import Assessment, Finding
from swarmd.maintenance.states import JobState, Transition
from swarmd.maintenance.validation import Revision, Validator
from swarmd.maintenance.workspace import AgentRequest, JobWorkspace
from swarmd.merging.policy import OWN_STATUS
from swarmd.providers.base import Task
from swarmd.runtime.clock import Clock

DIFF_LIMIT = 60_000


@dataclass(frozen=True, kw_only=True)
class ReviewHandler:
    settings: LiveSettings
    clock: Clock
    forge: Forge
    branches: Branches
    diffs: Diffs
    items: ItemReader
    briefer: Briefer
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
        facts = await self._briefing(item, revision) | {"validation": validation}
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
            notes=await self._line_notes(found.findings, revision),
            at=self.clock.now(),
        )

    async def _briefing(self, item: LiveItem, revision: Revision) -> dict[str, object]:
        """What the agent's prompt shows."""
        checks = await self.forge.checks(item.head) if item.is_pull else []
        return {
            "item": item,
            "comments": await self.briefer.comments(item.number),
            "diff": await self.diffs.text(revision.base, revision.commit, DIFF_LIMIT) if item.is_pull else "",
            "issues": await self.briefer.linked_issues(item) if item.is_pull else [],
            "remarks": await self.briefer.remarks(item.number) if item.is_pull else [],
            "checks": [check for check in checks if check.name != OWN_STATUS],
            "review": (await self.items.record(item.number)).review,
            "conventions": await self.briefer.conventions(),
        }

    async def _line_notes(self, findings: Sequence[Finding], revision: Revision) -> tuple[LineNote, ...]:
        """A note for each finding about a line that the diff shows. A forge takes none on any other line."""
        placed = [finding for finding in findings if finding.path and finding.line]
        notes = []
        for file in await self.diffs.files(revision.base, revision.commit) if placed else ():
            in_file = [finding for finding in placed if finding.path.removeprefix("./") == file.path]
            shown = await self.diffs.lines(revision.base, revision.commit, file) if in_file else []
            for finding in in_file:
                if finding.line and any(finding.line in lines for lines in shown):
                    notes.append(LineNote(file.path, finding.line, wording.line_note(finding.text, finding.blocking)))
        return tuple(notes)
