from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from swarmd.config import MaintainSettings
from swarmd.maintenance.commands import CommentCommand, Verb
from swarmd.maintenance.item import AUTOFIX, AUTOMERGE, ItemRecord, LiveItem, ReviewResult, Verdict
from swarmd.maintenance.job import Intent, Job
from swarmd.maintenance.loop_policy import AskReview, Finish, Halt, LoopFacts, Repair, judge
from swarmd.maintenance.routing import CommentTrigger, route
from swarmd.merging.policy import Checks, Merge, Need
from swarmd.runtime.blocked import Blocked

RULES = MaintainSettings(provider="agent", merge=True)
JOB = Job("a/b", "pull-1", Intent.AUTOMERGE, frozenset({"merge", "fix"}), (1,))
PULL = LiveItem(1, head="a", base="master", labels=frozenset({AUTOMERGE}))
PASS = ReviewResult(PULL.version, "a", Verdict.PASS)
KNOWN = {"conflicts": False, "is_armed": False, "unapproved": ""}
OPTED_IN = ItemRecord(AUTOMERGE, label=AUTOMERGE, review=PASS, vouched="a")
READY = LoopFacts(JOB, PULL, OPTED_IN, "master", checks=Checks(passed=("ci",)), **KNOWN)


def pull(**changes):
    return replace(READY, pull=replace(PULL, **changes))


def record(facts=READY, **changes):
    return replace(facts, record=replace(facts.record, **changes))


def test_it_merges_the_reviewed_head_when_every_condition_holds():
    assert judge(READY, RULES) == Merge("a")
    assert judge(
        record(replace(READY, checks=Checks()), review=replace(PASS, validation="")),
        RULES.model_copy(update={"validation_is_check": True}),
    ) == Merge("a")
    assert isinstance(judge(READY, MaintainSettings(provider="agent")), Blocked)


@pytest.mark.parametrize(
    ("facts", "decision"),
    [
        (pull(open=False), Finish),
        (pull(labels=frozenset()), Finish),
        (record(loop=AUTOFIX), Finish),
        (pull(head="b"), AskReview),
        (pull(body="Closes #9"), AskReview),
        (pull(base="release"), Halt),
        (pull(draft=True), Blocked),
        (pull(labels=PULL.labels | {"security"}), Blocked),
        (replace(READY, checks=Checks()), Blocked),
        (replace(READY, checks=Checks(("ci",), pending=("slow",))), Blocked),
        (replace(READY, is_under_review=True), Blocked),
        (replace(READY, unapproved="approval required"), Blocked),
        (replace(READY, job=replace(JOB, required_labels=("ready",))), Blocked),
        (replace(READY, checks=Checks(("lint",), failed=("ci",))), Repair),
        (replace(READY, conflicts=True), Repair),
        (pull(behind=True), Repair),
        (record(review=replace(PASS, validation="it fails")), Repair),
        (record(replace(READY, checks=Checks(("lint",), failed=("ci",))), repaired=("a",)), Repair),
        (record(replace(READY, checks=Checks(("lint",), failed=("ci",))), repaired=("a", "a")), Halt),
        (record(replace(READY, checks=Checks(("lint",), failed=("ci",))), repaired=tuple("vwxyz")), Halt),
        (record(review=replace(PASS, verdict=Verdict.NEEDS_HUMAN)), Halt),
        (record(review=replace(PASS, protected=(".github/workflows/ci.yml",)), vouched="older"), Halt),
    ],
)
def test_one_fact_is_enough_to_keep_it_from_merging(facts, decision):
    assert type(judge(facts, RULES)) is decision


@pytest.mark.parametrize(
    ("facts", "need"),
    [
        (replace(READY, checks=None), Need.CHECKS),
        (replace(READY, conflicts=None), Need.CONFLICTS),
        (replace(READY, unapproved=None), Need.APPROVAL),
        (replace(READY, conflicts=True, is_armed=None), Need.AUTO_MERGE),
    ],
)
def test_a_fact_that_is_unknown_is_asked_for_and_never_taken_as_good(facts, need):
    assert judge(facts, RULES) is need


EVENTS = ["push", "push back", "block", "unblock", "unlabel", "publish", "say automerge", "say stop", "hear oldest"]
EVENTS += ["hear newest", "check passes", "check fails", "start review", "pass", "object"]
TO_A_MERGE = ["say automerge", "hear oldest", "publish", "start review", "pass", "check passes"]


def merges_in(events):
    """Plays events against the router and the gate. Comments and verdicts arrive late, and in any order."""
    live, known, job, checks = replace(PULL, labels=frozenset()), ItemRecord(), None, {}
    unheard, heard, reviewing, verdicts, merges = [], [], [], {}, 0
    for moment, event in enumerate(events, 1):
        if event.startswith("push"):
            live = replace(live, head="a" if event == "push back" else f"commit {moment}")
        elif event in ("block", "unblock", "unlabel"):
            labels = live.labels - {AUTOMERGE if event == "unlabel" else "security"}
            live = replace(live, labels=labels | {"security"} if event == "block" else labels)
        elif event == "publish" and not known.is_labelled:
            live = replace(live, labels=live.labels & {"security"} | {known.label})
            known = replace(known, is_labelled=True)
        elif event.startswith("say"):
            unheard.append(CommentTrigger(CommentCommand(Verb(event[4:])), live, moment, moment, moment))
        elif event.startswith("hear") and unheard:
            heard.append(unheard.pop(0 if event == "hear oldest" else -1))
            routed = route(heard[-1], known, "a/b", "/swarmd")
            known, job = routed.record, routed.job or job  # even a job that outlives its stop must not merge
        elif event.startswith("check"):
            checks[live.head] = "passed" if event == "check passes" else "failed"
        elif event == "start review":
            reviewing.append(live)
        elif event in ("pass", "object") and reviewing:
            seen = reviewing.pop(0)
            verdicts[seen.head] = Verdict.PASS if event == "pass" else Verdict.NEEDS_CHANGES
            known = replace(known, review=ReviewResult(seen.version, seen.head, verdicts[seen.head]))
        states = {checks[live.head]: ("ci",)} if live.head in checks else {}
        if job and isinstance(
            decision := judge(LoopFacts(job, live, known, "master", checks=Checks(**states), **KNOWN), RULES), Merge
        ):
            merges += 1
            assert decision.sha == live.head
            assert verdicts.get(live.head) == "pass"
            assert checks.get(live.head) == "passed"
            assert max(heard, key=lambda said: said.comment).command.verb is Verb.AUTOMERGE
            assert live.labels == {AUTOMERGE}
    return merges


@st.composite
def interleavings(draw):
    """The way to a merge, twice over, with anything in between."""
    events = TO_A_MERGE * 2
    for event in draw(st.lists(st.sampled_from(EVENTS), max_size=10)):
        events.insert(draw(st.integers(0, len(events))), event)
    return events


@settings(max_examples=600)
@given(interleavings())
@example(["say automerge", "say stop", "hear newest", *TO_A_MERGE[1:]])
def test_no_interleaving_merges_anything_but_a_passed_green_head_that_is_still_opted_in(events):
    assert merges_in(TO_A_MERGE) == 1
    merges_in(events)
