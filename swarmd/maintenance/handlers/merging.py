"""What is done to a pull request during its turn: the update, the trial and the merge."""

from dataclasses import dataclass, replace

from swarmd.config import LiveSettings
from swarmd.core.repo_view import RepoView
from swarmd.errors import Outage
from swarmd.forge.protocol import Behind, HeadMoved, NotYet, Pull, Refused
from swarmd.gateway.identity import Identity
from swarmd.gateway.writes import PushResult, WriteGateway
from swarmd.git.branches import Branches
from swarmd.maintenance import item_records, merge_line
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.decisions import MergeTrial
from swarmd.maintenance.item import ItemRecord
from swarmd.maintenance.job_pulls import BRANCH_PREFIX
from swarmd.maintenance.loop_facts import LoopFactsLoader, PullReading
from swarmd.maintenance.progress import JobProgress, Since
from swarmd.maintenance.states import CallForPerson, JobState, Transition
from swarmd.maintenance.text import co_author
from swarmd.maintenance.validation import Revision, Validator
from swarmd.merging.policy import refused_merge
from swarmd.runtime.clock import DAY, Clock
from swarmd.store.database import Store

QUICK_RETRIES = 8
QUIET_REJECTIONS = 2
FREE_UPDATES = 10
MOST_CO_AUTHORS = 20


@dataclass(frozen=True, kw_only=True)
class Merger:
    settings: LiveSettings
    clock: Clock
    store: Store
    view: RepoView
    identity: Identity
    gateway: WriteGateway
    branches: Branches
    facts: LoopFactsLoader
    validator: Validator

    async def update(self, context: JobContext, reading: PullReading, reason: str) -> Transition:
        """Pushes a merge of main. Nothing is stored first, since any later look knows a clean update by its files."""
        pull, progress = reading.pull, context.progress
        if pause := self._pause_between_updates(progress, pull.base):
            return pause
        commit = await self.branches.with_main(pull.head_sha)
        if commit is None:
            return Transition(JobState.ACTING, f"it has come to conflict with {pull.base}", keeps_place=True)
        context.note(replace(progress, updates=progress.updates + 1, refusals=0))
        match await self.gateway.update_pull(pull, commit, pull.head_sha, "update", context.lease):
            case PushResult.UNWRITABLE:
                context.note(replace(context.progress, unwritable=pull.head_sha))
                return Transition(JobState.ACTING, "its branch cannot be written", keeps_place=True)
            case PushResult.LOST_RACE:
                return Transition(JobState.WAITING, "its branch has moved", self.settings.poll_seconds)
            case PushResult.DONE:
                context.note(replace(context.progress, replaced=Since(pull.head_sha, self.clock.now())))
                return Transition(
                    JobState.ACTING, f"Updated its branch, since {reason}", is_shown=True, keeps_place=True
                )

    def _pause_between_updates(self, progress: JobProgress, base: str) -> Transition | None:
        """Where main keeps moving on before the checks end, each further update waits twice as long as the last."""
        pause = min(self.settings.poll_seconds * 2 ** min(progress.updates - FREE_UPDATES, 20), DAY)
        left = progress.replaced.at + pause - self.clock.now()
        if progress.updates < FREE_UPDATES or left <= 0:
            return None
        reason = f"{base} keeps moving on before its checks end"
        call = CallForPerson(
            f"This pull request is ready, but {reason}", "Merge it by hand, or let swarmd keep trying, less often."
        )
        return Transition(JobState.WAITING, f"Waiting, since {reason}", left, is_shown=True, call=call)

    def order_trial(self, context: JobContext, reason: str) -> Transition:
        context.note(replace(context.progress, needs_trial=True))
        return Transition(JobState.QUEUED, f"Validating, since {reason}", is_shown=True, keeps_place=True)

    async def try_merge(self, context: JobContext) -> Transition:
        """Runs the validation commands on the pull request's merge with main, and stores how they ended."""
        reading = await self.facts.load(context.job, context.progress)
        pull, trial = reading.pull, None
        # Only a reviewed head is run, as in the review itself.
        if pull.open and reading.facts.current_review:
            await self.branches.fetch_head(pull.number, pull.head_sha)
            tip = self.branches.tip
            if merge := await self.branches.with_main(pull.head_sha):
                trial = MergeTrial(pull.head_sha, tip, await self.validator.validate(context, Revision(merge, tip)))
        context.note(replace(context.progress, needs_trial=False, trial=trial))
        return Transition(JobState.ACTING, f"it has been tried on {pull.base}", keeps_place=True)

    async def merge(self, context: JobContext, reading: PullReading, sha: str) -> Transition:
        pull, message = reading.pull, await self._message(context, reading.pull)
        if not await self.store.run(merge_line.renew_turn, pull.number):
            return Transition(JobState.ACTING, "its turn has ended")
        try:
            await self.gateway.merge(pull, sha, context.lease, message)
        except Refused as refusal:
            return await self._after_refusal(context, reading, refusal)
        await self.delete_own_branch(context, pull)
        return Transition(JobState.DONE, f"merged {sha[:10]}")

    async def enqueue(self, context: JobContext, pull: Pull, sha: str) -> Transition:
        """Hands it to the forge's queue. That is noted first, so that a `stop` at any moment takes it out again."""
        await self.store.run(item_records.amend, pull.number, lambda record: replace(record, enqueued=sha))
        try:
            await self.gateway.enqueue(pull, sha, context.lease)
        except Refused as refusal:
            await self.store.run(item_records.amend, pull.number, lambda record: replace(record, enqueued=""))
            return self._rejected(context, refusal)
        except Outage:
            await self.store.run(item_records.amend, pull.number, ItemRecord.out_of_forge_queue)
            raise
        reason = "Waiting, since it is in the forge's merge queue"
        return Transition(JobState.WAITING, reason, self.settings.poll_seconds, is_shown=True)

    async def delete_own_branch(self, context: JobContext, pull: Pull) -> None:
        """Deletes a branch that a job made, unless another pull request is based on it, which that would close."""
        is_ours = pull.head_repo.lower() == context.job.repo.lower() and pull.head_ref.startswith(BRANCH_PREFIX)
        if not (is_ours and await self.identity.is_own(pull.author)):
            return
        if all(other.base != pull.head_ref for other in self.view.pulls):
            await self.gateway.delete_branch(pull.head_ref, pull.head_sha, f"#{pull.number} is merged", context.lease)

    async def _message(self, context: JobContext, pull: Pull) -> str:
        """The description, and a line of credit for everyone else who wrote its commits."""
        authors = await self.branches.authors(self.branches.tip, pull.head_sha)
        own_address = (await self.identity.author()).email
        others = [
            co_author(name, address) for name, address in authors if name != pull.author and address != own_address
        ]
        credited = list(dict.fromkeys([*context.job.co_authors, *others]))[:MOST_CO_AUTHORS]
        trailers = "\n".join(f"Co-authored-by: {author}" for author in credited)
        return f"{pull.body.replace('\r\n', '\n').strip()}\n\n{trailers}".strip()

    async def _after_refusal(self, context: JobContext, reading: PullReading, refusal: Refused) -> Transition:
        await self.branches.fetch_main()  # the base may have moved into a conflict
        refusals = context.progress.refusals + 1
        is_strict = context.progress.must_be_up_to_date or isinstance(refusal, Behind)  # Gitea says that only now
        context.note(replace(context.progress, refusals=refusals, must_be_up_to_date=is_strict))
        if isinstance(refusal, HeadMoved | NotYet | Behind) and refusals <= QUICK_RETRIES:
            return Transition(
                JobState.ACTING, f"the forge is not ready: {refusal}", 0.1 * 2**refusals, keeps_place=True
            )
        return self._rejected(context, refusal)

    def _rejected(self, context: JobContext, refusal: Refused) -> Transition:
        rejections = context.progress.rejections + 1
        context.note(replace(context.progress, rejections=rejections))
        call = CallForPerson(
            "The forge refuses to merge this pull request", "Its merge box says why. swarmd keeps trying."
        )
        return Transition(
            JobState.WAITING,
            f"Waiting, since {refused_merge(str(refusal)).reason}",
            min(rejections**2, 100) * self.settings.poll_seconds,
            is_shown=True,
            public="Waiting, since the forge refuses to merge it",
            call=call if rejections > QUIET_REJECTIONS else None,
        )
