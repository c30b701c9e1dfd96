"""The selector must answer as plain selection does, while it looks only at what has changed."""

import random
from dataclasses import replace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmd.goals.snapshot import Goal, Snapshot, Status, Update
from swarmd.goals.source import Claim
from swarmd.proving import selection
from swarmd.proving.retry_policy import GoalState, Prover, state_fingerprint
from swarmd.proving.selection import UNWORKABLE, Hold, Scope, SelectionFacts, Why
from swarmd.proving.selector import Selector
from swarmd.runtime.blocked import Blocked

TACTICS, MODEL = Prover("tactics", "t", deterministic=True), Prover("model", "m", deterministic=False)
IDS = ["a", "b", "c"]
STATES = [
    {},
    {"tried": ("t",)},
    {"tried": ("t",), "rounds": 3},
    {"not_before": 150},
    {"skipped": "no"},
    {"demoted": 10},
]


def goal(id, **fields):
    return Goal(id, "prove", Status.OPEN, f"goals/{id}.lean", deps=("a",) if id == "b" else ())._replace(**fields)


def learnt(snapshot, goal_id, **fields):
    inputs = ("lean-toolchain",)
    return GoalState(inputs, state_fingerprint(snapshot, goal(goal_id), inputs), **fields)


def committed(snapshot, touched, **tables):
    update = Update(snapshot.commit, frozenset([touched]))
    return replace(snapshot, commit=snapshot.commit + "'", updates=(*snapshot.updates, update)[-3:], **tables)


def toggled(table, key, value):
    return {other: each for other, each in table.items() if other != key} if key in table else {**table, key: value}


def after(event, id, number, facts):
    """The facts after one thing has happened."""
    main, blobs = facts.snapshot, facts.snapshot.blobs
    if event == "state":
        facts.states[id] = learnt(main, id, **STATES[number])
    paused = replace(MODEL, unavailable=Blocked("paused", until=[None, 130, 170][number % 3]))
    record = goal(id, **[{}, {"status": Status.BLOCKED}, {"phase": "translate"}, {"aff": -10}, {"aff": 3}, {}][number])
    changes = {
        "state": {},
        "time": {"now": facts.now + 10 * number},
        "record": {"snapshot": committed(main, id, goals={**main.goals, id: record})},
        "removal": {"snapshot": committed(main, id, goals=toggled(main.goals, id, record))},
        "statement": {"snapshot": committed(main, record.lean, blobs=toggled(blobs, record.lean, "x"))},
        "pin": {"snapshot": committed(main, "lean-toolchain", blobs=toggled(blobs, "lean-toolchain", "x"))},
        "proof": {"snapshot": committed(main, id, index=toggled(main.index, f"index/{id}", id))},
        "provers": {"provers": [[TACTICS], [TACTICS, MODEL], [TACTICS, paused]][IDS.index(id)]},
        "running": {"running": facts.running ^ {id}},
        "unjudged": {"unjudged": facts.unjudged ^ {id}},
        "in flight": {"in_flight": toggled(facts.in_flight, id, "there")},
        "claim": {"claims": toggled(facts.claims, id, Claim(id, "rival", 140))},
        "interruption": {"interrupted": toggled(facts.interrupted, id, Hold(Why.SKIPPED, Blocked("bug", until=160)))},
        "environment": {"environments": toggled(facts.environments, "", Hold(Why.SKIPPED, Blocked("no Lean")))},
        "recovery": {"recovery": not facts.recovery},
        "scope": {"scope": Scope(id if number else None, is_exclusive=number > 3)},
        "reload": {"states": {}},
    }
    return replace(facts, **changes[event])


EVENTS = ["state"] * 6 + ["time", "record", "removal", "statement", "pin", "proof", "provers", "running", "unjudged"]
EVENTS += ["in flight", "claim", "interruption", "environment", "recovery", "scope", "reload", "time", "provers"]


@given(st.integers())
def test_whatever_happens_it_chooses_as_plain_selection_does(seed):
    chance, selector, changed = random.Random(seed), Selector(), set()
    facts = SelectionFacts(Snapshot("main", goals={id: goal(id) for id in IDS}), 100, [TACTICS, MODEL], states={})
    for _ in range(80):
        event, id = chance.choice(EVENTS), chance.choice(IDS)
        facts = after(event, id, chance.randrange(6), facts)
        changed |= {id} if event == "state" else set()
        if chance.random() < 0.3:  # several things may happen between two steps
            continue
        ours, plain = selector.choose(facts, 9, changed), selection.choose(facts.snapshot.open, facts, 9)
        changed = set()
        assert ours.free == plain.free
        assert ours.counts == plain.counts
        assert selector.unworkable == {goal_id for goal_id, held in plain.holds if held.why in UNWORKABLE}
        rest, plain_rest = selection.why_none_is_free(ours), selection.why_none_is_free(plain)
        assert replace(rest, reason="") == replace(plain_rest, reason="")


@pytest.mark.parametrize("missed", [{"tried": ("t",), "rounds": 3}, {"not_before": 150}, {"tried": ("t",)}])
def test_a_step_judges_no_missed_goal_again_also_after_main_has_moved(missed):
    main = Snapshot("main", goals={f"goal-{n}": goal(f"goal-{n}") for n in range(500)})
    states = {id: learnt(main, id, **missed) for id in main.goals}
    facts = SelectionFacts(main, 100, [TACTICS, replace(MODEL, unavailable=Blocked("paused"))], states)
    selector = Selector()
    selector.choose(facts, 1)
    later = committed(main, "new", goals={**main.goals, "new": goal("new")})
    with mock.patch.object(selection, "why_not_free", wraps=selection.why_not_free) as judged:
        choice = selector.choose(replace(facts, snapshot=later, now=101), 2)
    assert [call.args[0].id for call in judged.call_args_list] == ["new"]
    assert choice.counts.total() == 500
