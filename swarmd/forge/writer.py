"""The writing half of a forge, in a module of its own so that only the gateway may import it."""

from typing import Protocol

from swarmd.forge.protocol import Check, Comment, Forge, Pull


class ForgeWriter(Forge, Protocol):
    """The writing half. No write is retried here."""

    async def create_pull(self, *, title: str, body: str, head_repo: str, head_ref: str, base: str) -> Pull: ...

    async def merge(self, pull: Pull, sha: str, trailers: str = "") -> None:
        """Squash-merge exactly `sha`, or raise `HeadMoved`, `NotYet` or `Refused`. `trailers` go in the message."""

    async def arm_auto_merge(self, pull: Pull, sha: str) -> None:
        """Raises `Refused` when it cannot be armed, as on a pull request that can already merge.

        `sha` must be the head now. Auto-merge stays armed when someone with write access pushes later.
        """

    async def disarm_auto_merge(self, pull: Pull) -> None: ...

    async def rerun(self, check: Check) -> None: ...

    async def create_comment(self, number: int, body: str) -> Comment: ...

    async def edit_comment(self, comment_id: int, body: str) -> Comment: ...

    async def add_label(self, number: int, label: str) -> None:
        """Creates the label when the repository has none of that name."""

    async def remove_label(self, number: int, label: str) -> None:
        """Does nothing when the item does not have the label."""

    async def close(self, number: int) -> None:
        """An issue or a pull request."""
