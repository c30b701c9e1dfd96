from unittest import mock

import pytest

from swarmd.errors import WorkError
from swarmd.git.branches import Branches
from swarmd.git.repository import Author


async def test_a_huge_diff_is_cut_at_its_end_and_a_failed_one_is_an_error(origin, mirror):
    old, new = origin.fetch(), origin.push("main", {"huge.txt": "a long line of text\n" * 500_000})
    await mirror.fetch()
    branches = Branches(mirror, mock.AsyncMock(return_value=Author("swarmd", "swarmd@localhost")))
    diff = await branches.diff(old, new, 1000)
    assert diff.startswith(" huge.txt | 500000")
    assert diff.endswith("[cut short]")
    with pytest.raises(WorkError, match="cannot compare"):
        await branches.diff("1" * 40, new, 1000)
