"""Every write is guarded, noted in the ledger, made, and noted again with its outcome.

A write that is made under a lease is refused once that lease has run out.
"""

import contextlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import TypeVar

import anyio

from swarmd.config import Settings
from swarmd.errors import DryRunStop, Guarded, Outage, WorkError
from swarmd.forge.protocol import Check, Pull
from swarmd.forge.writer import ForgeWriter
from swarmd.gateway.identity import Identity
from swarmd.git.mirror import Mirror
from swarmd.git.push import push_ref
from swarmd.git.repository import Draft
from swarmd.runtime.clock import Clock
from swarmd.runtime.logs import log
from swarmd.runtime.secrets import for_publication, holds_secret, redact
from swarmd.runtime.tasks import off_loop_if_large
from swarmd.store import ledger
from swarmd.store.database import Store
from swarmd.store.leases import Lease

T = TypeVar("T")

DENIED = re.compile(
    r"error: 403|denied to|permission denied for|refusing to allow|protected (branch|from)|not allowed|rule violations",
    re.IGNORECASE,
)


class PushResult(Enum):
    DONE = auto()
    LOST_RACE = auto()
    UNWRITABLE = auto()


@dataclass(frozen=True)
class Write:
    """One write, as the ledger and a dry run describe it."""

    action: str
    target: str
    detail: str
    lease: Lease | None


class WriteGateway:
    def __init__(
        self, settings: Settings, mirror: Mirror, forge: ForgeWriter, store: Store, identity: Identity, clock: Clock
    ) -> None:
        self._settings = settings
        self._mirror = mirror
        self._forge = forge
        self._store = store
        self._identity = identity
        self._clock = clock

    async def commit(self, parent: str | None, draft: Draft) -> str:
        """Makes a commit in the mirror, where it stays until it is pushed. Raises `Guarded` if it holds a secret."""
        contents = {**draft.files, "the commit message": draft.message.encode()}
        for path, content in contents.items():
            if await off_loop_if_large(holds_secret, content or b""):
                raise Guarded(f"{path} holds a secret")
        return await self._mirror.commit(parent, draft, await self._identity.author(), self._clock.now())

    async def push(self, ref: str, sha: str | None, expected: str | None, why: str, lease: Lease | None = None) -> bool:
        """Moves any ref but main from exactly `expected`, where None is no ref. False: someone else moved it first."""
        if ref == self._mirror.main:
            raise Guarded(f"only a pull request may change {self._mirror.branch}")
        return await self._push(self._mirror, ref, sha, expected, Write("push", ref, why, lease))

    async def land(self, sha: str, expected: str, why: str, lease: Lease | None = None) -> bool:
        """Moves main from exactly `expected`, where the operator allows that. False: someone else moved it first."""
        if not self._settings.lands_directly:
            raise Guarded(f"only a pull request may change {self._mirror.branch}")
        main = self._mirror.main
        return await self._push(self._mirror, main, sha, expected, Write("push", main, why, lease))

    async def update_pull(self, pull: Pull, sha: str, expected: str, lease: Lease) -> PushResult:
        """Moves a pull request's branch, which may be on a fork, from exactly `expected`."""
        ref, remote = f"refs/heads/{pull.head_ref}", self._writable_home_of(pull)
        if remote is None:
            return PushResult.UNWRITABLE
        tip = await remote.remote_tip(ref)
        if tip != expected:
            return PushResult.DONE if tip == sha else PushResult.LOST_RACE
        write = Write("push", f"{pull.head_repo}:{ref}", f"repair #{pull.number}", lease)
        try:
            has_moved = await self._push(remote, ref, sha, expected, write)
        except Outage as error:
            if DENIED.search(str(error)):
                return PushResult.UNWRITABLE
            raise
        return PushResult.DONE if has_moved else PushResult.LOST_RACE

    async def create_pull(self, title: str, body: str, branch: str, lease: Lease | None = None) -> Pull:
        create = partial(
            self._forge.create_pull,
            title=for_publication(title),
            body=for_publication(body),
            head_repo=self._settings.own_repo,
            head_ref=branch,
            base=self._mirror.branch,
        )
        pull = await self._perform(Write("open a pull request from", branch, title, lease), create)
        if pull is None:
            raise DryRunStop("a dry run opens no pull request")
        return pull

    async def merge(self, pull: Pull, sha: str, lease: Lease | None = None, trailers: str = "") -> None:
        write = Write("merge", f"#{pull.number}", sha, lease)
        await self._perform(write, partial(self._forge.merge, pull, sha, trailers))

    async def close(self, number: int, why: str, lease: Lease) -> None:
        await self._perform(Write("close", f"#{number}", why, lease), partial(self._forge.close, number))

    async def comment(self, number: int, body: str, replacing: int | None, lease: Lease) -> int | None:
        """Writes a new comment, or edits the one with the id `replacing`. Returns the comment's id, if it has one."""
        if replacing:
            action, post = "edit the comment on", partial(self._forge.edit_comment, replacing, redact(body))
        else:
            action, post = "comment on", partial(self._forge.create_comment, number, redact(body))
        comment = await self._perform(Write(action, f"#{number}", body, lease), post)
        return comment.id if comment else None

    async def add_label(self, number: int, label: str, lease: Lease) -> None:
        await self._perform(Write("label", f"#{number}", label, lease), partial(self._forge.add_label, number, label))

    async def remove_label(self, number: int, label: str, lease: Lease) -> None:
        write = Write("unlabel", f"#{number}", label, lease)
        await self._perform(write, partial(self._forge.remove_label, number, label))

    def unwritten_labels(self, number: int) -> frozenset[str]:
        """The labels that were added to this item, and that the forge will never show. Only a dry run has any."""
        return frozenset()

    async def arm_auto_merge(self, pull: Pull, sha: str, lease: Lease | None = None) -> None:
        write = Write("arm auto-merge on", f"#{pull.number}", sha, lease)
        await self._perform(write, partial(self._forge.arm_auto_merge, pull, sha))

    async def disarm_auto_merge(self, pull: Pull, why: str, lease: Lease | None = None) -> None:
        write = Write("disarm auto-merge on", f"#{pull.number}", why, lease)
        await self._perform(write, partial(self._forge.disarm_auto_merge, pull))

    async def rerun(self, number: int, check: Check, lease: Lease | None = None) -> None:
        write = Write("re-run a check of", f"#{number}", check.name, lease)
        await self._perform(write, partial(self._forge.rerun, check))

    async def _push(self, remote: Mirror, ref: str, sha: str | None, expected: str | None, write: Write) -> bool:
        has_moved = await self._perform(write, partial(push_ref, remote, ref, sha, expected))
        return has_moved is not False

    async def _perform(self, write: Write, act: Callable[[], Awaitable[T]]) -> T | None:
        """Makes the write between two notes in the ledger. A note with no outcome means that it may have happened.

        Returns what `act` does. The gateway of a dry run returns None instead.
        """
        action, target = write.action, write.target
        entry = await self._store.run(ledger.intend, action, target, write.detail, write.lease)
        outcome = "unknown"
        try:
            result = await act()
            outcome = "lost a race" if result is False else "done"
            return result
        except WorkError as error:
            outcome = f"refused: {error}"
            raise
        finally:
            log.debug("publish.write", message=f"{action} {target}: {outcome}.", action=action, target=target)
            with anyio.CancelScope(shield=True), contextlib.suppress(Outage):
                await self._store.run(ledger.conclude, entry, outcome)

    def _writable_home_of(self, pull: Pull) -> Mirror | None:
        """The repository that has the pull request's branch, if a job may write there. It never may on main."""
        mirror, forge, name = self._mirror, self._settings.forge, pull.head_repo.lower()
        assert forge
        if name == forge.repo.lower():
            return None if pull.head_ref == mirror.branch else mirror
        site, found, _ = mirror.url.lower().rpartition(forge.repo.lower())
        if not (name and found and pull.maintainer_can_modify and forge.may_write(name)):
            return None
        url = f"{mirror.url[: len(site)]}{pull.head_repo}.git"
        return Mirror(mirror.path, url, authorization=self._forge.git_authorization)
