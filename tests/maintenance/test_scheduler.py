from contextlib import ExitStack

import pytest

from swarmd.config import StoreSettings
from swarmd.maintenance import job_queue, lanes
from swarmd.maintenance.job import Intent, Job
from swarmd.maintenance.progress import JobProgress
from swarmd.maintenance.states import JobState
from swarmd.store import ledger
from swarmd.store.database import Store, store_url
from swarmd.store.leases import LeaseLost
from tests.store.test_store import age_leases
from tests.support.clock import FakeClock
from tests.support.maintain import answer, verdict
from tests.support.swarm import WAITS, until

CAPS = lanes.caps(5, None)


def job(number, intent=Intent.REVIEW):
    return Job("a/b", f"job-{number}", intent, frozenset(), (number,))


@pytest.fixture
def hosts(tmp_path):
    """Two hosts on one store."""
    clock = FakeClock()
    stores = [Store(store_url(StoreSettings(), tmp_path), clock, name) for name in ("one", "two")]
    yield stores
    for store in stores:
        store.engine.dispose()


async def test_requests_coalesce_per_item_until_a_review_has_begun(hosts):
    one, two = hosts
    first = await one.run(job_queue.enqueue, job(1))
    assert await two.run(job_queue.enqueue, job(1)) == first
    await one.run(job_queue.take_for_worker, CAPS, [])
    assert await two.run(job_queue.enqueue, job(1)) != first
    assert await two.run(job_queue.take_for_worker, CAPS, []) is None  # one item's jobs take turns


async def test_lanes_take_turns_under_one_set_of_caps_and_commands_go_first(hosts):
    await hosts[0].run(job_queue.enqueue, job(1), True)
    for number in range(2, 11):
        hosts[0].clock.advance(1)
        await hosts[0].run(job_queue.enqueue, job(number, Intent.REVIEW if number < 8 else Intent.IMPLEMENT))
    claimed = [await store.run(job_queue.take_for_worker, CAPS, []) for store in hosts * 3]
    assert [each and each[0].job.item for each in claimed] == [2, 8, 3, 9, 4, None]


async def test_a_dead_hosts_job_is_picked_up_and_that_host_can_write_no_more(hosts):
    one, two = hosts
    await one.run(job_queue.enqueue, job(1))
    _, lease = await one.run(job_queue.take_for_worker, CAPS, [])
    one.clock.advance(one.lease_seconds)
    entry, _ = await two.run(job_queue.take_for_worker, CAPS, [])
    assert entry.attempts == 0
    assert entry.interruptions == 1
    with pytest.raises(LeaseLost):
        await one.run(job_queue.save_progress, lease, JobProgress())
    with pytest.raises(LeaseLost):
        await one.run(ledger.intend, "merge", "#1", "", lease)


async def test_a_full_lane_queues_its_jobs_and_holds_no_other_lane(project):
    project.configure(maintain={"max_live_workers": 1})
    project.agent(review=f"{WAITS}\n{verdict()}", repair=answer())
    numbers = [project.repo.open_issue() for _ in range(3)]
    for number, command in zip(numbers, ("review", "review", "implement"), strict=True):
        project.say(number, command)
    async with project.running() as daemon:
        await project.arrival()
        assert "nothing needed changing" in (await daemon.reaches(JobState.DONE, Intent.IMPLEMENT))["reason"]
        assert (await daemon.ask("status"))["lanes"]["review"] == {"cap": 1, "running": 1, "queued": 1}
        await daemon.ask("job_cancel", job=1)
        await project.arrival()
        project.release()
        assert "its verdict" in (await daemon.reaches(JobState.DONE, Intent.REVIEW))["reason"]
        await daemon.lifecycle.settled()
    assert "Cancelled" in project.shown(numbers[0])


async def test_the_next_worker_that_proving_frees_goes_to_maintenance(project):
    project.configure(workers=2)
    project.say(project.repo.open_issue(), "review")
    async with project.running() as daemon:
        with daemon.workers.take("prove", "one"), ExitStack() as second:
            second.enter_context(daemon.workers.take("prove", "two"))
            await until(daemon, lambda: daemon.workers.unreserved < 0)
            second.close()
            assert daemon.workers.unreserved == 0
            await daemon.reaches(JobState.DONE)
            await daemon.lifecycle.settled()
            assert daemon.workers.unreserved == 1


async def test_an_answer_outlives_its_jobs_lease_and_is_not_paid_for_again(project):
    project.agent(review=f"{WAITS}\n{verdict()}")
    number = project.pull(command="review")
    async with project.running() as daemon:
        await project.arrival()
        await daemon.store.run(age_leases)
        project.release(2)
        assert "its verdict is pass" in (await daemon.reaches(JobState.DONE, Intent.REVIEW))["reason"]
        await daemon.lifecycle.settled()
    assert project.runs() == ["review"]
    assert "passed" in project.shown(number)


async def test_a_paused_arm_starts_nothing(project):
    project.say(project.repo.open_issue(), "review")
    async with project.running() as daemon:
        await daemon.ask("pause", target="maintain")
        await daemon.lifecycle.settled()
        assert project.writes() == []
        await daemon.ask("resume", target="maintain")
        await daemon.reaches(JobState.DONE)


async def test_while_the_provider_is_held_only_a_job_with_a_paid_answer_is_claimed(hosts):
    for number in (1, 2):
        await hosts[0].run(job_queue.enqueue, job(number))
    claimed = [await hosts[0].run(job_queue.take_for_worker, CAPS, [], {"#2", "#9"}) for _ in range(2)]
    assert [each and each[0].job.item for each in claimed] == [2, None]
