import contextlib
import os
import shutil

import anyio
import pytest

from swarmd.errors import Outage
from swarmd.git.mirror import MAX_PACKS
from swarmd.git.push import push_ref
from swarmd.git.repository import Author, Draft
from tests.support.swarm import goal_files

AUTHOR = Author("A <Name>\n", "a@example.invalid")


async def test_a_push_never_undoes_a_rewind(origin, mirror):
    first = origin.fetch()
    regretted = origin.push("main", {"secret": "oops"})
    await mirror.fetch()
    ours = await mirror.commit(regretted, Draft("ours", {'odd "name\n': b"x"}), AUTHOR, 0)
    origin.git("push", "--force", "origin", f"{first}:main")
    assert await push_ref(mirror, mirror.main, ours, regretted) is False
    assert origin.fetch() == first
    assert list(await mirror.changes(regretted, ours)) == ['odd "name\n']


async def test_parallel_commits_and_fetches_do_not_collide(mirror):
    made = set()

    async def work(number):
        made.add(await mirror.commit(mirror.main_tip, Draft(str(number), {"x": b""}), AUTHOR, 0))
        await mirror.fetch()

    async with anyio.create_task_group() as group:
        for number in range(MAX_PACKS + 1):
            group.start_soon(work, number)
    await mirror.tidy()
    assert len(made) == MAX_PACKS + 1
    assert len(list(mirror.path.glob("objects/pack/*.pack"))) < 5
    assert None not in await mirror.read_many(sorted(made))
    assert (await mirror.git("for-each-ref", "--format=%(refname)")).split() == [b"refs/origin/heads/main"]


async def test_a_huge_record_is_set_aside_and_the_rest_are_read(origin, view):
    origin.push("main", {"goals/huge.aisp": "x" * 5_000_000})
    snapshot = await view.fetch_main()
    assert snapshot.invalid == {"goals/huge.aisp": "5,000,000 bytes is past the limit of 524,288"}
    assert len(snapshot.goals) == 2


def truncate_packs(path):
    for pack in path.glob("objects/pack/*.pack"):
        pack.chmod(0o644)
        pack.write_bytes(pack.read_bytes()[:100])


@pytest.mark.parametrize(
    "damage",
    [
        truncate_packs,
        shutil.rmtree,
        lambda path: shutil.rmtree(path / "objects"),
        lambda path: (path / "HEAD").write_text("junk"),
        lambda path: (path / "config").write_text("[junk"),
        lambda path: (path / "refs/origin/heads/main").write_text("1" * 40),
        lambda path: (path / "refs/origin/heads/main.lock").touch(),
    ],
)
async def test_a_damaged_mirror_is_rebuilt_unaided(origin, mirror, view, damage):
    await mirror.close()
    damage(mirror.path)
    origin.push("main", goal_files("c"))
    with contextlib.suppress(Outage):  # it may take the watch arm a second look
        await view.fetch_main()
    assert sorted((await view.fetch_main()).goals) == ["a", "b", "c"]
    assert "theorem a" in await mirror.read_text(view.snapshot, "goals/a.lean")


async def test_half_written_packs_go_once_they_have_stopped_growing(mirror):
    dead, live = (mirror.path / "objects" / "pack" / f"tmp_pack_{name}" for name in ("dead", "live"))
    for scrap in (dead, live):
        scrap.touch()
    os.utime(dead, (0, 0))
    mirror.clear_scraps()
    assert not dead.exists()
    assert live.exists()
