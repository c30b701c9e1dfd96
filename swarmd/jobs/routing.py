"""The one function that turns whatever asked for work into a job or an exact review request."""

from dataclasses import dataclass, replace

from swarmd.jobs.commands import Command, Verb
from swarmd.jobs.file import Intent, Job
from swarmd.jobs.record import AUTOFIX, AUTOMERGE, Live, Record

REPAIRS = (Verb.FIX_CI, Verb.ADDRESS_REVIEW, Verb.REBASE)
FIXING = frozenset({"comment", "label", "fix", "raise_pr"})


@dataclass(frozen=True)
class Said:
    """A command from someone who can write to the repository."""

    command: Command
    item: Live
    comment: int
    created_at: float
    updated_at: float
    is_own_pull: bool = False


@dataclass(frozen=True)
class Filed:
    job: Job
    is_scheduled: bool = False
    head: str = ""  # of its pull request, where whoever filed it vouches for that
    is_sequel: bool = False  # filed by the job that opened its pull request


@dataclass(frozen=True)
class Noticed:
    """An open pull request that a poll, a webhook or a schedule has come across."""

    item: Live


Trigger = Said | Filed | Noticed


@dataclass(frozen=True)
class Routed:
    record: Record
    job: Job | None = None
    stops: bool = False  # every job on the item ends first
    is_asked_for: bool = False  # by a person, so it goes ahead of background work
    renews_budget: bool = False


def item_of(trigger: Trigger) -> int | None:
    return trigger.job.item if isinstance(trigger, Filed) else trigger.item.number


def review_request(repo: str, number: int, instructions: str = "", *, may_comment: bool = True) -> Job:
    actions = frozenset({"comment"} if may_comment else ())
    return Job(repo, f"review-{number}", Intent.REVIEW, actions, (number,), instructions=instructions)


def route(trigger: Trigger, record: Record, repo: str, prefix: str) -> Routed:
    if isinstance(trigger, Said):
        return _command(trigger, replace(record, is_shown=True, is_pull=bool(trigger.item.head)), repo, prefix)
    if isinstance(trigger, Filed):
        if (trigger.is_scheduled or trigger.is_sequel) and (record.is_halted or record.is_opted_out or record.loop):
            return Routed(record)  # only a person opts back in, or gives a loop new terms and a new budget
        return replace(_begin(trigger.job, record, trigger.head), is_asked_for=not trigger.is_scheduled)
    item, known = trigger.item, record.proposed or record.review
    if not item.open or item.draft or item.locked or record.is_halted or record.loop:
        return Routed(record)
    return Routed(record, None if known and known.version == item.version else review_request(repo, item.number))


def _begin(job: Job, record: Record, head: str) -> Routed:
    if job.mode == "plan" or job.item is None:
        return Routed(record, job, renews_budget=True)
    stops = False
    if job.intent is Intent.AUTOMERGE:
        loop = AUTOMERGE if job.may("merge") else AUTOFIX
        stops = (record.loop, loop) == (AUTOMERGE, AUTOFIX)  # a merge may be under way
        record = replace(record, loop=loop, repaired=(), vouched=head or job.expected_head)
    if job.intent is not Intent.REVIEW:
        record = replace(record, is_halted=False, is_opted_out=False)
        record = record.labelled(record.loop) if job.may("label") else replace(record, label="")
    if job.may("comment"):
        record = replace(record, is_shown=True, note="Queued.")
    return Routed(record, job, stops, is_asked_for=True, renews_budget=True)


def _command(said: Said, record: Record, repo: str, prefix: str) -> Routed:
    verb, instructions, item = said.command.verb, said.command.instructions, said.item

    def replying(text: str) -> Record:
        return replace(record, reply=f"`{prefix} {verb}` (comment {said.comment}): {text}")

    def begin(name: str, intent: Intent, actions: frozenset[str], record: Record) -> Routed:
        job = Job(repo, f"{name}-{item.number}", intent, actions, (item.number,), instructions=instructions)
        return _begin(job, record, item.head)

    if verb is Verb.HELP:
        return Routed(replying("the commands are " + ", ".join(f"`{each}`" for each in Verb) + "."))
    if verb is Verb.STATUS:
        state = "waits for a maintainer" if record.is_halted else f"is in `{record.loop}`" if record.loop else ""
        return Routed(replying(f"this item {state or 'is in no loop'}."))
    if verb is Verb.STOP:
        stopped = replying("accepted.").out_of_loop(halted=True)
        moment = max(record.stopped_at, (said.updated_at, said.comment))
        return Routed(replace(stopped, stopped_at=moment, note="Stopped.", proposed=None), stops=True)
    if (said.created_at, said.comment) < record.stopped_at:  # editing an old comment does not move it past a stop
        return Routed(record)
    if not item.open:
        return Routed(replying("refused, since this item is closed."))
    if verb is Verb.REVIEW:
        return _begin(review_request(repo, item.number, instructions), replying("accepted."), "")
    if (verb is Verb.IMPLEMENT) == bool(item.head):
        return Routed(replying(f"refused, since it is for {'issues' if item.head else 'pull requests'}."))
    if verb is Verb.IMPLEMENT:
        return begin("issue", Intent.IMPLEMENT, FIXING, replying("accepted."))
    if verb not in REPAIRS:
        if (moment := (said.updated_at, said.comment)) < record.opted_at:  # a webhook can overtake the poll
            return Routed(record)
        actions = FIXING | {"merge", "close"} if verb is Verb.AUTOMERGE else FIXING | {"close"}
        return begin("pull", Intent.AUTOMERGE, actions, replace(replying("accepted."), opted_at=moment))
    asked = replace(replying("accepted."), request=said.command, repaired=())
    if record.loop:
        return Routed(asked, renews_budget=True)
    if said.is_own_pull:
        return begin("pull", Intent.AUTOMERGE, FIXING, asked)
    return Routed(replying(f"refused, since this pull request is not opted in; `{prefix} autofix` does that."))
