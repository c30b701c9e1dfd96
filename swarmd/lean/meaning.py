"""Whether a statement means what it reads, and the imported definitions that a reader of it needs."""

from dataclasses import dataclass

import anyio

from swarmd.errors import WorkError
from swarmd.lean.lake import module_file, name_parts
from swarmd.lean.project import Project, Statement
from swarmd.lean.reading import Definition, Influence

MAX_SHOWN = 20_000  # characters of imported definitions


@dataclass(frozen=True)
class ImportedDefinition:
    module: str
    source: str


async def doubts(project: Project, goal: Statement) -> list[str]:
    """What has shaped the statement though it cannot be seen in the file, a sentence each."""
    found = [
        f"Lean has bound `{name}` by itself, so it stands for anything; bind it, or correct its spelling"
        for name in goal.reading.auto_bound
    ]
    for influence in dict.fromkeys(goal.theorem.influences):
        if await _is_a_provers(project, influence):
            found.append(
                f"its meaning depends on the {influence.kind} `{influence.name}`, which a prover left in "
                f"`{influence.module}`; do not import that module"
            )
    return found


async def _is_a_provers(project: Project, influence: Influence) -> bool:
    """Whether it lies in the library of proofs, and no maintainer is known to have put it there."""
    layout, snapshot = project.layout, project.snapshot
    prefix = name_parts(layout.prefix)
    if name_parts(influence.module)[: len(prefix)] != prefix:
        return False
    goal_id = await anyio.to_thread.run_sync(layout.goal_of, influence.module, snapshot.goals)
    if goal_id is None:
        # Maintainers may keep modules here too, and give their own types instances and notation.
        return influence.redefines
    try:
        source = await project.modules.read(snapshot, snapshot.goals[goal_id].lean)
        stated = await project.read_goal(goal_id, source, watch=False)
    except WorkError:
        return True
    return influence.name not in stated.reading.constants


async def imported_definitions(project: Project, goal: Statement) -> list[ImportedDefinition]:
    """The source of each definition that the statement reaches in another module, the nearest first."""
    imports = await project.modules.imports_of([goal.source], watch=False)
    own = {module_file(module): source for module, source in imports.sources.items()}

    def collect() -> list[ImportedDefinition]:
        shown: list[ImportedDefinition] = []
        room = MAX_SHOWN
        for each in goal.theorem.definitions:
            if not each.module:
                continue
            text = _cut_out(each, own.get(module_file(each.module)) or project.env.package_source(each.module))
            is_shown = any(text in other.source for other in shown)  # a `where` clause, inside its definition
            if text and len(text) <= room and not is_shown:
                shown.append(ImportedDefinition(each.module, text))
                room -= len(text)
        return shown

    return await anyio.to_thread.run_sync(collect)


def _cut_out(definition: Definition, source: str) -> str:
    lines = source.split("\n")[definition.start.line - 1 : definition.stop.line]
    if not lines:
        return ""
    lines[-1] = lines[-1][: definition.stop.column]
    return "\n".join(lines)[definition.start.column :]
