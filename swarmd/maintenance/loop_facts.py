"""Reads the facts about an opted-in pull request. They cost quota, so each is read only once the policy needs it."""

from dataclasses import dataclass, field, replace

from cachetools import LRUCache

from swarmd.config import LiveSettings
from swarmd.core.repo_view import RepoView
from swarmd.forge.protocol import Check, Forge, Pull, Readiness, ReviewDecision, Standing
from swarmd.gateway.writes import WriteGateway
from swarmd.git.branches import Branches
from swarmd.maintenance import item_records, job_queue, loop_policy, merge_line
from swarmd.maintenance.decisions import Base, Decision, LoopFacts
from swarmd.maintenance.item import AUTOFIX, AUTOMERGE, ItemRecord, LiveItem
from swarmd.maintenance.item_reader import ItemReader
from swarmd.maintenance.job import Intent, Job
from swarmd.maintenance.progress import LAG_SECONDS, CachedObjection, JobProgress
from swarmd.merging.policy import OWN_STATUS, Checks, Need
from swarmd.runtime.clock import Clock
from swarmd.runtime.digest import digest
from swarmd.store.database import Store, Transaction

APPROVAL_SECONDS = 3600  # for so long the forge's "no" stands, if the reviews stay the same
MOST_SIBLINGS = 10
START_SECONDS = 600  # after an update, for so long the checks that passed before it are expected to start again


@dataclass(frozen=True)
class PullReading:
    """What has been read of one pull request."""

    facts: LoopFacts
    pull: Pull
    progress: JobProgress  # the job's, with what is worth keeping of this reading
    updated_from: frozenset[str] = frozenset()  # the heads in the stored record of which this one is a clean update


@dataclass(frozen=True, kw_only=True)
class LoopFactsLoader:
    settings: LiveSettings
    clock: Clock
    store: Store
    view: RepoView
    forge: Forge
    gateway: WriteGateway
    branches: Branches
    items: ItemReader
    _updates: LRUCache[tuple[str, str], bool] = field(default_factory=lambda: LRUCache(4096))

    async def load(self, job: Job, progress: JobProgress) -> PullReading:
        """Reads the pull request and its record.

        The record comes first. A label that it calls set is then on the pull request, unless someone has removed it.
        """
        number = job.candidates[0]
        terms, record, is_under_review, place = await self.store.run(_stored_facts, job)
        pull = await self.forge.pull(number)
        if terms.only_plans:  # what would happen, were it carried out
            terms, place = replace(terms, mode="execute"), 0
            loop = AUTOMERGE if terms.may("merge") else AUTOFIX
            record = replace(record, loop=loop, vouched=terms.expected_head or pull.head_sha)
        updated_from = frozenset([old for old in record.known_heads if await self._is_update_of(old, pull)])
        record = record.after_update(updated_from, pull.head_sha)
        parent = None if pull.base == self.branches.default_branch else self._parent_by_base(pull)
        facts = LoopFacts(
            job=terms,
            pull=LiveItem.of(replace(pull, labels=pull.labels | self.gateway.unwritten_labels(number))),
            record=record,
            default_branch=self.branches.default_branch,
            is_under_review=is_under_review,
            has_outside_pusher=record.vouched != pull.head_sha and await self.items.is_open_to_outsiders(pull),
            was_stacked=progress.was_stacked,
            place=place,
            spent_reruns=frozenset(run for run, at in progress.reruns.items() if self.clock.now() - at > LAG_SECONDS),
            is_unwritable=progress.unwritable == pull.head_sha or not self.gateway.may_update(pull),
            trial=progress.trial,
            readiness=pull.readiness,
            parent=parent,
        )
        return PullReading(
            facts, pull, replace(progress, was_stacked=progress.was_stacked or bool(parent)), updated_from
        )

    async def decide(self, reading: PullReading) -> tuple[Decision, PullReading]:
        """Asks the policy, and reads what it needs until it has decided. Also returns all that was read."""
        while True:
            decision = loop_policy.judge(reading.facts, self.settings.maintain)
            if not isinstance(decision, Need):
                return decision, reading
            reading = await self.learn(decision, reading)

    async def load_again(self, job: Job, earlier: PullReading) -> PullReading:
        """Reads again what can change in a moment, main included. The rest stays, if it is about the same head."""
        fresh, known = await self.load(job, earlier.progress), earlier.facts
        if (fresh.pull.head_sha, fresh.pull.base) != (earlier.pull.head_sha, earlier.pull.base):
            return fresh
        standing = known.standing if fresh.pull.updated_at == earlier.pull.updated_at else None
        facts = replace(fresh.facts, checks=known.checks, conflicts=known.conflicts, parent=known.parent)
        return replace(fresh, facts=replace(facts, standing=standing))

    async def learn(self, need: Need, reading: PullReading) -> PullReading:
        facts, pull = reading.facts, reading.pull
        match need:
            case Need.CHECKS:
                facts = replace(facts, checks=await self._checks(reading))
            case Need.CONFLICTS:
                facts = replace(facts, conflicts=await self._conflicts(pull, is_in_line=facts.place is not None))
            case Need.AUTO_MERGE:
                facts = replace(facts, is_armed=await self.forge.is_auto_merge_armed(pull))
            case Need.STANDING:
                return await self._with_standing(reading)
            case Need.PARENT:
                facts = replace(facts, parent=await self._parent_by_commits(pull, facts.job))
            case Need.BASE:
                facts = replace(facts, base=await self._base(reading))
            case _:
                raise ValueError(f"the loop policy has no use for {need}")
        return replace(reading, facts=facts)

    async def reported_checks(self, head: str) -> list[Check]:
        ignored = {*self.settings.maintain.ignored_checks, OWN_STATUS}
        return [check for check in await self.forge.checks(head) if ignored.isdisjoint([check.name, check.workflow])]

    async def _is_update_of(self, old: str, pull: Pull) -> bool:
        if old == pull.head_sha or not pull.open:
            return False
        if (old, pull.head_sha) not in self._updates:
            await self.branches.fetch_head(pull.number, pull.head_sha)
            await self.branches.fetch_main()
            self._updates[old, pull.head_sha] = await self.branches.is_clean_update(old, pull.head_sha)
        return self._updates[old, pull.head_sha]

    async def _checks(self, reading: PullReading) -> Checks:
        pull, expected = reading.pull, reading.progress.expected
        reported = await self.reported_checks(pull.head_sha)
        required = (await self.forge.branch_rules(pull.base)).checks - set(self.settings.maintain.ignored_checks)
        # CI takes a moment to notice an update, and until then it would look as if there were less of it, or none.
        is_just_updated = pull.head_sha == expected.head and self.clock.now() - expected.since < START_SECONDS
        return Checks.of(reported, required.union(expected.checks) if is_just_updated else required)

    async def _conflicts(self, pull: Pull, is_in_line: bool) -> bool:
        if pull.mergeable and not is_in_line:  # the forge's word may lag, which matters only close to a merge
            return False
        await self.branches.fetch_head(pull.number, pull.head_sha)
        _, conflicts = await self.branches.merged(pull.head_sha, self.branches.tip)
        return bool(conflicts)

    async def _with_standing(self, reading: PullReading) -> PullReading:
        """Reads the standing, which costs quota each time. So a "no" is kept while the reviews are the same."""
        pull, cached = reading.pull, reading.progress.unapproved
        hour = self.clock.now() // APPROVAL_SECONDS
        reviews = digest(Standing.__name__, pull.head_sha, await self.forge.reviews(pull.number), hour)
        if cached.reviews == reviews:
            standing = Standing(ReviewDecision(cached.objection))
        else:
            standing = await self.forge.standing(pull)
            is_satisfied = standing.reviews is ReviewDecision.SATISFIED
            cached = CachedObjection() if is_satisfied else CachedObjection(reviews, standing.reviews)
        facts, progress = replace(reading.facts, standing=standing), replace(reading.progress, unapproved=cached)
        return replace(reading, facts=facts, progress=progress)

    def _parent_by_base(self, pull: Pull) -> int:
        """The open pull request whose branch is this one's base."""
        wanted = self.forge.repo.lower(), pull.base
        return next(
            (other.number for other in self.view.pulls if (other.head_repo.lower(), other.head_ref) == wanted), 0
        )

    async def _parent_by_commits(self, pull: Pull, job: Job) -> int:
        """An older open pull request whose commits this one would bring to main with its own."""
        await self.branches.fetch_head(pull.number, pull.head_sha)
        below = set((await self.branches.commits(pull.head_sha))[1:])
        older = [other for other in self.view.pulls if other.number < pull.number and other.number != job.replaces]
        if parent := next((other.number for other in older if other.head_sha in below), 0):
            return parent
        # A parent may have gained commits since. That takes a fetch to tell, so only the author's latest are looked at.
        for other in [other for other in older if below and other.author == pull.author][-MOST_SIBLINGS:]:
            await self.branches.fetch_head(other.number, other.head_sha)
            if below.intersection(await self.branches.commits(other.head_sha)):
                return other.number
        return 0

    async def _base(self, reading: PullReading) -> Base:
        pull = reading.pull
        await self.branches.fetch_head(pull.number, pull.head_sha)
        await self.branches.fetch_main()
        tip = self.branches.tip
        if await self.branches.contains_main(pull.head_sha):
            return Base(tip, is_in_head=True)
        is_required = (
            reading.progress.must_be_up_to_date
            or pull.readiness is Readiness.BEHIND
            or (await self.forge.branch_rules(pull.base)).needs_up_to_date
        )
        return Base(tip, is_in_head=False, is_required_in_head=is_required)


def _stored_facts(tx: Transaction, job: Job) -> tuple[Job, ItemRecord, bool, int | None]:
    """The job's terms as they are now, the item's record, whether a review is under way, and its place in line."""
    number, live = job.candidates[0], [entry.job for entry in job_queue.live(tx, job.subject)]
    loops = (each for each in live if each.intent is Intent.AUTOMERGE and each.mode == job.mode)
    is_under_review = any(each.intent is Intent.REVIEW for each in live)
    return next(loops, job), item_records.get(tx, number), is_under_review, merge_line.place_of(tx, number)
