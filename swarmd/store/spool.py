"""Paid output, on the local disk from the moment a provider returns until it has been judged.

It is apart from the database so that it also survives that database being unreachable.
"""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

import anyio
from pydantic import TypeAdapter

from swarmd.runtime.files import write_atomically
from swarmd.runtime.logs import log


@dataclass(frozen=True)
class Proposal:
    run_id: str
    provider: str
    output: str
    seconds: float = 0
    model: str | None = None
    effort: str | None = None


SHAPE = TypeAdapter(Proposal)


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._unwritten: dict[Path, Proposal] = {}  # what the disk had no room for

    async def put(self, task: str, subject: str, proposal: Proposal) -> None:
        path = self._path(task, subject)
        try:
            await anyio.to_thread.run_sync(write_atomically, path, SHAPE.dump_json(proposal))
            self._unwritten.pop(path, None)
        except OSError as error:
            log.warning("spool.unwritten", message=f"Keeping the output for {subject} in memory only: {error}")
            self._unwritten[path] = proposal

    def flush(self) -> None:
        """For when there may be room again."""
        for path, proposal in list(self._unwritten.items()):
            with contextlib.suppress(OSError):
                write_atomically(path, SHAPE.dump_json(proposal))
                del self._unwritten[path]

    def get(self, task: str, subject: str) -> Proposal | None:
        path = self._path(task, subject)
        return self._unwritten.get(path) or (SHAPE.validate_json(path.read_bytes()) if path.exists() else None)

    def drop(self, task: str, subject: str) -> None:
        self._unwritten.pop(path := self._path(task, subject), None)
        path.unlink(missing_ok=True)

    def subjects(self, task: str) -> set[str]:
        paths = (*(self.folder / task).glob("*.json"), *self._unwritten)
        return {unquote(path.stem) for path in paths if path.parent.name == task}

    def _path(self, task: str, subject: str) -> Path:
        return self.folder / task / f"{quote(subject, safe='')}.json"
