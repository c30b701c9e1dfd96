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
        self._writing = anyio.Lock()  # so that `flush` cannot put an older proposal over a newer one

    async def put(self, task: str, subject: str, proposal: Proposal) -> None:
        path = self._path(task, subject)
        async with self._writing:
            try:
                await anyio.to_thread.run_sync(_write, path, proposal)
                self._unwritten.pop(path, None)
            except OSError as error:
                log.warning("spool.unwritten", message=f"Keeping the output for {subject} in memory only: {error}")
                self._unwritten[path] = proposal

    async def flush(self) -> None:
        """Tries again to write what the disk had no room for."""
        for path in list(self._unwritten):
            async with self._writing:
                if proposal := self._unwritten.get(path):
                    with contextlib.suppress(OSError):
                        await anyio.to_thread.run_sync(_write, path, proposal)
                        if self._unwritten.pop(path, None) is None:  # it was dropped while it was being written
                            path.unlink(missing_ok=True)

    def has(self, task: str, subject: str) -> bool:
        path = self._path(task, subject)
        return path in self._unwritten or path.exists()

    async def get(self, task: str, subject: str) -> Proposal | None:
        path = self._path(task, subject)
        if path in self._unwritten or not path.exists():
            return self._unwritten.get(path)
        return await anyio.to_thread.run_sync(_read, path)

    def drop(self, task: str, subject: str) -> None:
        path = self._path(task, subject)
        self._unwritten.pop(path, None)
        path.unlink(missing_ok=True)

    def subjects(self, task: str) -> set[str]:
        paths = (*(self.folder / task).glob("*.json"), *self._unwritten)
        return {unquote(path.stem) for path in paths if path.parent.name == task}

    def _path(self, task: str, subject: str) -> Path:
        return self.folder / task / f"{quote(subject, safe='')}.json"


def _write(path: Path, proposal: Proposal) -> None:
    write_atomically(path, SHAPE.dump_json(proposal))


def _read(path: Path) -> Proposal | None:
    try:
        return SHAPE.validate_json(path.read_bytes())
    except FileNotFoundError:  # it was dropped meanwhile
        return None
