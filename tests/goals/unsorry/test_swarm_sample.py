"""Real records of another swarm. They are not ours to ship, so this test needs their folder in $SWARM_SAMPLE."""

import os
from pathlib import Path

import pytest

from swarmd.git.mirror import Mirror
from swarmd.goals.changes import VIABLE
from swarmd.goals.unsorry import hygiene, records
from swarmd.goals.unsorry.statement import statement_hash
from swarmd.proving import selection
from swarmd.proving.selection import SelectionFacts
from swarmd.runtime.clock import stamp
from tests.support.origin import view_of
from tests.support.swarm import LocalRepo

SAMPLE = Path(os.environ.get("SWARM_SAMPLE", ""))
pytestmark = pytest.mark.skipif("SWARM_SAMPLE" not in os.environ, reason="SWARM_SAMPLE names no folder")


async def test_the_sample_gives_its_counts_hashes_and_order(tmp_path):
    files = {str(path.relative_to(SAMPLE)): path.read_bytes() for path in SAMPLE.rglob("*") if path.is_file()}
    origin = LocalRepo(tmp_path / "origin.git", {path: data.decode() for path, data in files.items()})
    mirror = Mirror(tmp_path / "mirror.git", origin.url)
    snapshot = await view_of(mirror).fetch_main()
    await mirror.close()

    assert snapshot.counts == {"open": 45, "blocked": 15, "proved": 31, "archived": 64, "translated": 8, "flagged": 1}
    assert snapshot.invalid == {}
    assert snapshot.reopenable == []
    assert len(snapshot.index) == 95
    assert len(snapshot.splits) == 17

    done = [goal for goal in snapshot.goals.values() if goal.status in ("proved", "archived") and goal.lean in files]
    recorded = [records.fields(files[f"goals/{goal.id}.aisp"], "goal")["sha"] for goal in done]
    assert len(done) == 94
    assert [statement_hash(files[goal.lean].decode()) for goal in done] == recorded

    order = selection.ranked(snapshot.open, SelectionFacts(snapshot, 0, []))
    assert [goal.aff >= VIABLE for goal in order] == [True] * 31 + [False] * 14
    assert [order[n].id for n in (0, 31, -1)] == [
        "putnam-1962-a1-s2-s1",
        "sum-range-succ-k-mul-choose-mul-two-pow-closed",
        "sq-add-sq-eq-three-mul-sq-s4-s3-s2",
    ]

    claims = [records.parse_claim(data) for path, data in sorted(files.items()) if path.startswith("claims-branch/")]
    assert sorted(stamp(claim.expires) for claim in claims) == ["2026-06-19T23:55:48Z", "2026-06-20T02:46:59Z"]

    open_records = {f"goals/{goal.id}.aisp": files[f"goals/{goal.id}.aisp"] for goal in snapshot.open}
    runs = {path: data for path, data in files.items() if path.startswith("proof-runs/")}
    assert list(hygiene.violations(open_records | runs, snapshot, set(files))) == []
