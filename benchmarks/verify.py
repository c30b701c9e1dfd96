"""One proof through the warm verifier, beside a cold `lean -o` and beside build + audit + binding."""

import os
import random
import tempfile
from pathlib import Path

from benchmarks.projects import bare_project
from benchmarks.table import Row
from benchmarks.timing import medians, ms, quietly
from benchmarks.trees import statement
from swarmd.runtime.files import write_tree
from tests.support.swarm import PROJECT, theorem


async def measure():
    with tempfile.TemporaryDirectory() as folder:
        async with bare_project() as project:
            return [row for header in ("", "import Lean\n") for row in await compare(project, Path(folder), header)]


async def compare(project, folder, header):
    stated = statement(random.Random())
    goal = await project.statement("p", theorem("p", stated, header=header))
    write_tree(folder, {path: text.encode() for path, text in PROJECT.items()})
    tools = {"cwd": folder, "env": os.environ | project.env.toolchain.env}

    def new_proof():
        """Never the same twice, so that nothing is answered from a cache."""
        proof = theorem("p", stated, "omega", header) + f"private def salt := {random.getrandbits(60)}\n"
        (folder / "library/Unsorry/P.lean").write_text(proof)
        return proof

    def cold():
        new_proof()
        quietly("lean", "-o", "P.olean", "library/Unsorry/P.lean", **tools)

    def harness():
        """The audit is a plain `#print axioms`, which is quicker than the harness's own program."""
        new_proof()
        (folder / "library/Unsorry/PBinding.lean").write_text(
            "import Unsorry.P\n" + theorem("bound", stated, "exact p n")
        )
        (folder / "Audit.lean").write_text("import Unsorry.P\n#print axioms p\n")
        quietly("lake", "build", "--wfail", **tools)
        quietly("lake", "env", "lean", "Audit.lean", **tools)

    for _ in range(4):
        await project.verify(goal, new_proof())
    ours, cold_seconds, slow = await medians(lambda: project.verify(goal, new_proof()), cold, harness, runs=7)
    measure = f"Verifying one proof, {'`import Lean`' if header else 'no import'}"
    return [
        Row(
            measure,
            ms(ours),
            f"build + audit + binding: {ms(slow)} ({slow / ours:.1f} times)",
            "5 times faster",
            slow >= 5 * ours,
        ),
        Row(
            "The same",
            ms(ours),
            f"cold `lean -o`: {ms(cold_seconds)} ({ours / cold_seconds:.2f})",
            "0.7",
            ours <= 0.7 * cold_seconds,
        ),
    ]
