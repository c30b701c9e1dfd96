import contextlib
from unittest import mock

import pytest

from swarmd.git.mirror import Mirror
from swarmd.git.swarm import SwarmReader
from swarmd.runtime.saved import WORTH_SAVING
from tests.support.swarm import goal_files


async def test_a_snapshot_made_from_differences_equals_one_made_from_scratch(tmp_path, origin, reader):
    first = origin.fetch()
    for files in (goal_files("c"), {"goals/a.aisp": "junk", "goals/b.aisp": None}, goal_files("a", status="blocked")):
        origin.push("main", files)
        await reader.fetch()
    assert (sorted(reader.snapshot.goals), reader.snapshot.invalid) == (["a", "c"], {})
    origin.git("push", "--force", "origin", f"{origin.commit(goal_files('d'), first)}:main")
    scratch = SwarmReader(Mirror(tmp_path / "second.git", origin.url))
    assert await reader.fetch() == await scratch.fetch()
    assert sorted(reader.snapshot.goals) == ["a", "b", "d"]
    await scratch.mirror.close()


@pytest.mark.parametrize("is_rewritten", [False, True], ids=["main moves on", "main is rewritten"])
async def test_the_next_process_reads_only_the_records_that_changed_since(origin, reader, is_rewritten):
    first = origin.fetch()
    origin.push("main", {path: text for n in range(WORTH_SAVING) for path, text in goal_files(f"goal-{n}").items()})
    await reader.fetch()
    await reader.aclose()
    last = origin.commit(goal_files("new"), first if is_rewritten else origin.fetch())
    origin.git("push", "--force", "origin", f"{last}:main")
    async with contextlib.aclosing(SwarmReader(Mirror(reader.mirror.path, origin.url))) as later:
        later.mirror.read_many = mock.Mock(wraps=later.mirror.read_many)
        assert later.snapshot.commit == ""  # what is saved counts for nothing until main has been fetched
        snapshot = await later.fetch()
    assert max(len(call.args[0]) for call in later.mirror.read_many.call_args_list) == 1
    assert (snapshot.commit, snapshot.counts["open"]) == (last, 3 if is_rewritten else WORTH_SAVING + 3)
