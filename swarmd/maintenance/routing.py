"""The one function that turns whatever asked for work into a job."""

from dataclasses import dataclass, replace

from swarmd.forge.protocol import Comment, CommentPlace
from swarmd.maintenance.commands import CommentCommand, Verb
from swarmd.maintenance.item import AUTOFIX, AUTOMERGE, ItemRecord, LiveItem, Verdict
from swarmd.maintenance.job import Intent, Job

FIXING = frozenset({"comment", "label", "fix", "raise_pr"})
LAST = 2**53


@dataclass(frozen=True)
class CommentTrigger:
    """A command from someone who can write to the repository."""

    command: CommentCommand
    item: LiveItem
    comment: Comment
    head: str  # the commit that its author saw
    is_own_pull: bool = False

    def rank(self, moment: float) -> tuple[float, int]:
        """Its place in the order of commands. Ids break ties only in the conversation; elsewhere `stop` is last."""
        if self.comment.place is CommentPlace.CONVERSATION:
            return moment, self.comment.id
        return moment, LAST if self.command.verb is Verb.STOP else 0


@dataclass(frozen=True)
class JobFileTrigger:
    job: Job
    is_scheduled: bool = False
    head: str = ""  # of its pull request, where whoever filed it vouches for that
    is_sequel: bool = False  # filed by the job that opened its pull request


@dataclass(frozen=True)
class PullTrigger:
    """An open pull request that a poll, a webhook or a schedule has come across."""

    item: LiveItem


Trigger = CommentTrigger | JobFileTrigger | PullTrigger


@dataclass(frozen=True)
class Route:
    record: ItemRecord  # the item's, as it is to be
    job: Job | None = None
    stops: bool = False  # every job on the item ends first
    is_asked_for: bool = False  # by a person, so it goes ahead of background work
    renews_budget: bool = False


def item_of(trigger: Trigger) -> int | None:
    return trigger.job.item if isinstance(trigger, JobFileTrigger) else trigger.item.number


def review_request(repo: str, number: int, instructions: str = "", *, may_comment: bool = True) -> Job:
    actions = frozenset({"comment"} if may_comment else ())
    return Job(repo, f"review-{number}", Intent.REVIEW, actions, (number,), instructions=instructions)


def verb_for(job: Job) -> Verb:
    """The command that asks for this job again."""
    if job.intent is Intent.AUTOMERGE:
        return Verb.AUTOMERGE if job.may("merge") else Verb.AUTOFIX
    return Verb.IMPLEMENT if job.intent is Intent.IMPLEMENT else Verb.REVIEW


def route(trigger: Trigger, record: ItemRecord, repo: str, prefix: str) -> Route:
    match trigger:
        case CommentTrigger():
            unanswered = (*record.unanswered, (trigger.comment.place, trigger.comment.id))
            record = replace(record, is_shown=True, is_pull=trigger.item.is_pull, unanswered=unanswered)
            return _command(trigger, record, repo, prefix)
        case JobFileTrigger():
            return _job_file(trigger, record)
        case PullTrigger(item):
            return _pull(item, record, repo)


def _job_file(trigger: JobFileTrigger, record: ItemRecord) -> Route:
    is_automatic = trigger.is_scheduled or trigger.is_sequel
    if is_automatic and (record.is_halted or record.is_opted_out or record.loop):
        return Route(record)  # only a person opts back in, or gives a loop new terms and a new budget
    return replace(_begin(trigger.job, record, trigger.head), is_asked_for=not trigger.is_scheduled)


def _pull(item: LiveItem, record: ItemRecord, repo: str) -> Route:
    if not item.open or item.draft or item.locked or record.is_halted or record.loop:
        return Route(record)
    latest = record.proposed or record.review
    if latest and latest.covers(item):
        return Route(record)
    return Route(record, review_request(repo, item.number))


def _begin(job: Job, record: ItemRecord, head: str) -> Route:
    """Starts a job that a person has asked for. `head` is the commit that they saw."""
    if job.only_plans or job.item is None:
        return Route(record, job, renews_budget=True)
    stops = False
    if job.intent is Intent.AUTOMERGE:
        loop = AUTOMERGE if job.may("merge") else AUTOFIX
        stops = record.loop == AUTOMERGE and loop == AUTOFIX  # a merge may be under way
        record = record.out_of_forge_queue() if stops else record
        record = replace(record, loop=loop, repaired=(), vouched=head or job.expected_head, last_call="")
    if job.intent is not Intent.REVIEW:
        record = replace(record, is_halted=False, is_opted_out=False)
        record = record.labelled(record.loop) if job.may("label") else replace(record, label="")
    if job.may("comment"):
        record = replace(record, is_shown=True, note="Queued.")
    return Route(record, job, stops, is_asked_for=True, renews_budget=True)


def _command(said: CommentTrigger, record: ItemRecord, repo: str, prefix: str) -> Route:
    verb, instructions, item = said.command.verb, said.command.instructions, said.item
    comment = said.comment
    moment = said.rank(comment.updated_at)

    def replying(text: str) -> ItemRecord:
        return replace(record, reply=f"`{prefix} {verb}` from `{comment.author}`: {text}")

    def begin(name: str, intent: Intent, actions: frozenset[str], record: ItemRecord) -> Route:
        job = Job(repo, f"{name}-{item.number}", intent, actions, (item.number,), instructions=instructions)
        return _begin(job, record, said.head)

    accepted = replace(replying("accepted."), asker=comment.author, last_call="")
    if verb is Verb.HELP:
        verbs = ", ".join(f"`{each}`" for each in Verb)
        return Route(
            replying(f"the commands are {verbs}. `automerge`, `autofix` and `implement` stand alone on their line.")
        )
    if verb is Verb.STATUS:
        return Route(replying(f"this item {_standing(record)}."))
    if verb is Verb.STOP:
        stopped = replace(accepted, stopped_at=max(record.stopped_at, moment), note="Stopped.", proposed=None)
        return Route(stopped.out_of_loop(halted=True), stops=True)
    if said.rank(comment.created_at) < record.stopped_at:  # editing an old comment does not move it past a stop
        return Route(record)
    if refusal := _why_not_for(verb, item):
        return Route(replying(f"refused, since {refusal}."))
    if verb is Verb.REVIEW:
        return _begin(review_request(repo, item.number, instructions), accepted, "")
    if verb is Verb.IMPLEMENT:
        return begin("issue", Intent.IMPLEMENT, FIXING, accepted)
    if verb in (Verb.AUTOFIX, Verb.AUTOMERGE):
        if moment < record.opted_at:  # a webhook can overtake the poll
            return Route(record)
        actions = FIXING | ({"merge", "close"} if verb is Verb.AUTOMERGE else {"close"})
        return begin("pull", Intent.AUTOMERGE, actions, replace(_answered(accepted, said), opted_at=moment))
    asked = replace(accepted, request=said.command, repaired=())  # what is left is a repair
    if record.loop:
        return Route(asked, renews_budget=True)
    if said.is_own_pull:
        return begin("pull", Intent.AUTOMERGE, FIXING, asked)
    return Route(replying(f"refused, since this pull request is not opted in; `{prefix} autofix` does that."))


def _answered(record: ItemRecord, said: CommentTrigger) -> ItemRecord:
    """The record with its review answered, if that asked for a maintainer before this one said to go on."""
    review = record.review
    if not (review and review.verdict is Verdict.NEEDS_HUMAN and review.covers(said.item)):
        return record
    if said.comment.created_at < int(review.at):
        return record
    return replace(record, review=replace(review, answered_by=said.comment.author))


def _standing(record: ItemRecord) -> str:
    if record.is_halted:
        return "waits for a maintainer"
    return f"is in `{record.loop}`" if record.loop else "is in no loop"


def _why_not_for(verb: Verb, item: LiveItem) -> str | None:
    if not item.open:
        return "this item is closed"
    if verb is Verb.IMPLEMENT and item.is_pull:
        return "it is for issues"
    if verb not in (Verb.IMPLEMENT, Verb.REVIEW) and not item.is_pull:
        return "it is for pull requests"
    return None
