"""What reads every process of the host, waits for the disk or decodes much must leave the event loop free."""

import os
import threading

import psutil
import pytest

from swarmd.forge import wire
from swarmd.forge.connect import open_forge
from swarmd.runtime.clock import Clock
from swarmd.runtime.saved import WORTH_SAVING
from tests.support.swarm import PROVES, easy, goal_files


@pytest.fixture
def on_the_loop(monkeypatch):
    """`watch(owner, name)` has calls to that function listed in `seen`, each with whether it ran on the loop."""
    seen = []

    def watch(owner, name):
        real = getattr(owner, name)

        def noting(*arguments, **options):
            seen.append((name, threading.current_thread() is threading.main_thread()))
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, noting)

    watch.seen = seen
    return watch


async def test_a_daemons_whole_life_syncs_no_file_and_scans_no_processes_on_the_loop(swarm, on_the_loop):
    for owner, name in ((os, "fsync"), (psutil, "process_iter"), (psutil.Process, "children")):
        on_the_loop(owner, name)
    swarm.push(goal_files("double"), *(goal_files(f"old-{n}", easy(n), status="archived") for n in range(WORTH_SAVING)))
    swarm.configure(sandbox=False)  # then a provider's processes are searched for by their mark
    swarm.proves_with(PROVES)
    await swarm.until_idle()
    assert set(on_the_loop.seen) == {("fsync", False), ("process_iter", False), ("children", False)}


async def test_a_large_reply_of_the_forge_is_decoded_off_the_loop(github, on_the_loop):
    repo = github.create_repo({"x": "x"})
    repo.add_pulls([f"change {number}" for number in range(100)])
    on_the_loop(wire, "pull")
    async with open_forge(repo.settings(), Clock()) as forge:
        assert len(await forge.open_pulls()) == 100
    assert set(on_the_loop.seen) == {("pull", False)}
