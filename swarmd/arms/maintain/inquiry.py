"""Gathers the merge gate's facts. They cost quota, so each is fetched only once the gate has come as far as it."""

from dataclasses import dataclass, replace
from typing import Any, Self

from swarmd.arms.maintain.intake import Intake, rules_of
from swarmd.forge.protocol import Check, CheckState, Pull, ReviewDecision, unreported
from swarmd.git.branches import Branches
from swarmd.jobs import gate
from swarmd.jobs.file import Intent, Job
from swarmd.jobs.gate import AskReview, Decision, Facts, Finish, Halt, Merge, Repair, Wait
from swarmd.jobs.record import AUTOFIX, AUTOMERGE
from swarmd.publish.job_comments import as_live
from swarmd.runtime.digest import digest
from swarmd.store import items, jobs
from swarmd.store.database import Transaction

APPROVAL_SECONDS = 3600
NO_OBJECTION = ("", "")


@dataclass
class Inquiry:
    intake: Intake
    job: Job
    facts: Facts
    pull: Pull
    unapproved: tuple[str, str] = NO_OBJECTION  # as in a job's progress, which keeps it between inquiries

    @classmethod
    async def open(cls, intake: Intake, job: Job) -> Self:
        """The record is read first: a label that it calls set is then on the pull request, unless it was removed."""
        parts, number = intake.parts, job.item or 0
        is_under_review, terms = await parts.store.run(_standing, job)
        record = await parts.store.run(items.record, number)
        if terms.mode == "plan":  # what would happen, were it carried out
            terms = replace(terms, mode="execute")
            record = replace(record, loop=AUTOMERGE if terms.may("merge") else AUTOFIX, vouched=terms.expected_head)
        pull = await parts.forge.pull(number)
        if parts.door.is_rehearsing:  # the label was only rehearsed
            record = replace(record, label="")
        return cls(intake, job, Facts(terms, as_live(pull), record, parts.reader.mirror.branch, is_under_review), pull)

    @property
    def objection(self) -> Wait | Finish | Halt | None:
        return gate.against_going_on(self.facts, rules_of(self.intake.parts))

    @property
    def decision(self) -> Decision:
        """On the facts gathered so far."""
        return gate.judge(self.facts, rules_of(self.intake.parts))

    async def decide(self, branches: Branches, *, only_looks: bool = False) -> Decision:
        if self.objection or self.facts.is_under_review or isinstance(self.decision, AskReview):
            return self.decision
        await self._learn_checks()
        await self._learn_conflicts(branches)
        if isinstance(self.decision, Repair):
            await self.learn_auto_merge()
        if isinstance(self.decision, Merge):
            await self._learn_approval()
        if isinstance(self.decision, Merge):  # last, what a person can change in a moment
            if not only_looks:
                await self.intake.catch_up(self.pull.number)
            await self._look_again()
        return self.decision

    async def decide_as_behind(self) -> Decision:
        """Gitea says that only when it refuses a merge."""
        await self.learn_auto_merge()
        self._learn(pull=replace(self.facts.pull, behind=True))
        return self.decision

    async def checks(self) -> list[Check]:
        parts = self.intake.parts
        ignored = rules_of(parts).ignored_checks
        return [check for check in await parts.forge.checks(self.pull.head_sha) if check.name not in ignored]

    async def learn_auto_merge(self) -> None:
        """For before a repair. Gitea takes a request of its own to tell."""
        is_armed = await self.intake.parts.forge.is_auto_merge_armed(self.pull)
        self._learn(pull=replace(self.facts.pull, auto_merge=is_armed))

    async def _learn_checks(self) -> None:
        parts, checks = self.intake.parts, await self.checks()
        states = CheckState.PASSED, CheckState.PENDING, CheckState.FAILED
        passed, pending, failed = (tuple(check.name for check in checks if check.state is state) for state in states)
        required = await parts.forge.required_checks(self.pull.base) - set(rules_of(parts).ignored_checks)
        self._learn(passed=passed, pending=(*pending, *unreported(required, checks)), failed=failed)

    async def _learn_conflicts(self, branches: Branches) -> None:
        if not self.pull.mergeable:
            await branches.fetch_head(self.pull.number, self.pull.head_sha)
            self._learn(conflicts=bool((await branches.merged(self.pull.head_sha, branches.tip))[1]))

    async def _learn_approval(self) -> None:
        """A "no" stands for as long as the reviews are the same."""
        parts, pull = self.intake.parts, self.pull
        mark = digest(pull.head_sha, await parts.forge.reviews(pull.number), parts.clock.now() // APPROVAL_SECONDS)
        if self.unapproved[0] != mark:
            found = await parts.forge.review_decision(pull)
            self.unapproved = NO_OBJECTION if found is ReviewDecision.SATISFIED else (mark, f"the forge says: {found}")
        self._learn(unapproved=self.unapproved[1])

    async def _look_again(self) -> None:
        fresh = await self.open(self.intake, self.job)
        if fresh.pull.head_sha == self.pull.head_sha:  # else the checks are another commit's
            fresh._learn(passed=self.facts.passed)
        self.facts, self.pull = fresh.facts, fresh.pull

    def _learn(self, **facts: Any) -> None:
        self.facts = replace(self.facts, **facts)


def _standing(tx: Transaction, job: Job) -> tuple[bool, Job]:
    """Whether a review is under way, and the job's terms, which a command may have changed."""
    live = [entry.job for entry in jobs.live(tx, job.subject)]
    loops = (each for each in live if each.intent is Intent.AUTOMERGE and each.mode == job.mode)
    return any(each.intent is Intent.REVIEW for each in live), next(loops, job)
