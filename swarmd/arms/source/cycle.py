"""One sourcing cycle's work: asking the provider, and admitting what it offers."""

import json
import random
import re
from dataclasses import asdict, dataclass, field, replace

import anyio

from swarmd.arms.parts import Parts
from swarmd.arms.source.admission import Admission
from swarmd.arms.workspaces import lean_workspace
from swarmd.errors import WorkError
from swarmd.lean.project import Project
from swarmd.pool import candidates
from swarmd.pool.candidates import Candidate, Refusal
from swarmd.pool.snapshot import CANDIDATES, Snapshot
from swarmd.providers import prompting
from swarmd.providers.backlog import BacklogProvider
from swarmd.providers.base import Assignment, Task
from swarmd.providers.tactics.probes import BATTERY
from swarmd.store.database import Transaction
from swarmd.store.notes import offered_candidates
from swarmd.store.spool import Proposal

SUBJECT = "sourcing"
OUTPUT = "candidates.jsonl"
MAX_NOTES = 12_000
MAX_IDS = 300


@dataclass
class Cycle:
    parts: Parts
    theme: str | None
    max_goals: int
    files: dict[str, str] = field(default_factory=dict)  # the backlog files on offer, with their fingerprints
    refused: list[Refusal] = field(default_factory=list)
    run_id: str = ""
    failure: str = ""
    rest: Proposal | None = None

    @property
    def provider(self) -> str:
        return self.parts.settings.sourcing.provider

    @property
    def is_from_backlog(self) -> bool:
        return self._is_backlog(self.provider)

    def _is_backlog(self, provider: str) -> bool:
        return isinstance(self.parts.runner.providers.get(provider), BacklogProvider)

    async def has_material(self, snapshot: Snapshot) -> bool:
        """Picks the backlog's next files, all of one theme. A model always has something to offer."""
        if not self.is_from_backlog:
            return True
        offered = await self.parts.store.run(offered_candidates.all)

        def unused() -> list[str]:
            files = sorted(path for path in snapshot.blobs if path.startswith(CANDIDATES) and path.endswith(".lean"))
            new = (path for path in files if candidates.id_of(path) not in snapshot.goals)
            return [path for path in new if offered.get(path) != snapshot.fingerprint([path, "lean-toolchain"])]

        waiting = await anyio.to_thread.run_sync(unused)
        theme = self.theme or next(map(candidates.theme_of, waiting), "")
        chosen = [path for path in waiting if candidates.theme_of(path) == theme][: self.max_goals]
        self.files = {path: snapshot.fingerprint([path, "lean-toolchain"]) for path in chosen}
        return bool(chosen)

    def use_up_material(self, tx: Transaction) -> None:
        for path, fingerprint in self.files.items():
            offered_candidates.put(tx, path, fingerprint)

    async def ask(self, project: Project, number: int) -> Proposal:
        """`number` counts cycles, to take the themes in turn."""
        parts, snapshot = self.parts, project.snapshot
        readable, prompt = list(self.files), ""
        if self.is_from_backlog:
            self.theme = candidates.theme_of(readable[0])
            for path in self.files:
                try:
                    await parts.reader.text(snapshot, path)
                except WorkError as error:
                    readable.remove(path)
                    self.refused.append(Refusal(candidates.id_of(path), str(error)))
        else:
            prompt = await self._prompt(project, number)
        async with lean_workspace(parts, project, self.provider, OUTPUT, readable) as space:
            work = Assignment(Task.SOURCE, SUBJECT, space, prompt, parts.settings.sourcing.seconds, rung=1)
            ran = await parts.runner.run(self.provider, work)
        self.failure = "" if ran.proposal.output else ran.outcome.detail
        return ran.proposal

    async def admit(self, project: Project, proposal: Proposal) -> Admission:
        self.run_id = proposal.run_id
        is_maintainers = self._is_backlog(proposal.provider)  # it may be from before sourcing.provider was changed
        admission = Admission(self.parts, project, proposal.provider, is_maintainers, refused=self.refused)
        offered = await anyio.to_thread.run_sync(candidates.parse_candidates, proposal.output, OUTPUT, 4 * 50)
        with anyio.move_on_after(self.parts.settings.sourcing.seconds + 60) as deadline:
            await admission.consider(offered, self.max_goals)
        if deadline.cancelled_caught:
            judged = {each.id for each in admission.admitted} | {each.id for each in admission.refused}
            waiting = [each for each in offered if isinstance(each, Candidate) and each.id not in judged]
            # The first had all that time, so it goes: each cycle then gets further.
            self.refused += [Refusal(each.id, "examining it took too long") for each in waiting[:1]]
            self.rest = replace(proposal, output="".join(json.dumps(asdict(each)) + "\n" for each in waiting[1:]))
        return admission

    async def keep_the_rest(self) -> None:
        """What there was no time to examine is the next cycle's, at no cost."""
        spool = self.parts.runner.spool
        if self.rest and self.rest.output:
            await spool.put(Task.SOURCE, SUBJECT, self.rest)
        else:
            spool.drop(Task.SOURCE, SUBJECT)

    async def _prompt(self, project: Project, number: int) -> str:
        snapshot = project.snapshot
        pages = sorted(path for path in snapshot.blobs if path.startswith(CANDIDATES) and path.endswith(".md"))
        themes = {path.removeprefix(CANDIDATES).removesuffix(".md"): path for path in pages}
        if not self.theme and themes:
            self.theme = list(themes)[number % len(themes)]
        try:
            notes = await self.parts.reader.text(snapshot, themes[self.theme]) if self.theme in themes else ""
        except WorkError:
            notes = ""
        return prompting.render(
            Task.SOURCE,
            self.parts.settings.prompts_dir,
            theme=self.theme,
            battery=BATTERY,
            notes=notes[:MAX_NOTES],
            max_goals=self.max_goals,
            total=len(snapshot.goals),
            ids=await anyio.to_thread.run_sync(_sample, list(snapshot.goals), self.theme or ""),
            packages=project.env.package_names,
            lean_version=project.env.toolchain.version,
            output=OUTPUT,
        )


def _sample(ids: list[str], theme: str) -> list[str]:
    """Those on the theme first, then a random few of the rest."""
    words = re.findall(r"[a-z0-9]{4,}", theme.lower())
    on_theme = [id for id in ids if any(word in id for word in words)][: MAX_IDS // 2] if words else []
    return sorted({id[:100] for id in (*on_theme, *random.sample(ids, min(len(ids), MAX_IDS - len(on_theme))))})
