"""Whether a statement means what it reads."""

import anyio

from swarmd.errors import WorkError
from swarmd.goals.snapshot import Snapshot
from swarmd.lean.lake import name_parts
from swarmd.lean.project import Project, Statement
from swarmd.lean.reading import Influence


async def doubts(project: Project, snapshot: Snapshot, goal: Statement) -> list[str]:
    """What has shaped the statement though it cannot be seen in the file, a sentence each."""
    found = [
        f"Lean has bound `{name}` by itself, so it stands for anything; bind it, or correct its spelling"
        for name in goal.reading.auto_bound
    ]
    for influence in dict.fromkeys(goal.theorem.influences):
        if await _is_a_provers(project, snapshot, influence):
            found.append(
                f"its meaning depends on the {influence.kind} `{influence.name}`, which a prover left in "
                f"`{influence.module}`; do not import that module"
            )
    return found


async def _is_a_provers(project: Project, snapshot: Snapshot, influence: Influence) -> bool:
    """Whether it lies in the library of proofs, and no maintainer is known to have put it there."""
    layout = project.layout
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
