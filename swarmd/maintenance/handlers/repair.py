"""The two steps of a repair: making it, and delivering it to the pull request's branch or to a replacement."""

from dataclasses import dataclass, replace
from functools import partial

from swarmd.config import LiveSettings
from swarmd.forge.protocol import Check, CheckState, Forge, Pull
from swarmd.gateway.writes import PushResult, WriteGateway
from swarmd.git.branches import Branches
from swarmd.maintenance import guards, loop_policy, wording
from swarmd.maintenance.briefing import Briefer
from swarmd.maintenance.commands import CommentCommand
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.decisions import LoopFacts, Repair
from swarmd.maintenance.handlers.editing import PatchEditor
from swarmd.maintenance.handlers.replacement import Replacer
from swarmd.maintenance.intake import Intake
from swarmd.maintenance.item import ItemRecord
from swarmd.maintenance.loop_facts import LoopFactsLoader, PullReading
from swarmd.maintenance.progress import Patch, Since, Stage
from swarmd.maintenance.states import AgentAsks, GiveUp, JobState, Transition, wait_for_push_to_show
from swarmd.merging.policy import Need
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.clock import Clock
from swarmd.runtime.secrets import redact

LOG_TAIL, MOST_LOGS = 12_000, 5
HELD_POLLS = 30


@dataclass(frozen=True, kw_only=True)
class RepairHandler:
    settings: LiveSettings
    clock: Clock
    forge: Forge
    gateway: WriteGateway
    branches: Branches
    intake: Intake
    facts: LoopFactsLoader
    briefer: Briefer
    editor: PatchEditor
    replacer: Replacer

    async def repair(self, context: JobContext) -> Transition:
        """Makes the repair that the policy has ordered, and stores it."""
        order, patch = context.progress.repair, context.progress.change
        assert order
        reading = await self._read(context)
        if patch and (held := self._hold(context, order, reading.facts)):
            return held
        if reason := self._why_unwanted(order, reading.facts):
            return _dropped(context, reason)
        checks = await self.facts.reported_checks(order.head)
        if order.is_for_checks_only and not patch and all(check.state is not CheckState.FAILED for check in checks):
            return _dropped(context, "its checks no longer fail")
        await self.branches.fetch_head(context.number, order.head)
        patch = patch or await self.editor.keep(context, await self._start(context, order))
        try:
            if patch.stage is not Stage.READY:
                await self.editor.finish(context, patch, await self._briefing(context, order, reading, checks))
        except AgentAsks as asking:
            if not order.is_for_checks_only:
                raise
            # The job goes on if the checks turn green.
            return replace(
                _dropped(context, str(asking)), amend=partial(_out_of_repairs, order=order, why=asking.summary)
            )
        return Transition(JobState.ACTING, "its repair is stored, and not yet pushed")

    async def deliver(self, context: JobContext) -> Transition:
        """Pushes the stored repair, if it is still wanted."""
        order, patch = context.progress.repair, context.progress.change
        assert order
        assert patch
        await self.intake.catch_up(context.number)
        reading = await self._read(context)
        if held := self._hold(context, order, reading.facts):
            return held
        if patch.stage is not Stage.READY:  # it was held before it was finished
            return Transition(JobState.QUEUED, "its repair goes on")
        await self.branches.fetch_head(context.number, order.head)
        await self.editor.restore(patch)
        report = await self._report(patch)
        counted = partial(
            _with_repair, order=order, commit=patch.commit, request=context.progress.request, report=report
        )
        if patch.commit == order.head:
            return replace(_dropped(context, "the repair changed nothing"), amend=counted)
        has_arrived = reading.pull.head_sha == patch.commit
        if not has_arrived and (other_end := await self._push(context, order, patch, reading)):
            return other_end
        context.note(replace(context.progress, replaced=Since(order.head, self.clock.now())))
        return replace(_dropped(context, f"Pushed {patch.commit[:10]}"), amend=counted, is_shown=True)

    async def _push(self, context: JobContext, order: Repair, patch: Patch, reading: PullReading) -> Transition | None:
        """Pushes the patch to the pull request's branch. Returns how the step ends if it cannot, and else None."""
        pull, unwanted = reading.pull, self._why_unwanted(order, reading.facts)
        replacement = await self.replacer.find(context, patch)
        if unwanted and not replacement:
            return _dropped(context, unwanted)
        if replacement:
            return await self.replacer.hand_over(context, pull, replacement, patch, may_close=not unwanted)
        match await self.gateway.update_pull(pull, patch.commit, order.head, "repair", context.lease):
            case PushResult.DONE:
                return None
            case PushResult.UNWRITABLE:
                replacement = await self.replacer.open(context, pull, patch)
                return await self.replacer.hand_over(context, pull, replacement, patch, may_close=True)
            case PushResult.LOST_RACE:
                return self._after_lost_race(context, order, pull)

    def _after_lost_race(self, context: JobContext, order: Repair, pull: Pull) -> Transition:
        """Keeps the repair until the forge shows another head, or it would be made and paid for again."""
        if context.progress.replaced.what != order.head:
            context.note(replace(context.progress, replaced=Since(order.head, self.clock.now())))
        if lag := wait_for_push_to_show(context.progress, pull, self.clock.now()):
            return lag
        raise GiveUp("its branch is gone, or is not at the head that the forge shows")

    async def _read(self, context: JobContext) -> PullReading:
        return await self.facts.learn(Need.AUTO_MERGE, await self.facts.load(context.job, context.progress))

    def _why_unwanted(self, order: Repair, facts: LoopFacts) -> str | None:
        if objection := loop_policy.against_going_on(facts, self.settings.maintain):
            return objection.reason
        if not facts.job.may("fix"):
            return "the job may no longer fix it"
        if facts.pull.head != order.head:
            return "its head has moved"
        return None

    def _hold(self, context: JobContext, order: Repair, facts: LoopFacts) -> Transition | None:
        """A wait that keeps the repair, where a person may yet lift what stands against it."""
        rules = self.settings.maintain
        objection = loop_policy.against_going_on(facts, rules)
        if facts.pull.head != order.head or not isinstance(objection, Blocked):
            return None
        if self.clock.now() - context.progress.waiting.at >= rules.wait_seconds:
            raise GiveUp(f"{objection.reason}, and it has waited too long (maintain.wait_seconds)")
        reason, wait = f"its repair is held, since {objection.reason}", HELD_POLLS * self.settings.poll_seconds
        return Transition(JobState.WAITING, reason, wait, is_shown=bool(facts.is_armed))

    async def _start(self, context: JobContext, order: Repair) -> Patch:
        """The patch before any edit: the head as it is, or rebased, or merged with its conflicts marked."""
        branches, head = self.branches, order.head
        await branches.fetch_main()
        base, fork_point = branches.tip, await branches.fork_point(head)
        stage = Stage.EDIT if order.edits else Stage.READY
        if not order.rebases or fork_point == base:
            return Patch.on(head, origin=head, base=fork_point, stage=stage)
        context.show_stage("rebasing")
        if rebased := await branches.rebased(head, base):
            return Patch.on(rebased, origin=head, base=base, stage=stage)
        tree, conflicts = await branches.merged(head, base)
        if protected := guards.protected_paths(conflicts, self.settings.maintain):
            raise GiveUp(f"it conflicts in {protected[0]}, which is protected (maintain.protected_paths)")
        merge = await branches.commit(tree, [head, base], f"Merge {branches.default_branch}")
        merged = Patch.on(merge, origin=head, base=base, stage=stage)
        if conflicts:  # the agent's resolution replaces this merge, so that no commit has markers
            return replace(merged, parents=(head, base), stage=Stage.EDIT, conflicts=conflicts)
        return merged

    async def _briefing(
        self, context: JobContext, order: Repair, reading: PullReading, checks: list[Check]
    ) -> dict[str, object]:
        """What the agent's prompt shows."""
        pull, review, trial = reading.facts.pull, reading.facts.record.review, context.progress.trial
        failed = [check for check in checks if check.state is CheckState.FAILED][:MOST_LOGS]
        remarks = await self.briefer.remarks(pull.number)
        by_writers = await self.briefer.by_writers(remarks)
        return {
            "items": [(pull, await self.briefer.comments(pull.number), "")],
            "order": order,
            "request": context.progress.request,
            "review": review if review and order.head in review.heads else None,
            "trial": trial.failure if trial and trial.head == order.head else "",
            "checks": checks,
            "logs": [(check, redact(await self.forge.check_log(check) or "")[-LOG_TAIL:]) for check in failed],
            "remarks": by_writers,
            "other_remarks": [remark for remark in remarks if remark not in by_writers],
            "issues": await self.briefer.linked_issues(pull),
            "conventions": await self.briefer.conventions(),
        }

    async def _report(self, patch: Patch) -> str:
        """What the comment is to say of the repair. It is empty for a clean rebase, in which no agent had a part."""
        if not patch.edits:
            return ""
        changed = await self.branches.modes(patch.start, patch.commit)
        return wording.repair(patch.commit, list(changed), patch.summary)


def _dropped(context: JobContext, reason: str) -> Transition:
    """Forgets the repair, and goes back to the policy at once, at no cost in attempts."""
    context.note(replace(context.progress, repair=None, change=None))
    return Transition(JobState.ACTING, reason)


def _with_repair(
    record: ItemRecord, order: Repair, commit: str, request: CommentCommand | None, report: str
) -> ItemRecord:
    """The record once the repair has been made. A newer request stays, and a maintainer's vouching carries over."""
    return replace(
        record,
        repaired=(*record.repaired, order.head),
        last_repair=report or record.last_repair,
        request=None if record.request == request else record.request,
        vouched=commit if record.vouched == order.head else record.vouched,
    )


def _out_of_repairs(record: ItemRecord, order: Repair, why: str) -> ItemRecord:
    """The record once the agent has said that it cannot mend this head."""
    repaired = (*record.repaired, *[order.head] * loop_policy.REPAIRS_PER_HEAD)
    return replace(record, repaired=repaired, last_repair=wording.repair(order.head, [], why))
