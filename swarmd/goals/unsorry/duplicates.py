"""What no two goals may share, and which goals may be the same one under another name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from swarmd.errors import WorkError
from swarmd.goals.snapshot import Snapshot
from swarmd.goals.unsorry.paths import has_files_of, has_house_rules
from swarmd.goals.unsorry.shortlist import Signs, signs
from swarmd.goals.unsorry.statement import statement_hash, theorem_name
from swarmd.lean.layout import camel

MAX_LOOKALIKES = 64


class GoalFingerprint(NamedTuple):
    sha: str
    name: str
    signs: Signs

    @classmethod
    def of(cls, source: str) -> GoalFingerprint:
        return cls(statement_hash(source), theorem_name(source), signs(source))


@dataclass
class DuplicateIndex:
    """Each table names the goals that have that part of a fingerprint."""

    entered: dict[str, GoalFingerprint | None] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    by_statement_signs: dict[int, list[str]] = field(default_factory=dict)

    def add(self, goal_id: str, fingerprint: GoalFingerprint | None) -> None:
        self.add_names(goal_id, fingerprint)
        if fingerprint:
            self.by_statement_signs.setdefault(fingerprint.signs.of_statement, []).append(goal_id)

    def add_names(self, goal_id: str, fingerprint: GoalFingerprint | None) -> None:
        """Enters a goal without making it a lookalike, for one whose likeness is known already."""
        self.entered[goal_id] = fingerprint
        self.modules[camel(goal_id)] = goal_id
        if fingerprint:
            self.hashes[fingerprint.sha] = goal_id
            self.names[fingerprint.name] = goal_id

    def following(self, fingerprints: Mapping[str, GoalFingerprint | None]) -> DuplicateIndex:
        """This one with the new goals added, or a new one where a goal has changed or gone."""
        is_growth = all(id in fingerprints and fingerprints[id] is old for id, old in self.entered.items())
        index = self if is_growth else DuplicateIndex()
        for goal_id in [id for id in fingerprints if id not in index.entered]:
            index.add(goal_id, fingerprints[goal_id])
        return index

    def lookalikes(self, fingerprint: GoalFingerprint) -> list[str]:
        """The goals that may have this statement, the likeliest first."""

        def differences(goal_id: str) -> tuple[bool, bool]:
            theirs = self.entered[goal_id] or fingerprint
            return theirs.signs != fingerprint.signs, theirs.sha != fingerprint.sha

        return sorted(self.by_statement_signs.get(fingerprint.signs.of_statement, ()), key=differences)[:MAX_LOOKALIKES]


@dataclass
class Taken:
    """The ids and names in use: on main, and among the goals that are about to join it."""

    snapshot: Snapshot
    on_main: DuplicateIndex
    indexed_hashes: Mapping[str, str]  # the goal under each statement hash in main's index
    joining: DuplicateIndex = field(default_factory=DuplicateIndex)
    joining_sources: dict[str, str] = field(default_factory=dict)

    def check_id(self, goal_id: str) -> None:
        """Refuses an id, or a module's name, that another goal has."""
        snapshot, module = self.snapshot, camel(goal_id)
        other = self.joining.modules.get(module) or self.on_main.modules.get(module)
        if other == goal_id or has_files_of(snapshot, goal_id):
            is_on_main = has_files_of(snapshot, goal_id) or goal_id in snapshot.goals
            raise WorkError(f"the id {goal_id} is taken" + ("" if is_on_main else " by a goal on its way to main"))
        if other:
            raise WorkError(f"{goal_id} and {other} would have the same module")

    def check_protocol(self, goal_id: str, fingerprint: GoalFingerprint) -> None:
        """Under unsorry's protocol, refuses a statement hash or a theorem's name that another goal has."""
        if not has_house_rules(self.snapshot):
            return
        for hashes in (self.joining.hashes, self.on_main.hashes, self.indexed_hashes):
            if other := hashes.get(fingerprint.sha):
                raise WorkError(f"{goal_id} and {other} have the same statement hash; rename its first theorem")
        for names in (self.joining.names, self.on_main.names):
            if fingerprint.name and (other := names.get(fingerprint.name)):
                raise WorkError(f"{goal_id} and {other} both name their theorem {fingerprint.name}")

    def add_names(self, goal_id: str, fingerprint: GoalFingerprint) -> None:
        self.joining.add_names(goal_id, fingerprint)

    def add(self, goal_id: str, source: str, fingerprint: GoalFingerprint) -> None:
        self.joining.add(goal_id, fingerprint)
        self.joining_sources[goal_id] = source
