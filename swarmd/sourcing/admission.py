"""Code, not the provider, decides which of a batch of candidates become goals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from swarmd.config import LiveSettings
from swarmd.errors import ConfigError, Outage, WorkError
from swarmd.goals.changes import NewGoals
from swarmd.goals.snapshot import Snapshot
from swarmd.goals.unsorry.candidates import Candidate, Refusal
from swarmd.goals.unsorry.catalogue import Catalogue
from swarmd.goals.unsorry.duplicates import GoalFingerprint, Taken
from swarmd.landing import outbox
from swarmd.lean.project import Project
from swarmd.lean.server import LeanKilled
from swarmd.runtime.logs import log
from swarmd.runtime.tasks import in_parallel
from swarmd.runtime.work_time import working_for
from swarmd.sourcing.examination import Admitted, Examiner, Origin
from swarmd.store import kills
from swarmd.store.database import Store, Transaction


@dataclass(frozen=True)
class Admission:
    admitted: Sequence[Admitted]  # in the order in which they were offered
    refused: Sequence[Refusal]
    unexamined: Sequence[Candidate] = ()  # for want of time


@dataclass(frozen=True, kw_only=True)
class Admitter:
    settings: LiveSettings
    store: Store
    catalogue: Catalogue

    async def consider(
        self,
        offered: Sequence[Candidate | Refusal],
        origin: Origin,
        project: Project,
        snapshot: Snapshot,
        most: int | None = None,
        seconds: float = math.inf,
    ) -> Admission:
        """Admits or refuses each candidate by itself, until `most` are admitted or the time is up."""
        admitted: list[Admitted] = []
        refused: list[Refusal] = []

        async def consider_one(candidate: Candidate | Refusal) -> None:
            if most is not None and len(admitted) >= most:
                return
            outcome = candidate if isinstance(candidate, Refusal) else await self._judge(candidate, examiner)
            if isinstance(outcome, Refusal):
                refused.append(outcome)
            else:
                admitted.append(outcome)

        examiner = Examiner(origin, project, self.catalogue, await self._taken(snapshot))
        with working_for(seconds) as deadline:
            await in_parallel(consider_one, offered, self.settings.current.prove.workers)
        order = {each.id: number for number, each in enumerate(offered)}
        admitted.sort(key=lambda each: order[each.id])
        if not deadline.cancelled_caught:
            return Admission(admitted, refused)
        judged = {each.id for each in admitted} | {each.id for each in refused}
        waiting = [each for each in offered if isinstance(each, Candidate) and each.id not in judged]
        # The first had all that time, so it goes, and each cycle then gets further.
        refused += [Refusal(each.id, "examining it took too long") for each in waiting[:1]]
        return Admission(admitted, refused, unexamined=waiting[1:])

    async def without_repeats(self, admission: Admission, project: Project, snapshot: Snapshot) -> Admission:
        """Refuses those that repeat each other, or anything that main has gained by `snapshot`."""
        taken = await self._taken(snapshot)
        examiner = Examiner(Origin(), project, self.catalogue, taken)
        unique: dict[str, Admitted] = {}  # by likeness
        refused = list(admission.refused)
        for each in admission.admitted:
            likeness = each.statement.theorem.likeness
            try:
                taken.check_id(each.id)
                if likeness in unique:
                    raise WorkError(f"{each.id} is a duplicate of {unique[likeness].id}")
                await examiner.require_new(each.id, each.statement, each.fingerprint)
            except WorkError as error:
                refused.append(Refusal(each.id, str(error)))
                continue
            taken.add_names(each.id, each.fingerprint)
            unique[likeness] = each
        return replace(admission, admitted=list(unique.values()), refused=refused)

    async def _taken(self, snapshot: Snapshot) -> Taken:
        """What main has, and what the outbox is about to add."""

        def add_unpublished(tx: Transaction) -> None:
            for entry in outbox.entries(tx):
                change = outbox.change_of(tx, entry) if entry.kind == NewGoals.kind else None
                for goal in change.goals if isinstance(change, NewGoals) else ():
                    taken.add(goal.id, goal.lean, GoalFingerprint.of(goal.lean))

        taken = await self.catalogue.taken(snapshot)
        await self.store.run(add_unpublished)
        return taken

    async def _judge(self, candidate: Candidate, examiner: Examiner) -> Admitted | Refusal:
        """Examines one candidate. Whatever goes wrong refuses that one alone, unless the host is to blame."""
        try:
            return await examiner.examine(candidate)
        except WorkError as error:
            return Refusal(candidate.id[:120], str(error))
        except LeanKilled as error:
            is_to_blame = await self.store.run(kills.count_kill, kills.CANDIDATE + candidate.id)
            if not is_to_blame:
                raise
            return Refusal(candidate.id, f"{error}, {kills.MOST} times")
        except ConfigError, Outage, OSError:
            raise
        except Exception as error:
            log.error("candidate.crashed", message=f"Could not examine {candidate.id}: {error!r}", exc_info=error)
            return Refusal(candidate.id, f"swarmd failed on it: {error!r}")
