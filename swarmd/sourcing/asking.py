"""Asks the sourcing provider for candidates: a model with a prompt, or the backlog for its next files."""

import contextlib
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import anyio

from swarmd.config import LiveSettings
from swarmd.core.lean_workspaces import LeanWork, LeanWorkspaces, help_facts
from swarmd.errors import WorkError
from swarmd.git.mirror import Mirror
from swarmd.goals.snapshot import Snapshot
from swarmd.goals.unsorry import candidates
from swarmd.goals.unsorry.candidates import Refusal
from swarmd.goals.unsorry.paths import CANDIDATES
from swarmd.lean.project import Project
from swarmd.providers import prompting
from swarmd.providers.backlog import BacklogProvider
from swarmd.providers.base import Assignment, Task
from swarmd.providers.registry import Providers
from swarmd.providers.runner import Runner
from swarmd.runtime.blocked import Blocked, Cause
from swarmd.sourcing.facts import SUBJECT
from swarmd.sourcing.gate import CycleRequest, GateFacts
from swarmd.store.database import Store
from swarmd.store.notes import Notes
from swarmd.store.spool import Proposal
from swarmd.tactics.probes import BATTERY

OUTPUT = "candidates.jsonl"
MAX_NOTES = 12_000
MAX_IDS = 300

offered_files = Notes("offered", str)  # by backlog file: its fingerprint when it was judged


@dataclass(frozen=True)
class Brief:
    """What one cycle asks for."""

    provider: str
    theme: str | None
    max_goals: int
    files: Mapping[str, str] = field(default_factory=dict)  # the backlog files on offer, with their fingerprints


@dataclass(frozen=True)
class Offer:
    proposal: Proposal
    theme: str | None
    refused: Sequence[Refusal] = ()  # backlog files that cannot be read
    failure: str = ""  # of the provider itself


@dataclass(frozen=True, kw_only=True)
class CandidateAsker:
    settings: LiveSettings
    store: Store
    mirror: Mirror
    providers: Providers
    runner: Runner
    workspaces: LeanWorkspaces

    def is_backlog(self, provider: str) -> bool:
        return isinstance(self.providers.by_name.get(provider), BacklogProvider)

    async def brief(self, request: CycleRequest, facts: GateFacts) -> Brief | Blocked:
        """What to ask for, or why there is no point in asking now."""
        settings = self.settings.current.sourcing
        theme = (request.theme or settings.theme or "").strip("/") or None
        brief = Brief(settings.provider, theme, request.max_goals or settings.max_goals)
        if facts.is_paid_for:
            return brief
        if self.is_backlog(brief.provider):
            offered = await self.store.run(offered_files.all)
            brief = replace(brief, files=await anyio.to_thread.run_sync(_next_files, facts.snapshot, offered, brief))
            if not brief.files:
                return _backlog_is_empty(theme)
        blocked = await self.store.run(self.runner.blocked_providers)
        return blocked.get(brief.provider) or brief

    async def ask(self, brief: Brief, project: Project, snapshot: Snapshot, cycle_number: int) -> Offer:
        """Runs the provider once. With no theme asked for, `cycle_number` takes the themes in turn."""
        if self.is_backlog(brief.provider):
            theme: str | None = candidates.theme_of(next(iter(brief.files)))
            files, refused = await self._readable(brief.files, snapshot)
            prompt = ""
        else:
            pages = _theme_pages(snapshot)
            theme = brief.theme or (list(pages)[cycle_number % len(pages)] if pages else None)
            files, refused = [], []
            prompt = await self._prompt(replace(brief, theme=theme), pages.get(theme or ""), project, snapshot)
        async with self.workspaces.open(project, self.providers[brief.provider], LeanWork(OUTPUT, files)) as workspace:
            seconds = self.settings.current.sourcing.seconds
            run = await self.runner.run(brief.provider, Assignment(Task.SOURCE, SUBJECT, workspace, prompt, seconds, 1))
        return Offer(run.proposal, theme, refused, failure="" if run.proposal.output else run.outcome.detail)

    async def _readable(self, paths: Iterable[str], snapshot: Snapshot) -> tuple[list[str], list[Refusal]]:
        """Those of the files that are text, and a refusal for each of the others."""
        readable, refused = [], []
        for path in paths:
            try:
                await self.mirror.read_text(snapshot, path)
                readable.append(path)
            except WorkError as error:
                refused.append(Refusal(candidates.id_of(path), str(error)))
        return readable, refused

    async def _prompt(self, brief: Brief, page: str | None, project: Project, snapshot: Snapshot) -> str:
        notes = ""
        if page:
            with contextlib.suppress(WorkError):
                notes = await self.mirror.read_text(snapshot, page)
        return prompting.render(
            Task.SOURCE,
            self.settings.current.prompts_dir,
            theme=brief.theme,
            battery=BATTERY,
            notes=notes[:MAX_NOTES],
            max_goals=brief.max_goals,
            total=len(snapshot.goals),
            ids=await anyio.to_thread.run_sync(_sample, list(snapshot.goals), brief.theme or ""),
            packages=project.env.package_names,
            lean_version=project.env.toolchain.version,
            output=OUTPUT,
            **help_facts(
                project, self.providers[brief.provider], self.settings.current.sourcing.seconds, can_check=False
            ),
        )


def _next_files(snapshot: Snapshot, offered: Mapping[str, str], brief: Brief) -> dict[str, str]:
    """The backlog's next files that have not been judged as they are, all of one theme, with their fingerprints."""
    waiting = {}
    for path in _backlog_files(snapshot, ".lean"):
        fingerprint = snapshot.fingerprint([path, "lean-toolchain"])
        if candidates.id_of(path) not in snapshot.goals and offered.get(path) != fingerprint:
            waiting[path] = fingerprint
    theme = brief.theme or next(map(candidates.theme_of, waiting), "")
    chosen = [path for path in waiting if candidates.theme_of(path) == theme][: brief.max_goals]
    return {path: waiting[path] for path in chosen}


def _backlog_files(snapshot: Snapshot, suffix: str) -> list[str]:
    return sorted(path for path in snapshot.blobs if path.startswith(CANDIDATES) and path.endswith(suffix))


def _theme_pages(snapshot: Snapshot) -> dict[str, str]:
    return {path.removeprefix(CANDIDATES).removesuffix(".md"): path for path in _backlog_files(snapshot, ".md")}


def _backlog_is_empty(theme: str | None) -> Blocked:
    folder = f"{CANDIDATES}{theme}/" if theme else CANDIDATES
    reason = "the backlog has no new candidates" + (f" in {folder}" if theme else "")
    return Blocked(reason, f"new files under {folder}", cause=Cause.IDLE)


def _sample(ids: list[str], theme: str) -> list[str]:
    """Some ids to show the model: those on the theme first, then a random few of the rest."""
    words = re.findall(r"[a-z0-9]{4,}", theme.lower())
    on_theme = [id for id in ids if any(word in id for word in words)][: MAX_IDS // 2] if words else []
    others = random.sample(ids, min(len(ids), MAX_IDS - len(on_theme)))
    return sorted({id[:100] for id in (*on_theme, *others)})
