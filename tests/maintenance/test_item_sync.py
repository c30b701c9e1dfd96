import threading
from dataclasses import replace
from unittest import mock

import pytest
import sqlalchemy as sa

from swarmd.forge.webhook import Event, EventKind
from swarmd.maintenance import item_records
from swarmd.maintenance.item import LiveItem, ReviewResult, Verdict
from swarmd.maintenance.job import Intent
from swarmd.maintenance.states import JobState
from swarmd.store import tables
from tests.support.maintain import REVIEWS
from tests.support.swarm import WAITS, until


async def test_the_newer_of_two_results_is_shown_and_no_other_record_is_loaded(project):
    number = project.repo.open_issue()
    async with project.running() as daemon:
        await daemon.lifecycle.settled()
        item = LiveItem.of(await daemon.forge.item(number))

        def queue(tx):
            tx.execute(sa.insert(tables.items).values(number=99, record="unreadable", failures=0))
            for verdict in (Verdict.PASS, Verdict.NEEDS_HUMAN):
                review = ReviewResult(item.version, "", verdict)
                item_records.amend(tx, number, lambda old, review=review: replace(old, proposed=review, is_shown=True))

        await daemon.store.run(queue)
        daemon.notifier.wake_arms()
        await daemon.lifecycle.settled()
    assert "needs a maintainer" in project.shown(number)
    assert len(project.writes()) == 1


async def test_a_merge_that_hangs_does_not_hold_a_comment(project):
    reached, released = threading.Event(), threading.Event()
    project.repo.proxy.before("PUT", "/merge$", lambda: (reached.set(), released.wait(60)))
    project.pull(command="automerge", green=True)
    async with project.running() as daemon:
        await until(daemon, reached.is_set)
        project.say(issue := project.repo.open_issue(), "help")
        await until(daemon, lambda: project.shown(issue))
        assert project.repo.state.open_pulls()
        released.set()
        assert "merged" in (await daemon.reaches(JobState.DONE, Intent.AUTOMERGE))["reason"]


@pytest.mark.parametrize("task", ["review", "repair"])
async def test_an_agent_that_goes_silent_leaves_a_failure_in_place_of_the_placeholder(project, task):
    project.script("agent", f'[ $SWARMD_TASK = {task} ] && exec sleep 99; . "$SHARED/review.sh"', silence_seconds=2)
    project.configure(maintain={"attempts": 1})
    number = project.pull({"new.py": "# BUG\n"}, "autofix")
    await project.settle()
    assert "Failed: the agent gave no result" in project.shown(number)


async def test_the_observers_newer_look_cancels_its_older_one(project):
    project.configure(repo={"poll_seconds": 3600}, maintain={"review_pulls": True})
    async with project.running() as daemon:
        await daemon.lifecycle.settled()
        number = project.pull()
        async with daemon.supervisor.running([daemon.observer]):
            for kind in (EventKind.OPENED, EventKind.CHANGED):
                daemon.observer.see(Event(project.repo.name, kind, number))
            await until(daemon, lambda: daemon.observer.is_settled)
        assert await daemon.jobs() == []
        await daemon.watch_arm.poll()  # the poll makes up for what was lost
        await daemon.reaches(JobState.DONE)


async def test_a_review_that_a_push_has_voided_is_done_again_with_its_instructions(project):
    project.agent(review=f"{WAITS}\n{REVIEWS}")
    number = project.pull(command="review\nMind the rounding.")
    async with project.running():
        await project.arrival()
        project.push_to(number, {"later.py": "y = 2\n"})
        project.release()
        await project.arrival()
    assert "Mind the rounding." in project.prompt
    assert "later.py" in project.prompt


async def test_a_crash_in_the_observer_ends_neither_the_daemon_nor_the_next_look(project, monkeypatch):
    project.configure(repo={"poll_seconds": 3600}, maintain={"review_pulls": True})
    async with project.running() as daemon, daemon.supervisor.running([daemon.observer]):
        await daemon.lifecycle.settled()
        opened = Event(project.repo.name, EventKind.OPENED, project.pull())
        with monkeypatch.context() as broken:
            broken.setattr(daemon.intake, "take_news", mock.AsyncMock(side_effect=KeyError("bug")))
            daemon.observer.see(opened)
            await until(daemon, lambda: daemon.observer.is_settled)
        daemon.observer.see(opened)
        await daemon.reaches(JobState.DONE, Intent.REVIEW)
