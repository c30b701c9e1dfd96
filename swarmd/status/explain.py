"""What holds a goal, a pull request or sourcing, from the same decisions that the arms take."""

import difflib
from dataclasses import dataclass

from swarmd.arms.maintain.arm import MaintainArm
from swarmd.arms.maintain.inquiry import Inquiry
from swarmd.arms.parts import Parts
from swarmd.arms.prove.arm import ProveArm
from swarmd.arms.source.arm import SourceArm
from swarmd.errors import ConfigError
from swarmd.jobs.file import Intent
from swarmd.jobs.gate import AskReview, Finish, Halt, Merge, Repair, Wait
from swarmd.pool import selection, titles
from swarmd.pool.selection import Why
from swarmd.runtime.supervisor import Rest
from swarmd.store import jobs, outbox

STATES = {
    Merge: "ready to merge",
    Wait: "waiting",
    AskReview: "to be reviewed",
    Repair: "to be repaired",
    Finish: "finished",
    Halt: "needs a maintainer",
}


@dataclass(frozen=True)
class Explanation:
    subject: str
    state: str
    reason: str
    release: str = ""
    next_try: float | None = None


def _at_a_standstill(subject: str, rest: Rest) -> Explanation:
    return Explanation(subject, rest.state.value, rest.reason, next_try=rest.until)


async def explain_goal(prover: ProveArm, goal_id: str) -> Explanation:
    parts = prover.parts
    stored = await prover.survey.stored()
    facts = await prover.survey.facts(stored)
    if cause := facts.snapshot.invalid.get(f"goals/{goal_id}.aisp"):
        return Explanation(goal_id, "set aside", f"its record is unreadable: {cause}", "a fix on main")
    if not (goal := facts.snapshot.goals.get(goal_id)):
        if f"goals/{goal_id}.lean" in facts.snapshot.blobs:
            reason = f"main has its statement, but no record goals/{goal_id}.aisp"
            return Explanation(goal_id, "set aside", reason, "removing that file, and `swarmd goals add`")
        near = difflib.get_close_matches(
            goal_id, [id for id in facts.snapshot.goals if id[:2] == goal_id[:2]][:2000], 1
        )
        raise ConfigError(f"there is no goal {goal_id} on main" + (f"; did you mean {near[0]}?" if near else ""))
    if held := selection.hold(goal, facts):
        reason = prover.working[goal_id].stage if goal_id in prover.working else held.reason
        state = goal.status.value if held.why is Why.NOT_OPEN else held.why.value
        retry_at = next((entry.progress.not_before for entry in stored.entries if entry.subject == goal_id), None)
        return Explanation(goal_id, state, reason, held.release, held.until or retry_at or None)
    if not parts.settings.prove.enabled:
        return Explanation(goal_id, "open", "the prove arm is off", "`prove.enabled = true`")
    if rest := await prover.standstill():
        return _at_a_standstill(goal_id, rest)
    if closed := await prover.governor.before_claim(stored.entries):
        return Explanation(goal_id, "waiting", closed, "pull requests merging, or CI catching up")
    free, _ = await prover.survey.choose(facts, len(facts.snapshot.open))
    return Explanation(goal_id, "ready", f"it is number {free.index(goal) + 1} of {len(free)} in line", "a free worker")


async def explain_sourcing(sourcer: SourceArm | None) -> Explanation:
    if sourcer is None:
        return Explanation("sourcing", "off", "it is switched off, or this is a fork", "`sourcing.enabled = true`")
    if rest := await sourcer.standstill():
        return _at_a_standstill("sourcing", rest)
    if sourcer.is_cycling:
        return Explanation("sourcing", "busy", sourcer.rest.reason, "the end of that cycle")
    if closed := await sourcer.hold(await sourcer.facts()):
        return Explanation("sourcing", "closed", closed.reason, closed.release, closed.until)
    return Explanation("sourcing", "open", "nothing holds it; a cycle starts once a fresh fetch agrees")


async def explain_pull(parts: Parts, number: int) -> Explanation:
    subject = f"#{number}"
    for entry in await parts.store.run(outbox.entries):
        if entry.progress.pull == number:
            release = "a maintainer" if parts.settings.fork.upstream or entry.progress.problem else "its checks passing"
            return Explanation(subject, "ours", entry.whereabouts, release, entry.progress.not_before or None)
    if not (pull := parts.pulls.numbered(number)):
        return Explanation(subject, "not open", "there is no open pull request with that number")
    holding = titles.goals_of(pull) or (["sourcing"] if titles.sourcing_in_flight([pull]) else [])
    reason = f"{pull.author} opened it, and swarmd leaves it alone"
    return Explanation(subject, "not ours", reason + (f"; it holds {', '.join(holding)}" if holding else ""))


async def explain_item(arm: MaintainArm, number: int) -> Explanation | None:
    """None for an item that no job has been about."""
    subject, store = f"#{number}", arm.parts.store
    for entry in await store.run(jobs.live, subject):
        if entry.job.intent is Intent.AUTOMERGE:
            inquiry = await Inquiry.open(arm.intake, entry.job)
            decision = await inquiry.decide(await arm.branches(), only_looks=True)
            if held := await arm.standstill(spends=isinstance(decision, AskReview | Repair)):
                return Explanation(subject, STATES[type(decision)], f"{decision.reason}; {held.reason}")
            release = decision.release if isinstance(decision, Wait) else ""
            return Explanation(subject, STATES[type(decision)], decision.reason, release)
    for row in await store.run(jobs.listing, 1, subject=subject):
        return Explanation(
            subject, row["state"], f"job {row['id']} ({row['intent']}): {row['reason'] or 'it is in line'}"
        )
    return None
