"""An exact review: one agent process, on one version of one item."""

from dataclasses import replace

from swarmd.arms.maintain.bench import Bench
from swarmd.arms.maintain.turn import Next, Turn
from swarmd.forge.protocol import Comment
from swarmd.jobs import guards
from swarmd.jobs.progress import JobState
from swarmd.jobs.record import Review
from swarmd.jobs.results import Assessment
from swarmd.providers.base import Task
from swarmd.publish.job_comments import as_live

DIFF_LIMIT = 60_000


async def of_others(turn: Turn, comments: list[Comment]) -> list[Comment]:
    return [comment for comment in comments if not await turn.publisher.is_own(comment.author)]


async def review(turn: Turn) -> Next:
    branches, rules = turn.branches, turn.rules
    item = as_live(await turn.publisher.read(turn.number))
    if not item.open or item.locked:
        return Next(JobState.CANCELLED, f"it is {'locked' if item.open else 'closed'}")
    commit = base = branches.tip
    if item.head:
        await branches.fetch_head(item.number, item.head)
        await branches.mirror.fetch()  # an older tip would put other people's commits in the diff
        commit, base = item.head, await branches.fork_point(item.head)
    bench = Bench(turn, commit, base)
    validation = await bench.validate() if item.head and rules.validation_is_check else None
    found, *_ = await bench.ask(
        Task.REVIEW,
        Assessment,
        (item.version, turn.job.instructions),
        item=item,
        comments=await of_others(turn, await turn.parts.forge.comments(item.number)),
        diff=await branches.diff(base, commit, DIFF_LIMIT),
        validation=validation,
    )
    result = Review(
        item.version,
        item.head,
        found.conclusion,
        found.summary[:4000],
        found.blocking,
        tuple(str(finding) for finding in found.findings if not finding.blocking),
        guards.protected_paths(await branches.modes(base, commit), rules)[:10],
        validation,
        turn.job.instructions,
    )
    reason = f"its verdict is {result.verdict}"
    is_shown = turn.job.may("comment")
    return Next(
        JobState.DONE, reason, amend=lambda old: replace(old, proposed=result, is_shown=old.is_shown or is_shown)
    )
