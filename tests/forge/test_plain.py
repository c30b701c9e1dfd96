import subprocess
import sys

import pytest

from swarmd.forge.connect import open_forge
from swarmd.forge.protocol import Refused
from swarmd.runtime.clock import Clock


async def test_without_a_forge_there_are_no_pull_requests_and_writes_are_refused():
    async with open_forge(None, Clock()) as forge:
        assert await forge.open_pulls() == []
        assert await forge.git_authorization() is None
        with pytest.raises(Refused, match=r"\[forge\]"):
            await forge.create_pull(title="A", body="", head_repo="", head_ref="topic", base="main")


def test_without_a_forge_httpx_is_not_imported():
    program = """
import asyncio, sys
from swarmd.forge.connect import open_forge
asyncio.run(open_forge(None, None).__aenter__())
print("httpx" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
