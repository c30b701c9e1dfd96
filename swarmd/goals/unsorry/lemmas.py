"""Chooses the proved results that a goal's prover is offered."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass

from cachetools import LRUCache

from swarmd.errors import WorkError
from swarmd.git.mirror import Mirror
from swarmd.goals.snapshot import Goal, Snapshot
from swarmd.lean.compiler import Compiled
from swarmd.lean.project import Lemma, Project, Statement

MAX_STATEMENT = 2000  # characters
MAX_SEARCHED = 5  # modules, for a proof that is not where the layout puts it


@dataclass(frozen=True)
class Stated:
    name: str
    statement: str


class LemmaFinder:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._stated: LRUCache[tuple[str, str], Stated] = LRUCache(2000)  # by environment and blob
        self._names: LRUCache[Compiled, frozenset[str]] = LRUCache(2000)

    async def importable(
        self, project: Project, snapshot: Snapshot, goal: Statement, needed: Iterable[str], similar: Iterable[str]
    ) -> list[Lemma]:
        """The theorems of these proved goals, in order, as far as they can be imported together beside the goal."""
        imported = set(await project.modules.compile_all(await project.modules.imports_of([goal.source])))
        names = set(goal.reading.constants).union(*[await self._public_names(project, each) for each in imported])
        lemmas: list[Lemma] = []
        is_needed = dict.fromkeys(needed, True)
        for goal_id in dict.fromkeys([*is_needed, *similar]):
            with contextlib.suppress(WorkError, KeyError):  # one broken module must not cost the goal the others
                lemma, modules = await self._find(project, snapshot.goals[goal_id], goal_id in is_needed)
                new = [each for each in modules if each not in imported]
                declared = set[str]().union(*[await self._public_names(project, each) for each in new])
                if names.isdisjoint(declared) and all(each.module != goal.module for each in new):
                    names |= declared
                    imported.update(new)
                    lemmas.append(lemma)
        return lemmas

    async def _find(self, project: Project, proved: Goal, is_needed: bool) -> tuple[Lemma, list[Compiled]]:
        """A proved goal's theorem, and the modules that importing it brings in."""
        layout = project.layout
        is_in_place = layout.module_path(proved.id) in project.tree.blobs
        if not (is_in_place or is_needed):
            raise WorkError("it has been archived")
        stated = await self._read(project, proved)
        for module in [layout.module(proved.id)] if is_in_place else await self._mentioning(project, stated.name):
            modules = await project.modules.build([module], watch=is_needed)
            if stated.name in await self._public_names(project, modules[-1]):
                return Lemma(module, stated.name, stated.statement), modules
        raise WorkError("no module of the library declares it")

    async def _read(self, project: Project, proved: Goal) -> Stated:
        path = proved.lean
        key = project.env.key, project.tree.blobs[path]
        if not (stated := self._stated.get(key)):
            goal = await project.read_goal(proved.id, await self._mirror.read_text(project.tree, path), watch=False)
            _, theorem = goal.file.find(goal.theorem.name)
            signature = " ".join(goal.file.text(theorem.signature)[:MAX_STATEMENT].split())
            stated = self._stated[key] = Stated(theorem.name, f"theorem {theorem.name} {signature}")
        return stated

    async def _public_names(self, project: Project, module: Compiled) -> frozenset[str]:
        if (names := self._names.get(module)) is None:
            names = self._names[module] = await project.checker.public_names(project.env, module)
        return names

    async def _mentioning(self, project: Project, name: str) -> list[str]:
        """A few modules of the library that have this word in them."""
        layout = project.layout
        folder = f"{project.tree.commit}:{layout.module_path('any').rpartition('/')[0]}"
        found = await self._mirror.attempt("grep", "-lFw", "-e", name.rpartition(".")[2], folder)
        paths = (line.rpartition(":")[2] for line in found.stdout.decode(errors="replace").splitlines()[:MAX_SEARCHED])
        return [f"{layout.prefix}.{path.removesuffix('.lean').replace('/', '.')}" for path in paths]
