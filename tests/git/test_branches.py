from unittest import mock

import pytest

from swarmd.git.branches import Branches
from swarmd.git.repository import Author

CHANGE, NEWS = {"change.txt": "1\n"}, {"news.txt": "1\n"}


@pytest.mark.parametrize(
    ("base", "files", "is_clean"),
    [
        ("new", CHANGE, True),
        ("new", CHANGE | {"extra.txt": "1\n"}, False),
        ("new", CHANGE | {"news.txt": None}, False),
        ("new", {"change.txt": "2\n"}, False),
        ("old", CHANGE, False),
        ("old", CHANGE | NEWS, False),
    ],
    ids=["rebased", "with more", "undoing main", "changed", "only reworded", "with a copy of main"],
)
async def test_only_the_same_change_on_a_later_main_is_a_clean_update(origin, mirror, base, files, is_clean):
    bases = {"old": origin.fetch()}
    old = origin.push("old", CHANGE)
    bases["new"] = origin.push("main", NEWS)
    origin.push_commits({"new": (new := origin.commit(files, bases[base], message="Again"))})
    await mirror.fetch()
    await mirror.fetch_refs("refs/heads/old", "refs/heads/new")
    branches = Branches(mirror, mock.AsyncMock(return_value=Author("swarmd", "swarmd@localhost")))

    assert await branches.is_clean_update(old, new) is is_clean
    assert await branches.is_clean_update(old, await branches.with_main(old))


async def test_an_update_that_undoes_a_part_of_main_behind_a_second_merge_base_is_not_clean(origin, mirror):
    def merge(tree_of, *parents):
        links = [word for parent in parents for word in ("-p", parent)]
        return origin.git("commit-tree", f"{tree_of}^{{tree}}", *links, "-m", "Merge").strip()

    start = origin.fetch()
    old, fix, news = (origin.commit(files, start) for files in (CHANGE, {"fix.txt": "1\n"}, NEWS))
    main = merge(origin.commit(NEWS, fix), news, fix)
    sneaks = [merge(origin.commit(files, old), old, news, fix) for files in (NEWS, {"fix.txt": "1\n"})]
    origin.push_commits({"main": main, "one": sneaks[0], "two": sneaks[1]})
    await mirror.fetch()
    await mirror.fetch_refs("refs/heads/one", "refs/heads/two")
    branches = Branches(mirror, mock.AsyncMock())

    assert [await branches.is_clean_update(old, sneak) for sneak in sneaks] == [False, False]
