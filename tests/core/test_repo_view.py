from functools import partial
from unittest import mock

import anyio
import pytest

from swarmd.errors import Outage
from swarmd.runtime.tasks import alongside
from tests.support.origin import view_of
from tests.support.swarm import goal_files


class SlowForge:
    """Its first answer is what was open when it was asked, and comes only once the test lets it."""

    def __init__(self, *pulls):
        self.pulls, self.asked, self.may_answer = list(pulls), anyio.Event(), anyio.Event()

    async def open_pulls(self):
        pulls, is_first = list(self.pulls), not self.asked.is_set()
        self.asked.set()
        if is_first:
            await self.may_answer.wait()
        return pulls


def pull(number):
    return mock.Mock(number=number)


@pytest.mark.parametrize("news", ["a later refresh", "our own opening"])
async def test_an_older_list_never_replaces_a_newer_one(mirror, news):
    view = view_of(mirror, forge=(forge := SlowForge()))
    async with anyio.create_task_group() as group:
        group.start_soon(view.refresh)
        await forge.asked.wait()
        forge.pulls.append(new := pull(1))
        group.start_soon(view.refresh if news == "a later refresh" else partial(view.note_opened, new))
        await anyio.wait_all_tasks_blocked()
        forge.may_answer.set()
    assert view.pulls == (new,)


async def test_a_pull_request_leaves_the_list_only_together_with_the_main_that_has_it(mirror, origin):
    view = view_of(mirror, forge=(forge := SlowForge(merged := pull(1))))
    forge.may_answer.set()
    before = await view.refresh()
    forge.pulls.remove(merged)
    tip = origin.push("main", goal_files("a", status="proved"))
    with mock.patch.object(mirror, "fetch", side_effect=Outage("the origin is away")), pytest.raises(Outage):
        await view.refresh()
    assert view.state == before
    after = await view.refresh()
    assert after.pulls == ()
    assert after.snapshot.commit == tip


async def test_reading_the_view_does_not_wait_for_a_forge_that_hangs(mirror):
    view = view_of(mirror, forge=(forge := SlowForge()))
    async with alongside(view.refresh):
        await forge.asked.wait()
        assert sorted((await view.current()).snapshot.goals) == ["a", "b"]
