"""Replaces a pull request whose branch cannot be written with one of our own."""

from dataclasses import dataclass, replace

from swarmd.config import LiveSettings
from swarmd.forge.protocol import Forge, Pull, ReviewDecision
from swarmd.gateway.writes import WriteGateway
from swarmd.git.branches import Branches
from swarmd.maintenance import guards
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.job_pulls import JobPulls, job_branch
from swarmd.maintenance.progress import Patch
from swarmd.maintenance.routing import JobFileTrigger
from swarmd.maintenance.states import CallForPerson, GiveUp, JobState, Transition
from swarmd.maintenance.text import closed_issues, one_line, quoted


@dataclass(frozen=True, kw_only=True)
class Replacer:
    settings: LiveSettings
    forge: Forge
    gateway: WriteGateway
    branches: Branches
    pulls: JobPulls

    async def find(self, context: JobContext, patch: Patch) -> Pull | None:
        """The replacement that an earlier step has opened, if one has."""
        if not context.progress.replacement:
            return None
        found = await self.pulls.opened_from(job_branch(context.job, patch.commit))
        context.note(replace(context.progress, replacement=found is not None))
        return found

    async def open(self, context: JobContext, pull: Pull, patch: Patch) -> Pull:
        if not context.job.may("raise_pr"):
            raise GiveUp("its branch cannot be written, and the job may not open a replacement")
        # On a branch of the repository itself, a stranger's workflow would run with the repository's secrets.
        changed = await self.branches.modes(patch.base, patch.commit)
        if protected := guards.protected_paths(changed, self.settings.maintain):
            raise GiveUp(f"its branch cannot be written, and a replacement would carry its change to {protected[0]}")
        await context.save(replace(context.progress, replacement=True))
        opening = f"Replaces #{pull.number} by {one_line(pull.author)}, whose branch cannot be written."
        branch, title = job_branch(context.job, patch.commit), one_line(pull.title, 200)
        closings = "\n".join(f"Fixes #{number}" for number in closed_issues(pull.body))
        body = "\n\n".join(filter(None, [opening, quoted(pull.body) if pull.body.strip() else "", closings]))
        return await self.pulls.open(branch, patch.commit, title, body, context.lease)

    async def hand_over(self, context: JobContext, old: Pull, new: Pull, patch: Patch, may_close: bool) -> Transition:
        """Closes the old pull request where that is allowed, and ends the job in favour of one on the new."""
        actions = context.job.actions - {"raise_pr"}  # each replacement has a new budget, so a chain would have none
        is_by_maintainer = await self.forge.can_write(old.author)
        if (await self.forge.standing(old)).reviews is ReviewDecision.CHANGES_REQUESTED:
            actions -= {"merge"}  # the replacement does not carry that objection
        if may_close and not guards.against_closing(old.number, is_by_maintainer, context.job, self.settings.maintain):
            await self.gateway.close(old.number, f"replaced by #{new.number}", context.lease)
        heir = replace(
            context.job,
            cluster_id=f"pull-{new.number}",
            actions=actions,
            candidates=(new.number,),
            expected_head="",
            replaces=old.number,
        )
        reason = f"its branch cannot be written, so pull request {new.number} replaces it"
        sequel = JobFileTrigger(heir, head=patch.commit, is_sequel=True)
        remedy = f"The work goes on in #{new.number}, which has the same commits and keeps their credit."
        call = CallForPerson(
            "swarmd has a repair for this pull request, and may not push to its branch", remedy, (old.author,)
        )
        return Transition(JobState.DONE, reason, call=call, sequel=sequel)
