"""Build results by key. Several daemons may share the folder; anything in it can be made again."""

import fcntl
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio

from swarmd.runtime.clock import DAY
from swarmd.runtime.files import folder_bytes, remove_tree, sync_tree

READY = ".ready"
IN_USE_SECONDS = 6 * 3600
UNUSED_SECONDS = 14 * DAY


def is_ready(entry: Path) -> bool:
    """Also marks the entry as just used."""
    try:
        os.utime(entry / READY)
    except FileNotFoundError:
        return False
    return True


async def ensure(entry: Path, build: Callable[[Path], Awaitable[None]]) -> Path:
    """Builds the entry in place unless it is there, once however many tasks and processes ask."""
    if is_ready(entry):
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    lock_path = entry.with_name(f".{entry.name}.lock")
    with lock_path.open("w") as lock:
        while not _try_lock(lock.fileno()):
            await anyio.sleep(0.05)
        if is_ready(entry):
            return entry
        if entry.exists():
            await anyio.to_thread.run_sync(remove_tree, entry)
        entry.mkdir()
        try:
            await build(entry)
            await anyio.to_thread.run_sync(sync_tree, entry)  # or a power cut could leave it ready and empty
        except Exception:
            await anyio.to_thread.run_sync(remove_tree, entry)
            raise
        (entry / READY).touch()
        lock_path.unlink(missing_ok=True)
    return entry


def downloads(root: Path) -> Path:
    """The folder for what projects download, which they share. This marks it as just used."""
    folder = root / "downloads"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / READY).touch()
    return folder


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def evict(root: Path, budget_bytes: int) -> None:
    """Drops what is past the budget, least recently used first, and whatever is long unused."""
    now = time.time()

    def idle(marker: Path) -> float:
        return now - marker.stat().st_mtime

    def drop(marker: Path) -> None:
        marker.unlink()
        remove_tree(marker.parent)

    environments = sorted(root.glob(f"environments/*/{READY}"), key=idle)
    latest = environments[:1]  # the next goal would only have to prepare it again
    others = [*environments[1:], *root.glob(f"compiled/*/*/{READY}"), *root.glob(f"downloads/{READY}")]
    for marker in [*latest, *sorted(others, key=idle)]:
        budget_bytes -= folder_bytes(marker.parent)
        is_in_excess = budget_bytes < 0 and marker not in latest
        if idle(marker) > (IN_USE_SECONDS if is_in_excess else UNUSED_SECONDS):
            drop(marker)
    for lock in [*root.glob("compiled/*/.*.lock"), *root.glob("environments/.*.lock")]:
        if idle(lock) > IN_USE_SECONDS:
            _drop_unfinished(lock)


def _drop_unfinished(lock_path: Path) -> None:
    """A build that fails or is interrupted leaves its lock file, and perhaps half an entry."""
    entry = lock_path.with_name(lock_path.stem.removeprefix("."))
    with lock_path.open("a") as lock:
        if _try_lock(lock.fileno()):
            if not (entry / READY).exists():
                remove_tree(entry)
            lock_path.unlink()
