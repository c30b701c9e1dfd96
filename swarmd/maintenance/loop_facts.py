"""Reads the facts about an opted-in pull request. They cost quota, so each is read only once the policy needs it."""

from dataclasses import dataclass, replace

from swarmd.config import LiveSettings
from swarmd.forge.protocol import Check, Forge, Pull, ReviewDecision
from swarmd.gateway.writes import WriteGateway
from swarmd.git.branches import Branches
from swarmd.maintenance import item_records, job_queue, loop_policy
from swarmd.maintenance.item import AUTOFIX, AUTOMERGE, ItemRecord, LiveItem
from swarmd.maintenance.job import Intent, Job
from swarmd.maintenance.loop_policy import Decision, LoopFacts
from swarmd.maintenance.progress import CachedObjection
from swarmd.merging.policy import Checks, Need
from swarmd.runtime.clock import Clock
from swarmd.runtime.digest import digest
from swarmd.store.database import Store, Transaction

APPROVAL_SECONDS = 3600  # for so long the forge's "no" stands, if the reviews stay the same


@dataclass(frozen=True)
class PullReading:
    """What has been read of one pull request."""

    facts: LoopFacts
    pull: Pull
    unapproved: CachedObjection = CachedObjection()


@dataclass(frozen=True, kw_only=True)
class LoopFactsLoader:
    settings: LiveSettings
    clock: Clock
    store: Store
    forge: Forge
    gateway: WriteGateway
    branches: Branches

    async def load(self, job: Job, unapproved: CachedObjection = CachedObjection()) -> PullReading:
        """Reads the pull request and its record.

        The record comes first. A label that it calls set is then on the pull request, unless someone has removed it.
        """
        number = job.candidates[0]
        terms, record, is_under_review = await self.store.run(_stored_facts, job)
        if terms.only_plans:  # what would happen, were it carried out
            terms = replace(terms, mode="execute")
            record = replace(record, loop=AUTOMERGE if terms.may("merge") else AUTOFIX, vouched=terms.expected_head)
        pull = await self.forge.pull(number)
        item = LiveItem.of(replace(pull, labels=pull.labels | self.gateway.unwritten_labels(number)))
        facts = LoopFacts(terms, item, record, self.branches.default_branch, is_under_review)
        return PullReading(facts, pull, unapproved)

    async def decide(self, reading: PullReading) -> tuple[Decision, PullReading]:
        """Asks the policy, and reads what it needs until it has decided. Also returns all that was read."""
        while True:
            decision = loop_policy.judge(reading.facts, self.settings.maintain)
            if not isinstance(decision, Need):
                return decision, reading
            reading = await self.learn(decision, reading)

    async def load_again(self, job: Job, earlier: PullReading) -> PullReading:
        """Reads again what a person can change in a moment. The costly facts stay, if they are about the same head."""
        fresh = await self.load(job, earlier.unapproved)
        if fresh.pull.head_sha != earlier.pull.head_sha:
            return fresh
        known = earlier.facts
        facts = replace(fresh.facts, checks=known.checks, conflicts=known.conflicts, unapproved=known.unapproved)
        return replace(fresh, facts=facts)

    async def learn(self, need: Need, reading: PullReading) -> PullReading:
        facts, pull = reading.facts, reading.pull
        match need:
            case Need.CHECKS:
                reported = await self.reported_checks(pull)
                required = await self.forge.required_checks(pull.base) - set(self.settings.maintain.ignored_checks)
                facts = replace(facts, checks=Checks.of(reported, required))
            case Need.CONFLICTS:
                facts = replace(facts, conflicts=await self._conflicts(pull))
            case Need.AUTO_MERGE:
                facts = replace(facts, is_armed=await self.forge.is_auto_merge_armed(pull))
            case Need.APPROVAL:
                reading = replace(reading, unapproved=await self._forges_objection(pull, reading.unapproved))
                facts = replace(facts, unapproved=reading.unapproved.objection)
            case Need.PULL:
                raise ValueError("the pull request has been read")
        return replace(reading, facts=facts)

    async def reported_checks(self, pull: Pull) -> list[Check]:
        ignored = self.settings.maintain.ignored_checks
        return [check for check in await self.forge.checks(pull.head_sha) if check.name not in ignored]

    async def _conflicts(self, pull: Pull) -> bool:
        if pull.mergeable:
            return False
        await self.branches.fetch_head(pull.number, pull.head_sha)
        _, conflicts = await self.branches.merged(pull.head_sha, self.branches.tip)
        return bool(conflicts)

    async def _forges_objection(self, pull: Pull, cached: CachedObjection) -> CachedObjection:
        reviews = digest(pull.head_sha, await self.forge.reviews(pull.number), self.clock.now() // APPROVAL_SECONDS)
        if cached.reviews == reviews:
            return cached
        found = await self.forge.review_decision(pull)
        if found is ReviewDecision.SATISFIED:
            return CachedObjection()
        return CachedObjection(reviews, f"the forge says: {found}")


def _stored_facts(tx: Transaction, job: Job) -> tuple[Job, ItemRecord, bool]:
    """The job's terms, which a command may have changed, the item's record, and whether a review is under way."""
    live = [entry.job for entry in job_queue.live(tx, job.subject)]
    loops = (each for each in live if each.intent is Intent.AUTOMERGE and each.mode == job.mode)
    is_under_review = any(each.intent is Intent.REVIEW for each in live)
    return next(loops, job), item_records.get(tx, job.candidates[0]), is_under_review
