"""The imported definitions that a reader of a statement needs."""

from dataclasses import dataclass

import anyio

from swarmd.lean.lake import module_file
from swarmd.lean.project import Project, Statement
from swarmd.lean.reading import Definition

MAX_SHOWN = 20_000  # characters of imported definitions


@dataclass(frozen=True)
class ImportedDefinition:
    module: str
    source: str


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
