"""Every write is guarded, noted in the ledger, made, and noted again with its outcome.

A write that is made under a lease is refused once that lease has run out.
"""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

import anyio

from swarmd.config import Settings
from swarmd.errors import Denied, DryRunStop, Guarded, Outage, WorkError
from swarmd.forge.protocol import (
    CommentPlace,
    CommitStatus,
    LineNote,
    MergeMethod,
    NotYet,
    Pull,
    Refused,
    preferred_method,
)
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
        self._methods: dict[str, MergeMethod] = {}  # by base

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

    def may_update(self, pull: Pull) -> bool:
        """Whether a push to the pull request's branch would be tried."""
        return self._writable_home_of(pull) is not None

    async def update_pull(self, pull: Pull, sha: str, expected: str, why: str, lease: Lease) -> PushResult:
        """Moves a pull request's branch, which may be on a fork, from exactly `expected`."""
        ref, remote = f"refs/heads/{pull.head_ref}", self._writable_home_of(pull)
        if remote is None:
            return PushResult.UNWRITABLE
        tip = await remote.remote_tip(ref)
        if tip != expected:
            return PushResult.DONE if tip == sha else PushResult.LOST_RACE
        write = Write("push", f"{pull.head_repo}:{ref}", f"{why} #{pull.number}", lease)
        try:
            has_moved = await self._push(remote, ref, sha, expected, write)
        except Denied:
            return PushResult.UNWRITABLE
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

    async def merge(self, pull: Pull, sha: str, lease: Lease | None = None, message: str = "") -> None:
        """Merges exactly `sha`, by a method that the repository allows."""
        write = Write("merge", f"#{pull.number}", sha, lease)
        async with self._merge_method(pull.base) as method:
            await self._perform(write, partial(self._forge.merge, pull, sha, method, redact(message)))

    async def enqueue(self, pull: Pull, sha: str, lease: Lease) -> None:
        await self._perform(Write("enqueue", f"#{pull.number}", sha, lease), partial(self._forge.enqueue, pull, sha))

    async def dequeue(self, pull: Pull, why: str, lease: Lease) -> None:
        """Takes the pull request out of the forge's own merge queue, if it is in it."""
        with contextlib.suppress(Refused):
            await self._perform(Write("dequeue", f"#{pull.number}", why, lease), partial(self._forge.dequeue, pull))

    async def sync_fork(self, lease: Lease) -> None:
        fork, branch = self._settings.own_repo, self._mirror.branch
        await self._perform(Write("sync", fork, branch, lease), partial(self._forge.sync_fork, fork, branch))

    async def delete_branch(self, name: str, expected: str, why: str, lease: Lease) -> None:
        """Deletes a branch that is still at `expected`. One that the repository will not let go is left."""
        try:
            await self.push(f"refs/heads/{name}", None, expected, why, lease)
        except Denied as denial:
            log.warning("branch.left", message=f"Leaving the branch {name}: {denial}", branch=name)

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

    async def review(self, number: int, sha: str, body: str, notes: Sequence[LineNote], lease: Lease) -> None:
        notes = [replace(note, body=redact(note.body)) for note in notes]
        write = Write("review", f"#{number}", body, lease)
        await self._perform(write, partial(self._forge.create_review, number, sha, redact(body), notes))

    async def set_status(self, sha: str, status: CommitStatus, lease: Lease) -> None:
        write = Write("set a status on", sha, status.description, lease)
        await self._perform(write, partial(self._forge.set_status, sha, status))

    async def react(self, number: int, place: CommentPlace, comment_id: int, lease: Lease) -> None:
        write = Write("react on", f"#{number}", f"{place} {comment_id}", lease)
        await self._perform(write, partial(self._forge.react, number, place, comment_id))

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
        async with self._merge_method(pull.base) as method:
            await self._perform(write, partial(self._forge.arm_auto_merge, pull, sha, method))

    async def disarm_auto_merge(self, pull: Pull, why: str, lease: Lease | None = None) -> None:
        """Disarms the forge's own auto-merge, if it is armed."""
        write = Write("disarm auto-merge on", f"#{pull.number}", why, lease)
        with contextlib.suppress(Refused):
            await self._perform(write, partial(self._forge.disarm_auto_merge, pull))

    async def rerun(self, number: int, run: int, lease: Lease | None = None) -> None:
        write = Write("re-run the failed checks of", f"#{number}", f"run {run}", lease)
        await self._perform(write, partial(self._forge.rerun, run))

    @contextlib.asynccontextmanager
    async def _merge_method(self, base: str) -> AsyncIterator[MergeMethod]:
        """Yields a method that the repository allows. It is remembered until a write with it is refused."""
        if base not in self._methods:
            method = preferred_method(await self._forge.repository(), await self._forge.branch_rules(base))
            if method is None:
                raise Refused(f"{base} allows neither a squash, a merge commit nor a rebase")
            self._methods[base] = method
        try:
            yield self._methods[base]
        except Refused as refusal:
            if not isinstance(refusal, NotYet):
                self._methods.pop(base, None)
            raise

    async def _push(self, remote: Mirror, ref: str, sha: str | None, expected: str | None, write: Write) -> bool:
        has_moved = await self._perform(write, partial(push_ref, remote, ref, sha, expected))
        return has_moved is not False

    async def _perform[T](self, write: Write, act: Callable[[], Awaitable[T]]) -> T | None:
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
