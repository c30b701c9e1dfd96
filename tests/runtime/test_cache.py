import os
import time

import anyio

from swarmd.runtime import cache


def test_the_cache_sheds_what_was_used_least_recently_but_never_what_may_be_in_use(tmp_path):
    hours_unused = {"fresh": 0, "in-use": 1, "cold": 10, "ancient": 1000}
    for name, hours in hours_unused.items():
        (entry := tmp_path / "compiled" / "env" / name).mkdir(parents=True)
        (entry / "data").write_bytes(bytes(8192))
        (entry / cache.READY).touch()
        os.utime(entry / cache.READY, (0, (entry / "data").stat().st_mtime - hours * 3600))
    for budget, kept in ((10**6, ["cold", "fresh", "in-use"]), (0, ["fresh", "in-use"])):
        cache.evict(tmp_path, budget)
        assert sorted(path.name for path in tmp_path.glob("compiled/env/*")) == kept


async def test_half_an_entry_goes_once_nothing_is_building_it(tmp_path):
    async def build(_entry):
        os.utime(tmp_path / "environments" / ".half.lock", (0, 0))
        cache.evict(tmp_path, 0)
        assert entry.exists()
        interrupted.cancel()
        await anyio.sleep_forever()

    entry = tmp_path / "environments" / "half"
    with anyio.CancelScope() as interrupted:
        await cache.ensure(entry, build)
    cache.evict(tmp_path, 0)
    assert list(entry.parent.iterdir()) == []


def test_environments_count_against_the_budget_but_the_latest_stays(tmp_path):
    for name, hours in (("environments/latest", 10), ("environments/older", 30), ("compiled/a/b", 20)):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "data").write_bytes(b"x" * 100_000)
        (tmp_path / name / cache.READY).touch()
        os.utime(tmp_path / name / cache.READY, (time.time() - 3600 * hours,) * 2)
    cache.evict(tmp_path, 250_000)
    assert {path.parent.name for path in tmp_path.rglob("data")} == {"latest", "b"}
    cache.evict(tmp_path, 0)
    assert {path.parent.name for path in tmp_path.rglob("data")} == {"latest"}
