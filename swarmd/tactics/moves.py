"""What a method proposes for a goal.

A *closer* must finish the goal. A *step* may leave goals, and each of those meets every method again. The search always
tries next the move of least cost, which is its rank plus the detours of the steps that led to its goal.

Ranks run from 0 to `MOST_COST`: about 1 for what is quick or made for this very goal, 3 for the usual tactics, 5 for
slow ones and for guesses, and 8 for long shots.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from swarmd.tactics.goal import OpenGoal

MOST_COST = 9  # a search ends when only dearer moves are left


@dataclass(frozen=True)
class Move:
    script: str  # as it will be published
    rank: float
    is_step: bool = False
    detour: float = 0
    is_safe: bool = False  # it loses nothing, so once it has worked, the other moves on its goal can wait
    method: str = ""  # the search fills this in


def closer(script: str, rank: float) -> Move:
    return Move(script, rank)


def step(script: str, rank: float, detour: float = 2) -> Move:
    return Move(script, rank, is_step=True, detour=detour)


def safe_step(script: str, rank: float) -> Move:
    return Move(script, rank, is_step=True, is_safe=True)


def gap(number: int) -> str:
    """Stands at the end of a line of a step, after `:=` or `=>`, for a proof that the search is to put there."""
    return f"?gap{number}"


@dataclass(frozen=True)
class Method:
    applies: Callable[[OpenGoal], object]
    moves: Callable[[OpenGoal], Iterable[Move]]
    # For a method that does real computing: the rank at which it is run, in a child process with a deadline.
    computed_at: float | None = None
    # Added to the rank and the detour of its steps on a goal that one of its own steps has led to.
    again: float = 0


def always(_goal: OpenGoal) -> bool:
    return True
