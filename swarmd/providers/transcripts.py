"""What each run was told and what it said, redacted and within a disk budget."""

import contextlib
from pathlib import Path
from typing import Self, TextIO

from swarmd.runtime.process import MB
from swarmd.runtime.secrets import redact

MAX_CHARACTERS = 8 * MB


def transcript_path(state_dir: Path, run_id: str) -> Path:
    return state_dir / "transcripts" / f"{run_id}.log"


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


def prune_transcripts(state_dir: Path, budget_mb: int) -> None:
    """A run's id begins with its time, so the oldest go first."""
    room = budget_mb * MB
    for path in sorted((state_dir / "transcripts").glob("*.log"), reverse=True):
        room -= max(path.stat().st_size, 4096)
        if room < 0:
            path.unlink()
