"""Generated swarms, from a fresh seed each time.

The first 5,000 goals have all seven of a proved goal's files, which makes 35,000. The rest have a record
and a statement, as in the trees that git's floors were measured on.
"""

import contextlib
import random
import tempfile
import time
from pathlib import Path

from swarmd.goals.changes import Provenance
from swarmd.goals.unsorry import new_records, records
from swarmd.goals.unsorry.statement import statement_hash
from swarmd.lean.layout import camel
from swarmd.store.runs import new_run_id
from tests.support.forges import git
from tests.support.swarm import PROJECT, LocalRepo, Swarm, goal_files, theorem

SIZES = (5_000, 50_000)
WORDS = ("sum", "prime", "odd", "even", "square", "cube", "divides", "bound", "range", "list", "order", "mod")


def statement(rng):
    a, b = rng.sample(range(1, 10**9), 2)
    return f"(n : Nat) : n + {a} + {b} = {b} + n + {a}"


def tree(goals, open_goals):
    rng, files = random.Random(), dict(PROJECT)
    for number in range(goals):
        id, stated = "-".join([*rng.sample(WORDS, 3), str(number)]), statement(rng)
        own = goal_files(id, stated)
        if number >= open_goals:
            sha, is_active = statement_hash(own[f"goals/{id}.lean"]), number < 5_000
            record = own[f"goals/{id}.aisp"].encode()
            own[f"goals/{id}.aisp"] = records.with_fields(
                record, status="proved" if is_active else "archived", sha=sha
            ).decode()
            if is_active:
                own[f"library/Unsorry/{camel(id)}.lean"] = theorem(id, stated, "omega")
                for outcome in ("failed", "proved"):
                    by = Provenance(new_run_id(time.time()), "solver", "agent", "tactics", time.time())
                    own[new_records.run_path(id, by)] = new_records.run(id, outcome, by).decode()
                own[f"library/index/{sha}.aisp"] = new_records.index_entry(
                    id, f"goals/{id}.lean", sha, "t", by
                ).decode()
            else:
                del own[f"backlog/{id}.md"]
        files |= own
    return files


@contextlib.contextmanager
def generated(goals, open_goals):
    with tempfile.TemporaryDirectory() as folder:
        repo = LocalRepo(Path(folder, "origin.git"))
        files = dict(sorted(tree(goals, open_goals).items()))
        repo.git("push", "--quiet", "origin", f"{repo.commit(files, None)}:refs/heads/main")
        git(repo.url, "config", "gc.auto", "0")
        with contextlib.closing(Swarm(Path(folder, "host"), repo)) as swarm:
            swarm.configure(repo={"poll_seconds": 10})
            yield swarm
