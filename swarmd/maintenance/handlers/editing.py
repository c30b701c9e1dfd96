"""Makes a patch: the agent edits, code guards the edits and validates them, and failures go back to the agent."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from swarmd.config import LiveSettings
from swarmd.git.branches import Branches
from swarmd.maintenance import guards
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.job import Job
from swarmd.maintenance.progress import Patch, Stage
from swarmd.maintenance.results import RepairAnswer
from swarmd.maintenance.states import AgentAsks, GiveUp
from swarmd.maintenance.text import one_line
from swarmd.maintenance.validation import Revision, Validator
from swarmd.maintenance.workspace import AgentRequest, JobWorkspace
from swarmd.providers.base import Task
from swarmd.runtime.process import MB
from swarmd.runtime.secrets import holds_secret
from swarmd.runtime.tasks import off_loop_if_large

MOST_EDITS = 3  # agent runs for one patch, while validation fails
MAX_FILE = 64 * MB
CONFLICT = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class PatchEditor:
    settings: LiveSettings
    branches: Branches
    workspace: JobWorkspace
    validator: Validator

    async def finish(
        self, context: JobContext, patch: Patch, facts: Mapping[str, object], may_edit: bool = True
    ) -> None:
        """Takes the patch from the stage at which it was stored to `READY`. `facts` are for the agent's prompt."""
        await self.restore(patch)
        while patch.stage is not Stage.READY:
            if patch.stage is Stage.EDIT:
                patch = await self._edit(context, patch, facts, may_edit)
            else:
                patch = await self._validate(context, patch)

    async def keep(self, context: JobContext, patch: Patch) -> Patch:
        """Stores the patch together with its git objects, so that any host can go on with it."""
        pack = await self.branches.pack([patch.start, patch.commit], [patch.origin, patch.base])
        kept = replace(patch, pack=pack)
        await context.save(replace(context.progress, change=kept))
        return kept

    async def restore(self, patch: Patch) -> None:
        """Puts the patch's objects in the mirror. Another host may have made it, or the mirror may be a new one."""
        if not await self.branches.has(patch.commit) or not await self.branches.has(patch.base):
            await self.branches.fetch_main()
            await self.branches.unpack(patch.pack)

    async def _edit(self, context: JobContext, patch: Patch, facts: Mapping[str, object], may_edit: bool) -> Patch:
        round = patch.edits, context.progress.marks
        request = AgentRequest(Task.REPAIR, _revision(patch), round, {**facts, "change": patch, "may_edit": may_edit})
        answer = await self.workspace.ask(context, request, RepairAnswer)
        if objection := guards.against_plan(answer.actions, context.job, self.settings.maintain):
            raise GiveUp(objection)
        if answer.outcome == "needs_human":
            raise AgentAsks(answer.summary)
        edits = await self.workspace.edits(context, request) if may_edit else b""
        tree, has_changes = await self._apply(edits, patch, context.job)
        title = patch.title or one_line(answer.title or answer.summary, 72) or "Repair"
        edited = replace(patch, edits=patch.edits + 1, title=title, summary=patch.summary or answer.summary[:4000])
        if has_changes or patch.conflicts:
            edited = replace(
                edited, commit=await self.branches.commit(tree, patch.parents, title), stage=Stage.VALIDATE
            )
        else:
            edited = replace(edited, commit=patch.start, stage=Stage.READY)
        context.note(replace(context.progress, actions=tuple(answer.actions) or context.progress.actions))
        return await self.keep(context, edited)

    async def _apply(self, edits: bytes, patch: Patch, job: Job) -> tuple[str, bool]:
        """The tree with these edits, and whether it differs from the patch's start. Raises `GiveUp` from a guard."""
        tree = f"{patch.commit}^{{tree}}"
        if edits:
            tree = await self.branches.patched(patch.commit, edits, self.settings.current.scratch)
        modes = await self.branches.modes(patch.start, tree)
        if objection := guards.against_edits(modes, job, self.settings.maintain):
            raise GiveUp(objection)
        files = await self.branches.read_files(tree, modes, MAX_FILE)
        for content in (*files.values(), edits):
            if await off_loop_if_large(holds_secret, content):
                raise GiveUp("the agent's edits hold a secret")
        return tree, bool(modes)

    async def _validate(self, context: JobContext, patch: Patch) -> Patch:
        failure = await self._leftover_markers(patch) or await self.validator.validate(context, _revision(patch))
        if failure and patch.edits >= MOST_EDITS:
            context.note(context.progress.logging(failure))
            raise GiveUp(f"the agent's change still fails validation after {patch.edits} edit(s)")
        judged = replace(patch, stage=Stage.EDIT if failure else Stage.READY, feedback=failure)
        await context.save(replace(context.progress, change=judged))
        return judged

    async def _leftover_markers(self, patch: Patch) -> str:
        """Says in which files conflict markers are left. It is empty when there are none."""
        files = await self.branches.read_files(patch.commit, patch.conflicts, MAX_FILE)
        left = [path for path, content in files.items() if await off_loop_if_large(CONFLICT.search, content)]
        return f"Conflict markers are left in {', '.join(left)}." if left else ""


def _revision(patch: Patch) -> Revision:
    return Revision(patch.commit, patch.base, patch.start)
