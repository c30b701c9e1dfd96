"""Keeps proofs from flooding the repository's CI, and shares what room there is fairly."""

import itertools
import json
from collections.abc import Iterable
from dataclasses import dataclass

from swarmd.config import DispatchSettings

SHARED_QUOTA = 40  # queued pull requests, shared evenly among their authors. The swarm closes an author's next one
MODEL_FREE = ("template", "decide", "sympy", "ring", "norm_num", "norm-num")


@dataclass(frozen=True)
class Load:
    open_proofs: int
    ci_runs: int
    own_in_flight: int = 0  # asked before a claim
    own_open: int = 0  # asked before a dispatch, where the swarm has a quota
    other_authors: int = 0  # who have such a pull request open


def throttle(settings: DispatchSettings, load: Load) -> str | None:
    """Why no more proofs may start out now, if so."""
    if settings.freeze:
        return "submissions are frozen (dispatch.freeze)"
    own_quota = max(1, SHARED_QUOTA // (load.other_authors + 1))
    caps = (
        (load.open_proofs, settings.max_open_proofs, "proof pull requests are open (dispatch.max_open_proofs)"),
        (load.ci_runs, settings.max_ci_runs, "CI runs are under way (dispatch.max_ci_runs)"),
        (load.own_in_flight, settings.max_in_flight, "of our proofs are not on main yet (dispatch.max_in_flight)"),
        (load.own_open, own_quota, "of our pull requests are open, which is the swarm's quota"),
    )
    full = (f"{count} {what}" for count, cap, what in caps if settings.governor and 0 <= cap <= count)
    return next(full, None)


def fair_order(branches: Iterable[str], board: bytes) -> list[str]:
    """The order in which to open pull requests: hard proofs before templated ones, and each solver in turn."""
    listed: dict[str, tuple[str, str]] = {}
    try:
        for solver in json.loads(board)["solvers"]:
            for queued in solver["queued"]:
                login = solver.get("github")
                listed[queued["branch"]] = (f"solver:{login}" if login else "", str(queued.get("model")).lower())
    except ValueError, LookupError, TypeError, AttributeError:
        pass  # the board is only a hint, and is often missing
    tiers: dict[bool, dict[str, list[str]]] = {False: {}, True: {}}
    for branch in sorted(branches):
        solver, model = listed.get(branch, ("", ""))
        agent = branch.rpartition("/")[2].rpartition("-")[0]
        tiers[any(word in model for word in MODEL_FREE)].setdefault(solver or f"agent:{agent}", []).append(branch)
    turns = (itertools.zip_longest(*(tier[key] for key in sorted(tier))) for tier in tiers.values())
    return [branch for tier in turns for turn in tier for branch in turn if branch]
