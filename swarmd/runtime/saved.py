"""A value that is slow to work out, kept in a file between processes. Losing it costs only time."""

import contextlib
import pickle
import zlib
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import anyio

from swarmd.runtime.files import write_atomically

WORTH_SAVING = 200


@dataclass
class Saved[T]:
    """The file must be out of every sandbox's reach, since loading a pickle runs code."""

    path: Path
    made_by: ModuleType  # a package: any change to its code voids the file
    unsaved: int = 0  # entries that have been worked out since

    def __post_init__(self) -> None:
        # Now, since an upgrade replaces the files under a running daemon.
        self._code = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(self.made_by.__path__[0]).rglob("*.py")))))

    async def load(self) -> T | None:
        def read() -> T | None:
            with contextlib.suppress(OSError):
                data = self.path.read_bytes()
                return pickle.loads(data[4:]) if data[:4] == self._seal(data[4:]) else None
            return None

        return await anyio.to_thread.run_sync(read)

    async def save(self, value: T) -> None:
        """Writes the value if enough of it is new. It is for the end of the process, so it cannot be cancelled."""

        def write() -> None:
            data = pickle.dumps(value)
            write_atomically(self.path, self._seal(data) + data)

        if self.unsaved >= WORTH_SAVING:
            with anyio.CancelScope(shield=True), contextlib.suppress(OSError):
                await anyio.to_thread.run_sync(write)

    def _seal(self, data: bytes) -> bytes:
        return zlib.crc32(data, self._code).to_bytes(4)
