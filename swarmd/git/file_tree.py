"""The files of one commit, as far as they are worth remembering."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class FileTree:
    commit: str = ""
    blobs: Mapping[str, str] = field(default_factory=dict)  # by path

    def fingerprint(self, paths: Iterable[str]) -> str:
        """A digest that changes when any of these files changes, appears or goes."""
        listing = "".join(f"{path}\0{self._version_of(path)}\0" for path in sorted(set(paths)))
        return hashlib.sha256(listing.encode(errors="replace")).hexdigest()[:24]

    def _version_of(self, path: str) -> str | bool:
        return self.blobs.get(path, False)
