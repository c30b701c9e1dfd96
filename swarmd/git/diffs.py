"""Diffs for an agent to read, and the lines of a diff on which a forge takes a comment."""

import re
from dataclasses import dataclass
from fnmatch import fnmatch

from swarmd.errors import WorkError
from swarmd.git.mirror import Mirror
from swarmd.runtime.process import MB, Limits, Stop, run

DATA = ("*.lock", "*-lock.*", "*.sum", "*.json", "*.jsonl", "*.csv", "*.tsv", "*.svg", "*.snap", "*.map", "*.min.*")
MOST_LISTED = 300
COUNTS = re.compile(r"(\d+|-)\t(\d+|-)\t(?:\0([^\0]*)\0)?([^\0]*)\0")
HUNK = re.compile(r"(?m)^@@ -\S+ \+(\d+)(?:,(\d+))? @@")


@dataclass(frozen=True)
class ChangedFile:
    path: str
    renamed_from: str
    added: int
    removed: int

    @property
    def is_data(self) -> bool:
        return any(fnmatch(self.path, pattern) for pattern in DATA)

    @property
    def paths(self) -> list[str]:
        return [self.renamed_from, self.path] if self.renamed_from else [self.path]

    def __str__(self) -> str:
        return f"{' => '.join(self.paths)} (+{self.added} -{self.removed})"


@dataclass(frozen=True)
class Diffs:
    mirror: Mirror

    async def files(self, old: str, new: str) -> list[ChangedFile]:
        """The files that differ, in the order in which they are best read: source before data, short before long."""
        result = await run(self.mirror.command(*_diff_tree("--numstat", "-z", old, new)), Limits(600, output=64 * MB))
        if not result.ok:
            raise WorkError(f"git cannot compare {old[:10]} with {new[:10]}: {result.complaint}")
        found = [
            ChangedFile(path, renamed_from, int(added.replace("-", "0")), int(removed.replace("-", "0")))
            for added, removed, renamed_from, path in COUNTS.findall(result.stdout.decode(errors="replace"))
        ]
        return sorted(found, key=lambda file: (file.is_data, file.added + file.removed))

    async def text(self, old: str, new: str, limit: int) -> str:
        """A list of the changed files, and their diffs up to about `limit` characters. It says where it is cut."""
        files = await self.files(old, new)
        listing = [str(file) for file in files[:MOST_LISTED]]
        if len(files) > MOST_LISTED:
            listing.append(f"and {len(files) - MOST_LISTED} more files")
        patches = ""
        for group in _groups(files[:MOST_LISTED]):
            if len(patches) <= limit:
                patches += await self._patch(old, new, group, limit - len(patches))
        whole = "\n".join([*listing, "", patches])
        if len(whole) <= limit and len(files) <= MOST_LISTED:
            return whole
        return f"{whole[:limit]}\n[The diff is cut here, so it does not show all that has changed.]"

    async def lines(self, old: str, new: str, file: ChangedFile) -> list[range]:
        """The lines of the file's new version that its diff shows."""
        hunks = HUNK.findall(await self._patch(old, new, [file], MB))
        return [range(int(start), int(start) + int(count or 1)) for start, count in hunks]

    async def _patch(self, old: str, new: str, files: list[ChangedFile], limit: int) -> str:
        """The diffs of these files. Git is stopped once there are more than `limit` characters."""

        def has_enough(line: bytes) -> bool:
            if len(start) <= 4 * limit:
                start.extend(line + b"\n")
            return len(start) > 4 * limit

        start = bytearray()
        paths = [f":(literal){path}" for file in files for path in file.paths]
        command = self.mirror.command(*_diff_tree("-p", old, new, "--", *paths))
        result = await run(command, Limits(600, output=MB), has_enough)
        if not (result.ok or result.stop is Stop.FINISHED):
            raise WorkError(f"git cannot compare {old[:10]} with {new[:10]}: {result.complaint}")
        return start.decode(errors="replace")


def _diff_tree(*arguments: str) -> list[str]:
    return ["-c", "core.quotePath=false", "diff-tree", "-r", "--find-renames", *arguments]


def _groups(files: list[ChangedFile]) -> list[list[ChangedFile]]:
    """Source, long source and data. Git keeps its own order within one command, so each group gets its own."""
    groups: dict[tuple[bool, bool], list[ChangedFile]] = {}
    for file in files:
        groups.setdefault((file.is_data, file.added + file.removed > 500), []).append(file)
    return list(groups.values())
