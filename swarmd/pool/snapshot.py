"""What one commit of main says about the pool. The next snapshot is made from the difference."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from swarmd.errors import WorkError
from swarmd.pool import records
from swarmd.pool.records import Goal, IndexEntry, Split, Status, Suite

PINS = ("lean-toolchain", "lake-manifest.json", "lakefile.toml", "lakefile.lean")
PROTOCOL = "swarm/protocol.aisp"
CANDIDATES = "backlog/candidates/"
QUEUE_BOARD = "docs/queue.json"

RECORD = re.compile(
    r"(?:(?P<goals>goals)"
    r"|(?P<index>(?:packages/[^/]+/|targets/[^/]+/_verify/)?library/index)"
    r"|(?P<splits>decompositions)"
    r"|(?P<suites>targets/[^/]+(?=/skeleton\.aisp)))"
    r"/(?P<stem>[^/]+)\.aisp"
)
PARSERS: dict[str, Callable[[bytes, str], object]] = {
    "goals": records.parse_goal,
    "index": records.parse_index,
    "splits": records.parse_split,
    "suites": records.parse_suite,
}


def is_record(path: str) -> bool:
    return path.endswith(".aisp") and RECORD.fullmatch(path) is not None


def is_tracked(path: str) -> bool:
    """Whether a snapshot remembers this file's blob."""
    return path.endswith((".lean", *PINS)) or path.startswith(("goals/", CANDIDATES)) or path in (PROTOCOL, QUEUE_BOARD)


@dataclass(frozen=True)
class Snapshot:
    """The four tables of records are keyed by path, apart from `goals`, which is keyed by id."""

    commit: str = ""
    blobs: Mapping[str, str] = field(default_factory=dict)
    goals: Mapping[str, Goal] = field(default_factory=dict)
    index: Mapping[str, IndexEntry] = field(default_factory=dict)
    splits: Mapping[str, Split] = field(default_factory=dict)
    suites: Mapping[str, Suite] = field(default_factory=dict)
    invalid: Mapping[str, str] = field(default_factory=dict)

    def updated(
        self, commit: str, changed: Mapping[str, str | None], contents: Mapping[str, bytes | WorkError]
    ) -> "Snapshot":
        """`changed` gives each path's new blob, or None where it is gone; `contents` has the records."""
        tables: dict[str, Any] = {name: dict(getattr(self, name)) for name in (*PARSERS, "blobs", "invalid")}
        for path, blob in changed.items():
            if blob is None:
                tables["blobs"].pop(path, None)
            elif is_tracked(path):
                tables["blobs"][path] = blob
            if not (found := RECORD.fullmatch(path)):
                continue
            table = next(name for name in PARSERS if found[name])
            key = found["stem"] if table == "goals" else path
            tables[table].pop(key, None)
            tables["invalid"].pop(path, None)
            try:
                if isinstance(data := contents.get(path), WorkError):
                    raise data
                if data is not None:
                    tables[table][key] = PARSERS[table](data, found["stem"])
            except WorkError as error:
                tables["invalid"][path] = str(error)
        return replace(self, commit=commit, **tables)

    @cached_property
    def is_swarm(self) -> bool:
        return bool(self.goals) or any(path.startswith("goals/") for path in self.blobs)

    @property
    def has_house_rules(self) -> bool:
        return PROTOCOL in self.blobs

    @property
    def unreadable(self) -> list[dict[str, str]]:
        return [{"path": path, "reason": reason} for path, reason in sorted(self.invalid.items())]

    @cached_property
    def counts(self) -> dict[str, int]:
        counted = Counter(goal.status for goal in self.goals.values())
        return {status.value: counted[status] for status in Status}

    @cached_property
    def open(self) -> list[Goal]:
        return [goal for goal in self.goals.values() if goal.status is Status.OPEN]

    @cached_property
    def proofs(self) -> dict[str, str]:
        """Each proved goal's index entry: active, in an archive or in a suite."""
        return {entry.goal: path for path, entry in self.index.items()}

    @cached_property
    def hashes(self) -> dict[str, str]:
        """The goal under each statement hash in the index."""
        return {path.rpartition("/")[2].removesuffix(".aisp"): entry.goal for path, entry in self.index.items()}

    @cached_property
    def subs(self) -> dict[str, tuple[str, ...]]:
        subs: dict[str, tuple[str, ...]] = {}
        for split in self.splits.values():
            subs[split.parent] = tuple(dict.fromkeys(subs.get(split.parent, ()) + split.subs))
        return subs

    @cached_property
    def parents(self) -> dict[str, str]:
        return {sub: parent for parent, subs in self.subs.items() for sub in subs}

    @cached_property
    def reopenable(self) -> list[str]:
        blocked = (id for id in self.subs if id in self.goals and self.goals[id].status is Status.BLOCKED)
        return sorted(id for id in blocked if self.subs_proved(id) and id not in self.proofs)

    def subs_proved(self, goal_id: str) -> bool:
        subs = self.subs.get(goal_id, ())
        return bool(subs) and all(sub in self.proofs for sub in subs)

    def lineage(self, goal_id: str) -> list[str]:
        """The goal, then its parent, and so on up."""
        line = [goal_id]
        while (parent := self.parents.get(line[-1])) and parent not in line:
            line.append(parent)
        return line

    def project_of(self, goal_id: str) -> str:
        """The folder of the Lake project that builds this goal, as a path prefix: empty for the root."""
        for path, suite in self.suites.items():
            root = path.removesuffix("skeleton.aisp") + "_verify/"
            if self.has_project(root) and not suite.members.isdisjoint(self.lineage(goal_id)):
                return root
        return ""

    def has_files_of(self, goal_id: str) -> bool:
        return any(f"goals/{goal_id}.{end}" in self.blobs for end in ("aisp", "lean"))

    def has_project(self, root: str) -> bool:
        return f"{root}lakefile.toml" in self.blobs or f"{root}lakefile.lean" in self.blobs

    def fingerprint(self, paths: Iterable[str]) -> str:
        """Changes when any of these files changes, appears or goes."""
        listing = "".join(f"{path}\0{self.blobs.get(path, path in self.index)}\0" for path in sorted(set(paths)))
        return hashlib.sha256(listing.encode(errors="replace")).hexdigest()[:24]
