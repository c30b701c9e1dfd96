"""What no two goals may share, and which goals may be the same one under another name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from swarmd.errors import WorkError
from swarmd.pool.shortlist import Signs, signs
from swarmd.pool.snapshot import Snapshot
from swarmd.pool.statement import camel, statement_hash, theorem_name

MAX_LOOKALIKES = 64


class Marks(NamedTuple):
    sha: str
    name: str
    signs: Signs

    @classmethod
    def of(cls, source: str) -> "Marks":
        return cls(statement_hash(source), theorem_name(source), signs(source))


@dataclass
class Register:
    """Each table names the goals that have the mark."""

    entered: dict[str, Marks | None] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    by_statement_signs: dict[int, list[str]] = field(default_factory=dict)

    def add(self, goal_id: str, marks: Marks | None) -> None:
        self.add_names(goal_id, marks)
        if marks:
            self.by_statement_signs.setdefault(marks.signs.of_statement, []).append(goal_id)

    def add_names(self, goal_id: str, marks: Marks | None) -> None:
        """Enters a goal without making it a lookalike, for one whose likeness is known already."""
        self.entered[goal_id] = marks
        self.modules[camel(goal_id)] = goal_id
        if marks:
            self.hashes[marks.sha] = goal_id
            self.names[marks.name] = goal_id

    def following(self, marks: Mapping[str, Marks | None]) -> "Register":
        """This one with the new goals added, or a new one where a goal has changed or gone."""
        is_growth = all(id in marks and marks[id] is old for id, old in self.entered.items())
        register = self if is_growth else Register()
        for goal_id in [id for id in marks if id not in register.entered]:
            register.add(goal_id, marks[goal_id])
        return register

    def lookalikes(self, marks: Marks) -> list[str]:
        """The goals that may have this statement, the likeliest first."""

        def differences(goal_id: str) -> tuple[bool, bool]:
            theirs = self.entered[goal_id] or marks
            return theirs.signs != marks.signs, theirs.sha != marks.sha

        return sorted(self.by_statement_signs.get(marks.signs.of_statement, ()), key=differences)[:MAX_LOOKALIKES]


@dataclass
class Taken:
    """The ids and names in use: on main, and among the goals that are about to join it."""

    snapshot: Snapshot
    on_main: Register
    joining: Register = field(default_factory=Register)
    joining_sources: dict[str, str] = field(default_factory=dict)

    def check_id(self, goal_id: str) -> None:
        """Refuses an id, or a module's name, that another goal has."""
        snapshot, module = self.snapshot, camel(goal_id)
        other = self.joining.modules.get(module) or self.on_main.modules.get(module)
        if other == goal_id or snapshot.has_files_of(goal_id):
            is_on_main = snapshot.has_files_of(goal_id) or goal_id in snapshot.goals
            raise WorkError(f"the id {goal_id} is taken" + ("" if is_on_main else " by a goal on its way to main"))
        if other:
            raise WorkError(f"{goal_id} and {other} would have the same module")

    def check_protocol(self, goal_id: str, marks: Marks) -> None:
        """Under unsorry's protocol, refuses a statement hash or a theorem's name that another goal has."""
        if not self.snapshot.has_house_rules:
            return
        for hashes in (self.joining.hashes, self.on_main.hashes, self.snapshot.hashes):
            if other := hashes.get(marks.sha):
                raise WorkError(f"{goal_id} and {other} have the same statement hash; rename its first theorem")
        for names in (self.joining.names, self.on_main.names):
            if marks.name and (other := names.get(marks.name)):
                raise WorkError(f"{goal_id} and {other} both name their theorem {marks.name}")

    def add(self, goal_id: str, source: str, marks: Marks) -> None:
        self.joining.add(goal_id, marks)
        self.joining_sources[goal_id] = source
