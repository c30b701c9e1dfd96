import pytest

from swarmd.errors import WorkError
from swarmd.git.diffs import Diffs

LONG = "".join(f"line {n}\n" for n in range(40))


async def test_source_comes_before_data_and_a_cut_is_disclosed(origin, mirror):
    files = {"a.json": "[]\n" * 9, "huge.txt": "a long line of text\n" * 500_000, "z.py": "x = 1\n"}
    old, new = origin.fetch(), origin.push("main", files)
    await mirror.fetch()
    diff = await Diffs(mirror).text(old, new, 1000)
    assert diff.startswith("z.py (+1 -0)\nhuge.txt (+500000 -0)\na.json (+9 -0)\n\ndiff --git a/z.py")
    assert diff.endswith("it does not show all that has changed.]")
    assert len(diff) < 1100


async def test_renames_and_real_names_are_shown(origin, mirror):
    old = origin.push("main", {"old name.py": LONG})
    new = origin.push("main", {"old name.py": None, "größe*.py": LONG.replace("line 20", "changed")})
    await mirror.fetch()
    diffs = Diffs(mirror)
    diff = await diffs.text(old, new, 9000)
    assert "rename from old name.py\nrename to größe*.py" in diff
    assert "line 1\n" not in diff
    assert "is cut" not in diff
    [file] = await diffs.files(old, new)
    assert await diffs.lines(old, new, file) == [range(18, 25)]


async def test_a_failed_diff_is_an_error(origin, mirror):
    await mirror.fetch()
    with pytest.raises(WorkError, match="cannot compare"):
        await Diffs(mirror).text("1" * 40, origin.fetch(), 1000)
