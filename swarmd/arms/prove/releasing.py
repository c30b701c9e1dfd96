"""Which of this host's claims are still needed, and when the others go."""

from dataclasses import dataclass, field

from swarmd.arms.parts import Parts
from swarmd.arms.prove.survey import PROVE
from swarmd.providers.base import Task
from swarmd.publish.changes import Proof
from swarmd.store import outbox


@dataclass
class Releaser:
    parts: Parts
    _needless_since: dict[str, float] = field(default_factory=dict)

    async def needed(self) -> set[str]:
        """A claim is kept while its goal is being worked on, or has a proof that rivals cannot see yet."""
        parts = self.parts
        running, queued = set(parts.work_of(PROVE)), parts.reader.queue()
        proofs = (entry for entry in await parts.store.run(outbox.entries) if entry.kind == Proof.kind)
        unseen = {entry.subject for entry in proofs if not (entry.progress.pull or entry.progress.branch in queued)}
        unjudged = parts.runner.spool.subjects(Task.PROVE) - parts.reader.snapshot.proofs.keys()
        return running | set(parts.work_of(PROVE)) | unseen | unjudged  # work may have begun or ended meanwhile

    async def release(self) -> float | None:
        """While work goes on, a release waits a little to share the next claim's push. Gives the end of that wait."""
        claims, now = self.parts.claims, self.parts.clock.now()
        self._needless_since = since = {path: self._needless_since.get(path, now) for path in await claims.needless()}
        until = min(since.values(), default=now) + min(self.parts.settings.repo.poll_seconds, 10)
        if since and self.parts.work_of(PROVE) and now < until:
            return until
        return None if not since or await claims.release() else now + 1
