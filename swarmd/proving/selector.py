"""Selection at a cost that follows what has changed.

After weeks of running, most open goals are ones that were missed, and the same thing holds each of them at every step.
So such a hold is remembered, and its goal is left out of the ranking until something that the hold rests on changes.
The answer is always the one that `selection.choose` would give for all open goals.
"""

import bisect
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from swarmd.goals.snapshot import Goal, Snapshot, Status
from swarmd.proving import selection
from swarmd.proving.selection import UNWORKABLE, Choice, Hold, SelectionFacts, Why

LASTING = (*UNWORKABLE, Why.PARKED, Why.BACKOFF, Why.PROVIDERS)

GroupKey = tuple[Why, bool]  # and whether it is an outage


class Place(NamedTuple):
    """A goal's place among those that are held alike."""

    until: float
    arrival: int
    goal_id: str


class Remembered(NamedTuple):
    hold: Hold
    place: Place
    rests_on: tuple[str, ...]  # paths and goal ids, as in `Snapshot.touched_since`


class Selector:
    """It does no I/O, and is for one caller at a time."""

    def __init__(self) -> None:
        self.unworkable: set[str] = set()  # the open goals that this daemon will not close by itself
        self._last: SelectionFacts | None = None
        self._to_rank: dict[str, Goal] = {}  # the open goals whose hold is not remembered
        self._held: dict[str, Remembered] = {}
        self._groups: defaultdict[GroupKey, list[Place]] = defaultdict(list)  # each sorted
        self._unworkable_for_now: set[str] = set()  # those of `unworkable` that are in `_to_rank`
        self._arrivals = itertools.count()

    def choose(self, facts: SelectionFacts, most: int, changed_states: Iterable[str] = ()) -> Choice:
        """The first `most` free goals. `changed_states` names those whose state has changed since the last call."""
        eventful = {*facts.running, *facts.in_flight, *facts.claims, *facts.interrupted, *facts.unjudged}
        self._forget_outdated(facts)
        self._forget({*changed_states, *eventful}, facts.snapshot)
        self._last = facts
        choice = selection.choose(self._to_rank.values(), facts, most)
        passing = []
        for goal_id, held in choice.holds:
            if held.why in LASTING and goal_id not in eventful and held not in facts.environments.values():
                self._remember(self._to_rank.pop(goal_id), held, facts)
            else:
                passing.append((goal_id, held))
        self._unworkable_for_now = {goal_id for goal_id, held in passing if held.why in UNWORKABLE}
        self.unworkable |= self._unworkable_for_now
        return self._with_remembered(choice.free, passing)

    def _forget_outdated(self, facts: SelectionFacts) -> None:
        last, snapshot = self._last, facts.snapshot
        touched = snapshot.touched_since(last.snapshot.commit) if last else None
        if last is None or touched is None or _terms(last) != _terms(facts) or last.states is not facts.states:
            self._start_afresh(snapshot)
            return
        self.unworkable -= self._unworkable_for_now
        if touched:
            resting = [goal_id for goal_id, held in self._held.items() if not touched.isdisjoint(held.rests_on)]
            self._forget([*touched, *resting], snapshot)
        is_availability_new = _availability(last) != _availability(facts)
        for (why, _), places in list(self._groups.items()):
            is_void = why is Why.PROVIDERS and is_availability_new
            count = len(places) if is_void else bisect.bisect_right(places, facts.now, key=lambda place: place.until)
            self._forget([place.goal_id for place in reversed(places[:count])], snapshot)

    def _start_afresh(self, snapshot: Snapshot) -> None:
        self._to_rank = {goal.id: goal for goal in snapshot.open}
        self._held.clear()
        self._groups.clear()
        self.unworkable = set()

    def _remember(self, goal: Goal, held: Hold, facts: SelectionFacts) -> None:
        state = facts.states.get(goal.id)
        rests_on = (goal.lean, *(state.inputs if state else ()), *goal.deps, *facts.snapshot.subs.get(goal.id, ()))
        place = Place(held.blocked.until or math.inf, next(self._arrivals), goal.id)
        self._held[goal.id] = Remembered(held, place, rests_on)
        bisect.insort(self._groups[_group_of(held)], place)
        if held.why in UNWORKABLE:
            self.unworkable.add(goal.id)

    def _forget(self, goal_ids: Iterable[str], snapshot: Snapshot) -> None:
        """Has these goals judged afresh, as `snapshot` has them. A name that is no goal's does nothing."""
        for goal_id in goal_ids:
            if remembered := self._held.pop(goal_id, None):
                places = self._groups[_group_of(remembered.hold)]
                del places[bisect.bisect_left(places, remembered.place)]
                self.unworkable.discard(goal_id)
            goal = snapshot.goals.get(goal_id)
            if goal and goal.status is Status.OPEN:
                self._to_rank[goal_id] = goal
            else:
                self._to_rank.pop(goal_id, None)

    def _with_remembered(self, free: list[Goal], passing: list[tuple[str, Hold]]) -> Choice:
        holds, counts = list(passing), Counter(held.why for _, held in passing)
        for (why, _), places in self._groups.items():
            if places:
                first = places[0].goal_id
                holds.append((first, self._held[first].hold))
                counts[why] += len(places)
        return Choice(free, holds, counts)


def _group_of(held: Hold) -> GroupKey:
    return held.why, held.blocked.is_outage


def _terms(facts: SelectionFacts) -> object:
    """What every hold rests on."""
    provers = [replace(prover, unavailable=None) for prover in facts.provers]
    return provers, facts.max_rounds, facts.recovery, facts.scope


def _availability(facts: SelectionFacts) -> object:
    """What a wait for a provider rests on. Its end is rounded, since a fleet's is read off another clock each time."""
    waits = [prover.unavailable for prover in facts.provers]
    return [wait and (wait.reason, round(wait.until or 0)) for wait in waits], facts.environments
