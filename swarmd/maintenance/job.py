"""A job: what it is for, what it is about, and what it may do. It is stored as JSON."""

from dataclasses import dataclass, replace
from enum import StrEnum


class Intent(StrEnum):
    CLUSTER = "repair_cluster"
    AUTOMERGE = "automerge_pr"
    IMPLEMENT = "implement_issue"
    FINDING = "commit_finding"
    CLEANUP = "low_signal_pr_cleanup"
    REVIEW = "review"  # of one version of one item; no job file can name it


ABOUT_ONE_ITEM = (Intent.AUTOMERGE, Intent.IMPLEMENT, Intent.REVIEW)


@dataclass(frozen=True)
class Job:
    repo: str
    cluster_id: str
    intent: Intent
    actions: frozenset[str]  # what is left of `allowed_actions` after the blocked ones and the switches
    candidates: tuple[int, ...] = ()
    mode: str = "execute"
    instructions: str = ""
    canonical: tuple[int, ...] = ()
    related: tuple[int, ...] = ()
    maintainer_closes: tuple[int, ...] = ()
    required_labels: tuple[str, ...] = ()
    commit: str = ""
    expected_head: str = ""
    is_broad: bool = False
    closes_only_when_fixed: bool = False
    closes_for_open_fix: bool = True
    closes_for_merged_fix: bool = True
    replaces: int | None = None  # the pull request whose branch could not be written
    co_authors: tuple[str, ...] = ()  # of that one

    @property
    def only_plans(self) -> bool:
        """Whether it says what it would do, and writes nothing."""
        return self.mode == "plan"

    def may(self, action: str) -> bool:
        return not self.only_plans and action in self.actions

    @property
    def allowed(self) -> list[str]:
        return sorted(filter(self.may, self.actions))

    @property
    def item(self) -> int | None:
        """The number of the one issue or pull request that it is about, if it is about one."""
        return self.candidates[0] if self.intent in ABOUT_ONE_ITEM else None

    @property
    def subject(self) -> str:
        """Its name in the queue. Jobs on one subject take turns, and share one spend cap."""
        return item_subject(self.item) if self.item else f"cluster:{self.cluster_id}"

    def split(self) -> list[Job]:
        """One job for each candidate, where its intent is about one item."""
        if self.item is None:
            return [self]
        return [replace(self, candidates=(number,)) for number in self.candidates]


def item_subject(number: int) -> str:
    return f"#{number}"
