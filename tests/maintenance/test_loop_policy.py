from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from swarmd.config import MaintainSettings
from swarmd.forge.protocol import Comment, CommentPlace, Readiness, ReviewDecision, Standing
from swarmd.maintenance.commands import CommentCommand, Verb
from swarmd.maintenance.decisions import (
    AskPerson,
    AskReview,
    Base,
    Finish,
    Halt,
    InForgeQueue,
    InLine,
    LoopFacts,
    MergeTrial,
    Repair,
    RerunJobs,
    UpdateBranch,
    Validate,
)
from swarmd.maintenance.item import AUTOFIX, AUTOMERGE, ItemRecord, LiveItem, ReviewResult, Verdict
from swarmd.maintenance.job import Intent, Job
from swarmd.maintenance.loop_policy import judge
from swarmd.maintenance.routing import CommentTrigger, route
from swarmd.merging.policy import Checks, Enqueue, Merge, Need
from swarmd.runtime.blocked import Blocked

RULES = MaintainSettings(provider="agent", merge=True)
VALIDATING = MaintainSettings(provider="agent", merge=True, validation=["true"], validation_is_check=True)
JOB = Job("a/b", "pull-1", Intent.AUTOMERGE, frozenset({"merge", "fix"}), (1,))
PULL = LiveItem(1, head="a", base="master", labels=frozenset({AUTOMERGE}))
PASS = ReviewResult(PULL.version, "a", Verdict.PASS, validation="")
APPROVED = Standing(ReviewDecision.SATISFIED)
KNOWN = {"conflicts": False, "is_armed": False, "standing": APPROVED, "parent": 0, "place": 0, "base": Base("m", True)}
OPTED_IN = ItemRecord(AUTOMERGE, label=AUTOMERGE, review=PASS, vouched="a")
READY = LoopFacts(JOB, PULL, OPTED_IN, "master", checks=Checks(passed=("ci",)), **KNOWN)
RED = replace(READY, checks=Checks(("lint",), failed=("ci",)))
BEHIND = replace(READY, base=Base("m", is_in_head=False))
QUEUED = replace(BEHIND, standing=replace(APPROVED, needs_queue=True))


def pull(**changes):
    return replace(READY, pull=replace(PULL, **changes))


def record(facts=READY, **changes):
    return replace(facts, record=replace(facts.record, **changes))


def test_it_merges_the_reviewed_head_when_every_condition_holds():
    assert judge(READY, RULES) == Merge("a")
    assert judge(replace(READY, checks=Checks()), VALIDATING) == Merge("a")
    assert isinstance(judge(READY, MaintainSettings(provider="agent")), Blocked)


@pytest.mark.parametrize(
    ("facts", "decision"),
    [
        (pull(open=False), Finish),
        (pull(labels=frozenset()), Finish),
        (record(loop=AUTOFIX), Finish),
        (pull(head="b"), AskReview),
        (pull(body="Closes #9"), AskReview),
        (replace(pull(head="b"), has_outside_pusher=True), Halt),
        (replace(record(vouched=""), has_outside_pusher=True), Halt),
        (pull(base="release"), Halt),
        (replace(pull(base="topic"), parent=7), Blocked),
        (replace(pull(base="topic"), was_stacked=True), AskPerson),
        (replace(READY, parent=7), Blocked),
        (pull(draft=True), Blocked),
        (pull(labels=PULL.labels | {"security"}), Blocked),
        (replace(READY, checks=Checks(), place=None), Blocked),
        (replace(READY, checks=Checks(("ci",), pending=("slow",)), place=2), Blocked),
        (replace(READY, checks=Checks(("ci",), pending=("slow",))), InLine),
        (replace(READY, checks=Checks(("ci",), inconclusive=("slow",))), Blocked),
        (replace(READY, is_under_review=True), Blocked),
        (replace(READY, standing=Standing(ReviewDecision.APPROVAL_REQUIRED)), Blocked),
        (replace(READY, readiness=Readiness.BLOCKED), Blocked),
        (replace(READY, readiness=Readiness.UNKNOWN), InLine),
        (replace(READY, job=replace(JOB, required_labels=("ready",))), Blocked),
        (replace(READY, place=None), InLine),
        (replace(BEHIND, place=1), InLine),
        (RED, Repair),
        (replace(RED, checks=replace(RED.checks, failed_once=(5,))), RerunJobs),
        (replace(RED, checks=replace(RED.checks, failed_once=(5,)), spent_reruns=frozenset({5})), Repair),
        (replace(READY, conflicts=True), Repair),
        (record(review=replace(PASS, validation="it fails")), Repair),
        (record(RED, repaired=("a",)), Repair),
        (record(RED, repaired=("a", "a")), AskPerson),
        (record(replace(READY, conflicts=True), repaired=tuple("vwxyz")), Halt),
        (record(review=replace(PASS, verdict=Verdict.NEEDS_HUMAN)), Halt),
        (record(review=replace(PASS, protected=(".github/workflows/ci.yml",)), vouched="older"), Halt),
        (QUEUED, Enqueue),
        (replace(QUEUED, standing=replace(QUEUED.standing, is_in_queue=True)), InForgeQueue),
        (record(QUEUED, enqueued="a"), Halt),
    ],
)
def test_one_fact_is_enough_to_keep_it_from_merging(facts, decision):
    assert type(judge(facts, RULES)) is decision


@pytest.mark.parametrize(
    ("differences", "rules", "decision"),
    [
        ({}, RULES, UpdateBranch),
        ({}, VALIDATING, UpdateBranch),
        ({"is_unwritable": True}, RULES, AskPerson),
        ({"job": replace(JOB, actions=frozenset({"merge"}))}, RULES, AskPerson),
        ({"is_unwritable": True}, VALIDATING, Validate),
        ({"is_unwritable": True, "base": Base("m", False, is_required_in_head=True)}, VALIDATING, AskPerson),
        ({"checks": Checks()}, VALIDATING, Validate),
        ({"checks": Checks(), "base": Base("m", False, is_required_in_head=True)}, VALIDATING, UpdateBranch),
        ({"checks": Checks(), "trial": MergeTrial("a", "m", "")}, VALIDATING, Merge),
        ({"checks": Checks(), "trial": MergeTrial("a", "an older main", "")}, VALIDATING, Validate),
        ({"checks": Checks(), "trial": MergeTrial("an older head", "m", "")}, VALIDATING, Validate),
        ({"checks": Checks(), "trial": MergeTrial("a", "m", "it fails")}, VALIDATING, Repair),
    ],
)
def test_one_that_is_behind_is_tested_on_the_newest_main_first(differences, rules, decision):
    assert type(judge(replace(BEHIND, **differences), rules)) is decision


def test_a_clean_update_keeps_the_review_but_not_the_validation():
    updated = replace(pull(head="b"), record=OPTED_IN.after_update({"a"}, "b"))
    assert judge(updated, RULES) == Merge("b")
    assert isinstance(judge(updated, VALIDATING), Validate)


@pytest.mark.parametrize(
    ("facts", "need"),
    [
        (replace(READY, checks=None), Need.CHECKS),
        (replace(READY, conflicts=None), Need.CONFLICTS),
        (replace(READY, standing=None), Need.STANDING),
        (replace(READY, parent=None), Need.PARENT),
        (replace(READY, base=None), Need.BASE),
        (replace(READY, conflicts=True, is_armed=None), Need.AUTO_MERGE),
    ],
)
def test_a_fact_that_is_unknown_is_asked_for_and_never_taken_as_good(facts, need):
    assert judge(facts, RULES) is need


EVENTS = [
    *("push", "push back", "block", "unblock", "unlabel", "publish", "main moves", "update"),
    *("say automerge", "say stop", "review automerge", "review stop", "hear oldest", "hear newest"),
    *("request changes", "approve", "check passes", "check fails", "start review", "pass", "object"),
]
TO_A_MERGE = ["say automerge", "hear oldest", "publish", "start review", "pass", "check passes"]


class Play:
    """Plays events against the router and the gate. Commands and verdicts arrive late, and in any order.

    A head is named by its change and by the main under it, so a clean update keeps the first part.
    """

    def __init__(self, is_by_stranger):
        self.is_by_stranger = is_by_stranger
        self.live, self.main = replace(PULL, head="a on 0", labels=frozenset()), "0"
        self.known, self.job, self.reviews = ItemRecord(), None, ReviewDecision.SATISFIED
        self.unheard, self.heard, self.reviewing, self.verdicts, self.checks = [], [], [], {}, {}

    def merges_in(self, events):
        merges = 0
        for moment, event in enumerate(events, 1):
            self.happen(event, moment)
            if self.job and isinstance(decision := self.decide(), Merge):
                self.must_be_safe(decision)
                merges += 1
        return merges

    def happen(self, event, moment):
        live = self.live
        change, _, base = live.head.partition(" on ")
        match event.split():
            case ["push", *back]:
                self.live = replace(live, head=f"{'a' if back else moment} on {base}")
            case ["update"]:
                self.live = replace(live, head=f"{change} on {self.main}")
            case ["main", "moves"]:
                self.main = str(moment)
            case ["block"]:
                self.live = replace(live, labels=live.labels | {"security"})
            case ["unblock" | "unlabel"]:
                self.live = replace(live, labels=live.labels - {AUTOMERGE if event == "unlabel" else "security"})
            case ["publish"] if not self.known.is_labelled:
                self.live = replace(live, labels=live.labels & {"security"} | {self.known.label})
                self.known = replace(self.known, is_labelled=True)
            case ["say" | "review" as where, verb]:
                place = CommentPlace.REVIEW if where == "review" else CommentPlace.CONVERSATION
                comment = Comment(moment, 1, "alice", "", moment, moment, place)
                self.unheard.append(CommentTrigger(CommentCommand(Verb(verb)), live, comment, live.head))
            case ["hear", which] if self.unheard:
                self.heard.append(self.unheard.pop(0 if which == "oldest" else -1))
                routed = route(replace(self.heard[-1], item=live), self.known, "a/b", "/swarmd")
                self.known, self.job = (
                    routed.record,
                    routed.job or self.job,
                )  # a job that outlives its stop must not merge
            case ["request", "changes"] | ["approve"]:
                self.reviews = ReviewDecision.SATISFIED if event == "approve" else ReviewDecision.CHANGES_REQUESTED
            case ["check", outcome]:
                self.checks[live.head] = "passed" if outcome == "passes" else "failed"
            case ["start", "review"]:
                self.reviewing.append(live)
            case ["pass" | "object"] if self.reviewing:
                seen = self.reviewing.pop(0)
                verdict = self.verdicts[change_of(seen.head)] = (
                    Verdict.PASS if event == "pass" else Verdict.NEEDS_CHANGES
                )
                self.known = replace(self.known, review=ReviewResult(seen.version, seen.head, verdict))

    def decide(self):
        head = self.live.head
        updated_from = {old for old in self.known.known_heads if old != head and change_of(old) == change_of(head)}
        self.known = self.known.after_update(updated_from, head)
        learned = KNOWN | {"standing": Standing(self.reviews), "base": Base(self.main, head.endswith(f" {self.main}"))}
        checks = Checks(**{self.checks[head]: ("ci",)}) if head in self.checks else Checks()
        is_outside = self.is_by_stranger and self.known.vouched != head
        facts = LoopFacts(
            self.job, self.live, self.known, "master", has_outside_pusher=is_outside, checks=checks, **learned
        )
        return judge(facts, RULES)

    def must_be_safe(self, decision):
        head, last_word = self.live.head, max(self.heard, key=lambda said: said.comment.id)
        assert decision.sha == head
        assert self.verdicts.get(change_of(head)) == "pass"
        assert self.checks.get(head) == "passed"
        assert head.endswith(f" on {self.main}")
        assert self.reviews is ReviewDecision.SATISFIED
        assert last_word.command.verb is Verb.AUTOMERGE
        assert not self.is_by_stranger or change_of(last_word.head) == change_of(head)
        assert self.live.labels == {AUTOMERGE}


def change_of(head):
    return head.partition(" on ")[0]


@st.composite
def interleavings(draw):
    """The way to a merge, twice over, with anything in between."""
    events = TO_A_MERGE * 2
    for event in draw(st.lists(st.sampled_from(EVENTS), max_size=10)):
        events.insert(draw(st.integers(0, len(events))), event)
    return events


@settings(max_examples=800)
@given(interleavings(), st.booleans())
@example(["say automerge", "say stop", "hear newest", *TO_A_MERGE[1:]], False)
@example(["say automerge", "push", *TO_A_MERGE[1:]], True)
def test_no_interleaving_merges_anything_but_an_agreed_passed_head_that_is_green_on_main(events, is_by_stranger):
    Play(is_by_stranger).merges_in(events)


def test_the_interleavings_do_reach_a_merge():
    assert Play(is_by_stranger=True).merges_in([*TO_A_MERGE, "main moves", "update", "check passes"]) == 2
