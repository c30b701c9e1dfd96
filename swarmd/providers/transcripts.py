"""What each run was told and what it said, redacted and within a disk budget."""

import contextlib
import os
from pathlib import Path
from typing import Self, TextIO

from swarmd.runtime.process import MB
from swarmd.runtime.secrets import redact

TRANSCRIPTS = "transcripts"
MAX_CHARACTERS = 8 * MB


def transcript_path(state_dir: Path, run_id: str) -> Path:
    return state_dir / TRANSCRIPTS / f"{run_id}.log"


class Transcript:
    def __init__(self, state_dir: Path, run_id: str) -> None:
        self.path = transcript_path(state_dir, run_id)
        self.room = MAX_CHARACTERS
        self._file: TextIO | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            if self._file:
                self._file.close()

    def add(self, line: str) -> None:
        if self.room <= 0:
            return
        kept = redact(line)[: self.room]
        self.room -= len(kept) + 1
        with contextlib.suppress(OSError):  # a full disk must not end a paid run
            if self._file is None:
                self.path.parent.mkdir(exist_ok=True)
                self._file = self.path.open("w", buffering=1, encoding="utf-8", errors="replace")
            self._file.write(kept + ("\n" if self.room > 0 else "\n[the rest was not kept]\n"))


def prune_transcripts(folder: Path, budget_mb: int) -> None:
    """Past the budget the oldest go, and a tenth more, so that they are seldom all listed at once."""

    def weight(entry: os.DirEntry[str]) -> int:
        return max(entry.stat().st_size, 4096)

    if (excess := sum(map(weight, os.scandir(folder))) - budget_mb * MB) <= 0:
        return
    excess += budget_mb * MB // 10
    for name, size in sorted((entry.name, weight(entry)) for entry in os.scandir(folder)):  # an id starts with its time
        (folder / name).unlink()
        if (excess := excess - size) <= 0:
            return
