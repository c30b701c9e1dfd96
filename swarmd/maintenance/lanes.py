"""How the worker budget is shared between the lanes of maintenance work."""

from collections.abc import Mapping

lazy from swarmd.config import Settings  # `swarmd job check` has no use for it

PERCENT = {"review": 70, "automerge_repair": 40, "issue_implementation": 40, "repair": 40}
BY_INTENT = {"review": "review", "automerge_pr": "automerge_repair", "implement_issue": "issue_implementation"}
BACKGROUND_DELAY = 3600  # background work queues as if it had come this much later, so it yields but never starves


def lane_of(intent: str) -> str:
    return BY_INTENT.get(intent, "repair")


def caps(budget: int, override: int | None) -> dict[str, int]:
    return {lane: override or max(1, budget * percent // 100) for lane, percent in PERCENT.items()}


def caps_of(settings: Settings) -> dict[str, int]:
    """The most workers that each lane may hold, across a whole fleet."""
    return caps(settings.worker_budget, settings.maintain.max_live_workers if settings.maintain else None)


def next_lane(first_in_line: Mapping[str, float], running: Mapping[str, int], caps: Mapping[str, int]) -> str | None:
    """Of the lanes with work and room, the one with the fewest workers; then the one that has waited longest."""
    with_room = (lane for lane in first_in_line if running.get(lane, 0) < caps[lane])
    return min(with_room, key=lambda lane: (running.get(lane, 0), first_in_line[lane]), default=None)


def share_of(settings: Settings) -> int:
    """How many of a host's workers maintenance may hold. One is left for proving and sourcing."""
    return settings.worker_budget - 1 if settings.uses_lean else settings.worker_budget
