from unittest import mock

import pytest

from swarmd.goals.unsorry.reader import RecordReader
from swarmd.runtime.saved import WORTH_SAVING
from tests.support.origin import view_of
from tests.support.swarm import goal_files


async def test_a_snapshot_made_from_differences_equals_one_made_from_scratch(mirror, origin, view):
    first = origin.fetch()
    for files in (goal_files("c"), {"goals/a.aisp": "junk", "goals/b.aisp": None}, goal_files("a", status="blocked")):
        origin.push("main", files)
        await view.fetch_main()
    assert sorted(view.snapshot.goals) == ["a", "c"]
    assert view.snapshot.invalid == {}
    origin.git("push", "--force", "origin", f"{origin.commit(goal_files('d'), first)}:main")
    assert await view.fetch_main() == await view_of(mirror).fetch_main()
    assert sorted(view.snapshot.goals) == ["a", "b", "d"]


async def test_a_snapshot_says_what_has_changed_since_an_earlier_one(origin, view):
    first = view.snapshot.commit
    origin.push("main", {"goals/a.lean": "changed"})
    second = (await view.fetch_main()).commit
    origin.push("main", {"goals/b.aisp": None})
    snapshot = await view.fetch_main()
    assert snapshot.touched_since(second) == {"goals/b.aisp", "b"}
    assert snapshot.touched_since(first) == {"goals/a.lean", "goals/b.aisp", "b"}
    assert snapshot.touched_since("a commit that it never saw") is None


@pytest.mark.parametrize("is_rewritten", [False, True], ids=["main moves on", "main is rewritten"])
async def test_the_next_process_reads_only_the_records_that_changed_since(origin, mirror, is_rewritten):
    first = origin.fetch()
    origin.push("main", {path: text for n in range(WORTH_SAVING) for path, text in goal_files(f"goal-{n}").items()})
    reader = RecordReader(mirror)
    await view_of(mirror, reader).fetch_main()
    await reader.save()
    last = origin.commit(goal_files("new"), first if is_rewritten else origin.fetch())
    origin.git("push", "--force", "origin", f"{last}:main")
    mirror.read_many = mock.Mock(wraps=mirror.read_many)
    later = view_of(mirror)
    assert later.snapshot.commit == ""  # what is saved counts for nothing until main has been fetched
    snapshot = await later.fetch_main()
    assert max(len(call.args[0]) for call in mirror.read_many.call_args_list) == 1
    assert snapshot.commit == last
    assert snapshot.counts["open"] == (3 if is_rewritten else WORTH_SAVING + 3)
