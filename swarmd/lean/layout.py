"""Where a project keeps the proof of a goal."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass

from swarmd.config import LeanSettings
from swarmd.lean.lake import module_file, name_parts


def camel(goal_id: str) -> str:
    return "".join(part[:1].upper() + part[1:] for part in goal_id.split("-"))


@dataclass(frozen=True)
class Layout:
    """Where a project keeps proofs."""

    root: str
    folder: str
    prefix: str

    @classmethod
    def of(cls, root: str, settings: LeanSettings) -> Layout:
        return cls(root, f"{root}library", "Unsorry") if root else cls(root, settings.library, settings.prefix)

    def module(self, goal_id: str) -> str:
        name = camel(goal_id)
        return f"{self.prefix}.«{name}»" if name[0].isdigit() else f"{self.prefix}.{name}"

    def module_path(self, goal_id: str) -> str:
        return posixpath.normpath(f"{self.folder}/{module_file(self.module(goal_id))}")

    def index_path(self, sha: str) -> str:
        return f"{self.root}library/index/{sha}.aisp"

    def goal_of(self, module: str, goal_ids: Iterable[str]) -> str | None:
        """The goal whose proof this module is, if it is one's."""
        name = name_parts(module)[len(name_parts(self.prefix)) :]
        return next((goal_id for goal_id in goal_ids if [camel(goal_id)] == name), None)
