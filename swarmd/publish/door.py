"""Each write is guarded, noted in the ledger, made, and noted again with its outcome."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

import anyio

from swarmd.config import Settings
from swarmd.errors import Outage, WorkError
from swarmd.forge.protocol import Check, Comment, Pull
from swarmd.forge.writer import ForgeWriter
from swarmd.git.mirror import Mirror
from swarmd.git.repository import Draft
from swarmd.publish.identity import Credit, credit
from swarmd.runtime.clock import Clock
from swarmd.runtime.logs import log
from swarmd.runtime.reports import Report
from swarmd.runtime.secrets import for_publication, holds_secret, redact
from swarmd.store import ledger
from swarmd.store.database import Store
from swarmd.store.leases import Lease

T = TypeVar("T")


class Guarded(WorkError):
    """A guard stopped the write."""


@dataclass
class Door:
    """A write made under a lease is refused once that lease has run out."""

    settings: Settings
    mirror: Mirror
    _forge: ForgeWriter
    store: Store
    clock: Clock
    rehearsal: list[str] | None = None  # on a dry run: the writes that were not made
    _credit: Credit | None = field(default=None, init=False)

    @property
    def agent(self) -> str:
        return self.store.owner

    @property
    def is_rehearsing(self) -> bool:
        return self.rehearsal is not None

    def with_rehearsal(self, report: Report) -> Report:
        return report | {"dry_run": self.rehearsal} if self.is_rehearsing else report

    async def credit(self) -> Credit:
        if self._credit is None:
            account = await self._forge.account() if self.settings.forge else None
            self._credit = credit(self.settings.identity, account)
        return self._credit

    async def commit(self, parent: str | None, draft: Draft) -> str:
        """Only local until it is pushed."""
        for path, content in {**draft.files, "the commit message": draft.message.encode()}.items():
            if content and holds_secret(content.decode(errors="replace")):
                raise Guarded(f"{path} holds a secret")
        return await self.mirror.commit(parent, draft, (await self.credit()).author, self.clock.now())

    async def push(self, ref: str, sha: str | None, expected: str | None, why: str, lease: Lease | None = None) -> bool:
        """False when someone else moved the ref first."""
        if ref == self.mirror.main and not (sha and expected and self.settings.lands_directly):
            raise Guarded(f"only a pull request may change {self.mirror.branch}")
        moved = await self.write("push", ref, why, lambda: self.mirror.push(ref, sha, expected), lease)
        return moved is not False

    async def create_pull(self, title: str, body: str, branch: str, lease: Lease | None = None) -> Pull | None:
        def create() -> Awaitable[Pull]:
            return self._forge.create_pull(
                title=for_publication(title),
                body=for_publication(body),
                head_repo=self.settings.forge.repo if self.settings.forge else "",
                head_ref=branch,
                base=self.mirror.branch,
            )

        return await self.write("open a pull request from", branch, title, create, lease)

    async def merge(self, pull: Pull, sha: str, lease: Lease | None = None, trailers: str = "") -> None:
        await self.write("merge", f"#{pull.number}", sha, lambda: self._forge.merge(pull, sha, trailers), lease)

    async def close(self, number: int, why: str, lease: Lease) -> None:
        await self.write("close", f"#{number}", why, lambda: self._forge.close(number), lease)

    async def comment(self, number: int, body: str, replacing: int | None, lease: Lease) -> Comment | None:
        def post() -> Awaitable[Comment]:
            text = redact(body)
            return self._forge.edit_comment(replacing, text) if replacing else self._forge.create_comment(number, text)

        return await self.write("edit the comment on" if replacing else "comment on", f"#{number}", body, post, lease)

    async def add_label(self, number: int, label: str, lease: Lease) -> None:
        await self.write("label", f"#{number}", label, lambda: self._forge.add_label(number, label), lease)

    async def remove_label(self, number: int, label: str, lease: Lease) -> None:
        await self.write("unlabel", f"#{number}", label, lambda: self._forge.remove_label(number, label), lease)

    async def arm_auto_merge(self, pull: Pull, sha: str, lease: Lease | None = None) -> None:
        await self.write(
            "arm auto-merge on", f"#{pull.number}", sha, lambda: self._forge.arm_auto_merge(pull, sha), lease
        )

    async def disarm_auto_merge(self, pull: Pull, why: str, lease: Lease | None = None) -> None:
        await self.write(
            "disarm auto-merge on", f"#{pull.number}", why, lambda: self._forge.disarm_auto_merge(pull), lease
        )

    async def rerun(self, number: int, check: Check, lease: Lease | None = None) -> None:
        await self.write("re-run a check of", f"#{number}", check.name, lambda: self._forge.rerun(check), lease)

    async def write(
        self, action: str, target: str, detail: str, act: Callable[[], Awaitable[T]], lease: Lease | None
    ) -> T | None:
        """Gives None on a dry run. An entry left without an outcome means that the write may have happened."""
        if self.rehearsal is not None:
            self.rehearsal.append(f"{action} {target}: {detail}")
            return None
        entry = await self.store.run(ledger.intend, action, target, detail, lease)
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
                await self.store.run(ledger.conclude, entry, outcome)
