"""How many goals of a corpus are proved with no model, through the real commands.

The corpus is JSON Lines of {"id", "lean"}, named by $CORPUS. None is shipped, so without one this is skipped.
It is run twice: as it is, and with each goal's definitions moved to a module that the goal imports.
"""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.projects import bare_project
from benchmarks.table import Row
from swarmd.lean.header import with_imports
from swarmd.lean.reading import Kind
from swarmd.lean.text import Edit
from tests.support.swarm import Swarm


async def measure():
    if not (corpus := os.environ.get("CORPUS")):
        return [Row("`tactics`", "not measured", "set CORPUS to a file of goals")]
    goals = [json.loads(line) for line in Path(corpus).read_text().splitlines() if line.strip()]
    own, how = proved(goals, {})
    imported, how_imported = proved(*await with_definitions_imported(goals))
    return [
        Row(f"`tactics` on {Path(corpus).name}, 20 s a goal", how, "", "half", own >= len(goals) / 2),
        Row("The same with the definitions imported", how_imported, "", "as many", imported >= own),
    ]


def proved(goals, library):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Swarm(Path(folder))) as swarm:
        swarm.push(library | {"NOTES.md": "A corpus.\n"})
        (file := swarm.folder / "corpus.jsonl").write_text("\n".join(map(json.dumps, goals)))
        refused = swarm.cli("goals", "add", file, "--json", expect=None).json["refused"]
        summary = swarm.cli("run", "--until-idle", "--json").json
        indexed = {path.removeprefix("proof-runs/").partition(".")[0] for path in swarm.files("proof-runs")}
        print(f"Left open: {' '.join(goal['id'] for goal in goals if goal['id'] not in indexed)}", file=sys.stderr)
    count = summary["proved"]
    return count, f"{count} of {len(goals)} in {summary['seconds']:.0f} s; {len(refused)} refused at admission"


async def with_definitions_imported(goals):
    """The goals without their definitions, and the library modules that have those instead."""
    moved, library = [], {}
    async with bare_project() as project:
        for number, goal in enumerate(goals):
            statement = await project.read_goal(goal["id"], goal["lean"])
            file = statement.file
            theorem, _ = file.find(statement.theorem.name)
            definitions = [each for each in file.commands if each.kind is not Kind.SCOPE and each != theorem]
            if definitions:
                library[f"library/Unsorry/Defs{number}.lean"] = file.edited([Edit.replace(theorem.span, "")])
                rest = file.edited(Edit.replace(each.span, "") for each in definitions)
                goal = goal | {"lean": with_imports(rest, [f"Unsorry.Defs{number}"])}
            moved.append(goal)
    return moved, library
