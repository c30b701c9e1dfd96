import threading
from dataclasses import replace

import pytest
import sqlalchemy as sa

from swarmd.arms.maintain.webhook import Observer
from swarmd.forge.webhook import Event, EventKind
from swarmd.jobs.record import Review, Verdict
from swarmd.publish.job_comments import as_live
from swarmd.runtime.tasks import task_group
from swarmd.store import items, tables
from tests.support.maintain import REVIEWS
from tests.support.swarm import WAITS, until


async def test_the_newer_of_two_results_is_shown_and_no_other_record_is_loaded(project):
    number = project.repo.open_issue()
    async with project.running() as daemon:
        await daemon.settled()
        item = as_live(await daemon.parts.forge.item(number))

        def queue(tx):
            tx.execute(sa.insert(tables.items).values(number=99, record="unreadable", failures=0))
            for verdict in (Verdict.PASS, Verdict.NEEDS_HUMAN):
                review = Review(item.version, "", verdict)
                items.amend(tx, number, lambda old, review=review: replace(old, proposed=review, is_shown=True))

        await daemon.parts.store.run(queue)
        daemon.parts.nudge()
        await daemon.settled()
    assert ("needs a maintainer" in project.shown(number), len(project.writes())) == (True, 1)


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
        await daemon.reaches("done: merged")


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
        await daemon.settled()
        number = project.pull()
        async with task_group() as tasks:
            observer = Observer(daemon.maintainer, tasks)
            for kind in (EventKind.OPENED, EventKind.CHANGED):
                observer.see(Event(project.repo.name, kind, number))
        assert (await daemon.jobs(), observer.looks) == ([], {})
        await daemon.watcher.look()  # the poll makes up for what was lost
        await daemon.reaches("done")


async def test_a_review_that_a_push_has_voided_is_done_again_with_its_instructions(project):
    project.agent(review=f"{WAITS}\n{REVIEWS}")
    number = project.pull(command="review\nMind the rounding.")
    async with project.running():
        await project.arrival()
        project.push_to(number, {"later.py": "y = 2\n"})
        project.release()
        await project.arrival()
    assert ("Mind the rounding." in project.prompt, "later.py" in project.prompt) == (True, True)
