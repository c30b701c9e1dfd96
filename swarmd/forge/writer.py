"""The writing half of a forge, in a module of its own so that only the gateway may import it."""

from collections.abc import Sequence
from typing import Protocol

from swarmd.forge.protocol import Comment, CommentPlace, CommitStatus, Forge, LineNote, MergeMethod, Pull


class ForgeWriter(Forge, Protocol):
    """The writing half. No write is retried here."""

    async def create_pull(self, *, title: str, body: str, head_repo: str, head_ref: str, base: str) -> Pull: ...

    async def merge(self, pull: Pull, sha: str, method: MergeMethod, message: str = "") -> None:
        """Merges exactly `sha`, or raises `HeadMoved`, `NotYet` or `Refused`. `message` goes below the title."""

    async def arm_auto_merge(self, pull: Pull, sha: str, method: MergeMethod) -> None:
        """Raises `Refused` when it cannot be armed, as on a pull request that can already merge.

        `sha` must be the head now. Auto-merge stays armed when someone with write access pushes later.
        """

    async def disarm_auto_merge(self, pull: Pull) -> None: ...

    async def enqueue(self, pull: Pull, sha: str) -> None:
        """Puts exactly `sha` in the forge's own merge queue. A push takes it out again."""

    async def dequeue(self, pull: Pull) -> None: ...

    async def rerun(self, run: int) -> None:
        """Runs the failed jobs of a workflow run again."""

    async def sync_fork(self, fork: str, branch: str) -> None:
        """Brings a branch of a fork of this repository up to date."""

    async def set_status(self, sha: str, status: CommitStatus) -> None: ...

    async def create_review(self, number: int, sha: str, body: str, notes: Sequence[LineNote]) -> None:
        """Writes a review that neither approves nor requests changes."""

    async def react(self, number: int, place: CommentPlace, comment_id: int) -> None:
        """Puts eyes on a comment. Doing it twice changes nothing."""

    async def create_comment(self, number: int, body: str) -> Comment: ...

    async def edit_comment(self, comment_id: int, body: str) -> Comment: ...

    async def add_label(self, number: int, label: str) -> None:
        """Creates the label when the repository has none of that name."""

    async def remove_label(self, number: int, label: str) -> None:
        """Does nothing when the item does not have the label."""

    async def close(self, number: int) -> None:
        """An issue or a pull request."""
