"""Files that must survive a crash, and folders that untrusted code has written to."""

import contextlib
import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path

import anyio

from swarmd.errors import ConfigError, WorkError


def default_cache() -> Path:
    """systemd's cache folder for the service, else the user's."""
    user = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "swarmd")
    return Path(os.environ.get("CACHE_DIRECTORY") or user)


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def write_tree(root: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)


def sync_tree(root: Path) -> None:
    for path in (Path(parent, name) for parent, _, names in os.walk(root) for name in names):
        if stat.S_ISREG(path.lstat().st_mode):
            with contextlib.suppress(PermissionError), path.open("rb") as file:
                os.fsync(file.fileno())


def read_untrusted(path: Path, limit: int) -> bytes | None:
    """A regular file's content, or None. Links lead nowhere, since they could point at the daemon's files."""
    try:
        info = path.lstat()
    except FileNotFoundError, NotADirectoryError:
        return None
    if not stat.S_ISREG(info.st_mode) or path.resolve() != path:
        return None
    if info.st_size > limit:
        raise WorkError(f"{path.name} is {info.st_size:,} bytes; the limit is {limit:,}")
    return path.read_bytes()


def remove_tree(root: Path) -> None:
    """Also where a child took its own permissions away."""
    shutil.rmtree(root, ignore_errors=True)
    if root.exists():
        root.chmod(0o700)
        for parent, folders, _ in os.walk(root):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(0o700)
        shutil.rmtree(root, ignore_errors=True)


@contextlib.asynccontextmanager
async def scratch_folder(parent: Path | None = None) -> AsyncIterator[Path]:
    """By default in the system's temporary folder."""
    if parent:
        parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=parent)).resolve()
    try:
        yield folder
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(remove_tree, folder)


@contextlib.contextmanager
def state_lock(state_dir: Path) -> Iterator[None]:
    """One process per state folder. The kernel drops the lock however the holder ends."""
    try:
        state_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
        if os.geteuid() == 0 != state_dir.stat().st_uid:  # root's files there would lock the service out
            raise ConfigError(f"state_dir: {state_dir} is not root's; use `runuser -u {state_dir.owner()} -- swarmd …`")
        file = (state_dir / "lock").open("a")
    except OSError as error:
        raise ConfigError(f"state_dir: cannot use {state_dir}: {error.strerror}") from error
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"state_dir: another swarmd is already using {state_dir}") from None
        yield


def folder_bytes(root: Path) -> int:
    total = 0
    for parent, _, names in os.walk(root):
        for name in names:
            with contextlib.suppress(OSError):  # it went while we were counting
                total += os.lstat(f"{parent}/{name}").st_blocks * 512
    return total
