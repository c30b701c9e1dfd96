"""How a goal is told from the others: what no two may share, and what makes two alike."""

import heapq
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from swarmd.errors import WorkError
from swarmd.pool.lean_text import code_only, open_theorem
from swarmd.pool.snapshot import Snapshot
from swarmd.pool.statement import camel, likeness, statement_hash


class Marks(NamedTuple):
    sha: str
    likeness: str
    name: str

    @classmethod
    def of(cls, source: str) -> "Marks":
        return cls(statement_hash(source), likeness(source), open_theorem(source).name)


@dataclass
class Register:
    """Each table names the goal that has the mark."""

    entered: dict[str, Marks | None] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    likenesses: dict[str, str] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)

    def add(self, goal_id: str, marks: Marks | None) -> None:
        self.entered[goal_id], self.modules[camel(goal_id)] = marks, goal_id
        if marks:
            self.hashes[marks.sha] = self.likenesses[marks.likeness] = self.names[marks.name] = goal_id

    def following(self, marks: Mapping[str, Marks | None]) -> "Register":
        """This one with the new goals added, or a new one where a goal has changed or gone."""
        is_growth = all(id in marks and marks[id] is old for id, old in self.entered.items())
        register = self if is_growth else Register()
        for goal_id in [id for id in marks if id not in register.entered]:
            register.add(goal_id, marks[goal_id])
        return register


@dataclass
class Taken:
    """The ids and statements in use: on main, and among the goals that are about to join it."""

    snapshot: Snapshot
    on_main: Register
    joining: Register = field(default_factory=Register)

    def twin_of(self, marks: Marks) -> str | None:
        return self.joining.likenesses.get(marks.likeness) or self.on_main.likenesses.get(marks.likeness)

    def check(self, goal_id: str, marks: Marks, repeats_are_fine: bool = False) -> None:
        snapshot, module = self.snapshot, camel(goal_id)
        other = self.joining.modules.get(module) or self.on_main.modules.get(module)
        if other == goal_id or snapshot.has_files_of(goal_id):
            is_on_main = snapshot.has_files_of(goal_id) or goal_id in snapshot.goals
            raise WorkError(f"the id {goal_id} is taken" + ("" if is_on_main else " by a goal on its way to main"))
        if other:
            raise WorkError(f"{goal_id} and {other} would have the same module")
        if not repeats_are_fine and (other := self.twin_of(marks)):
            raise WorkError(f"{goal_id} is a duplicate of {other}")
        for hashes in (self.joining.hashes, self.on_main.hashes, snapshot.hashes):
            if other := hashes.get(marks.sha):
                raise WorkError(f"{goal_id} and {other} have the same statement hash; rename its first theorem")
        for names in (self.joining.names, self.on_main.names) if snapshot.has_house_rules else ():
            if other := names.get(marks.name):
                raise WorkError(f"{goal_id} and {other} both name their theorem {marks.name}")

    def take(self, goal_id: str, marks: Marks, repeats_are_fine: bool = False) -> None:
        self.check(goal_id, marks, repeats_are_fine)
        self.joining.add(goal_id, marks)


def symbols(source: str) -> tuple[str, ...]:
    """What a statement is about: its operators and constants, without its variables."""
    code = code_only(source)
    stated = code[max(code.rfind("theorem "), code.rfind("lemma "), 0) :].rpartition(":=")[0].split(maxsplit=2)
    return tuple(map(sys.intern, set(re.findall(r"\w{3,}|\d+|[^\w\s():,.]", stated[-1] if stated else "")) or {""}))


def most_alike(source: str, others: Mapping[str, tuple[str, ...] | None], most: int, least_share: float) -> list[str]:
    wanted, scored = set(symbols(source)), []
    for goal_id, theirs in others.items():
        shared = len(wanted.intersection(theirs or ()))
        if (share := shared / (len(wanted) + len(theirs or ()) - shared)) >= least_share:
            scored.append((-share, goal_id))
    return [goal_id for _, goal_id in heapq.nsmallest(most, scored)]
