"""What the prove arm tells the sourcing arm."""

from collections.abc import Collection

from swarmd.runtime.signal import Signal


class ProverState:
    def __init__(self) -> None:
        self.dry_at: str | None = None  # the commit on which the prover has nothing left to do: a level, not an edge
        self.unworkable: Collection[str] = ()  # the open goals that this daemon will not close by itself
        self._subscribers: list[Signal] = []

    def subscribe(self, wake: Signal) -> None:
        """Has `wake` set when the prover runs dry, or finds work again."""
        self._subscribers.append(wake)

    def note_dry(self, commit: str | None) -> None:
        if commit != self.dry_at:
            self.dry_at = commit
            for wake in self._subscribers:
                wake.set()

    def note_unworkable(self, goal_ids: Collection[str]) -> None:
        self.unworkable = goal_ids
