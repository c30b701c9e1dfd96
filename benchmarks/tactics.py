"""How many goals of a corpus are proved with no model, through the real commands.

The corpus is JSON Lines of {"id", "lean"}, named by $CORPUS. None is shipped, so without one this is skipped.
"""

import contextlib
import os
import tempfile
from pathlib import Path

from benchmarks.table import Row
from tests.support.swarm import Swarm


async def measure():
    if not (corpus := os.environ.get("CORPUS")):
        return [Row("`tactics`", "not measured", "set CORPUS to a file of goals")]
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Swarm(Path(folder))) as swarm:
        added = swarm.cli("goals", "add", corpus, "--json", expect=None).json
        total = len(added["added"]) + len(added["refused"])
        summary = swarm.cli("run", "--until-idle", "--json").json
    ours = f"{summary['proved']} of {total} in {summary['seconds']:.0f} s; {len(added['refused'])} refused at admission"
    return [Row(f"`tactics` on {Path(corpus).name}, 20 s a goal", ours, "", "half", summary["proved"] >= total / 2)]
