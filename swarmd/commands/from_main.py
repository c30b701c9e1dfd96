"""The answers that a commit of main decides by itself. They need no store, and nothing slow to import."""

from swarmd.pool.gate import open_goals_reason
from swarmd.pool.snapshot import Snapshot
from swarmd.runtime.reports import Report


def census(snapshot: Snapshot) -> Report:
    return {"commit": snapshot.commit, "counts": snapshot.counts, "invalid": snapshot.unreadable}


def nothing_sourced() -> Report:
    return {"cycles": 0, "added": [], "refused": [], "pulls": [], "reason": ""}


def answers(snapshot: Snapshot, open_goals_close_the_gate: bool) -> dict[str, Report]:
    """By command, where `source` is meant with `--if-pool-empty`."""
    found = {"goals": census(snapshot)}
    if snapshot.open and open_goals_close_the_gate:
        found["source"] = nothing_sourced() | {"reason": open_goals_reason(len(snapshot.open))}
    return found
