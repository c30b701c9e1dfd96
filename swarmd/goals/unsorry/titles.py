"""What open pull requests say about the pool. The swarm reads their titles, so swarmd does too."""

import re
from collections.abc import Iterable
from typing import Protocol

PROOF = re.compile(r"prove\(([a-z0-9-]+)\):")
ON_A_GOAL = re.compile(r"(?:prove|decompose|unblock)\(([a-z0-9-]+)\):")
BATCH_GOALS = re.compile(r"^Batch-Goals:(.*)", re.MULTILINE)


class Titled(Protocol):
    @property
    def number(self) -> int: ...
    @property
    def title(self) -> str: ...
    @property
    def body(self) -> str: ...


def goals_of(pull: Titled, title: re.Pattern[str] = ON_A_GOAL) -> list[str]:
    if pull.title.startswith("prove-batch("):
        return " ".join(BATCH_GOALS.findall(pull.body)).split()
    return [found[1]] if (found := title.match(pull.title)) else []


def goals_in_flight(pulls: Iterable[Titled], title: re.Pattern[str] = ON_A_GOAL) -> dict[str, int]:
    return {goal: pull.number for pull in pulls for goal in goals_of(pull, title)}


def sourcing_in_flight(pulls: Iterable[Titled]) -> int | None:
    return next((pull.number for pull in pulls if pull.title.startswith("chore(sourcing)")), None)
