import pytest

from swarmd.errors import Guarded
from swarmd.goals.changes import Decomposition, Provenance
from swarmd.goals.snapshot import Snapshot
from swarmd.goals.unsorry.drafts import guard_paths

ON_MAIN = Snapshot(blobs=dict.fromkeys(["goals/a.aisp", "goals/a.lean", "goals/b.aisp"], "blob"))
SPLIT = Decomposition("a", (), Provenance("run", "solver", "agent", "model", 0), "")


@pytest.mark.parametrize(
    ("path", "reason"),
    [("lakefile.toml", "may not write"), ("goals/a.lean", "never overwritten"), ("goals/b.aisp", "never overwritten")],
)
def test_a_change_writes_only_its_own_paths_and_never_a_statement(path, reason):
    guard_paths(SPLIT, ["goals/a.aisp", "goals/a-s1.lean"], ON_MAIN)
    with pytest.raises(Guarded, match=reason):
        guard_paths(SPLIT, [path], ON_MAIN)
