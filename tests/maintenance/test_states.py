import pytest

from swarmd.maintenance.job import Intent, Job
from swarmd.maintenance.loop_policy import Repair
from swarmd.maintenance.progress import JobProgress, Patch
from swarmd.maintenance.states import (
    JOB,
    LIVE,
    MOST_INTERRUPTIONS,
    JobEntry,
    JobState,
    JobStep,
    Transition,
    after_failure,
    after_outage,
    after_success,
    next_action,
)

QUEUED, ACTING, WAITING = LIVE
PATCH = Patch.on("head", origin="head", base="base")
ORDER = Repair("it is red", "head", rebases=False, edits=True)


def entry(intent=Intent.AUTOMERGE, state=QUEUED, attempts=0, interruptions=0, **progress):
    job = Job("a/b", "job", intent, frozenset(), (1,))
    return JobEntry(1, job, state, "", JobProgress(**progress), attempts, interruptions=interruptions)


@pytest.mark.parametrize(
    ("job", "step"),
    [
        (entry(Intent.REVIEW), JobStep.REVIEW),
        (entry(Intent.IMPLEMENT), JobStep.PLAN),
        (entry(Intent.IMPLEMENT, change=PATCH), JobStep.PLAN),
        (entry(Intent.IMPLEMENT, ACTING, change=PATCH), JobStep.CARRY_OUT),
        (entry(state=ACTING), JobStep.JUDGE),
        (entry(state=WAITING), JobStep.JUDGE),
        (entry(repair=ORDER), JobStep.REPAIR),
        (entry(repair=ORDER, change=PATCH), JobStep.REPAIR),
        (entry(state=ACTING, repair=ORDER, change=PATCH), JobStep.DELIVER),
        (entry(state=WAITING, repair=ORDER, change=PATCH), JobStep.DELIVER),
        (entry(Intent.REVIEW, interruptions=MOST_INTERRUPTIONS), JobStep.GIVE_UP),
    ],
)
def test_the_next_step(job, step):
    assert next_action(job) is step


def test_an_outage_costs_no_attempt():
    end = after_outage(entry(attempts=1), "the forge is away", wait=None)
    assert end.transition.state is QUEUED
    assert end.attempts == 1
    assert end.outages == 1


@pytest.mark.parametrize(("earlier", "state"), [(0, QUEUED), (1, QUEUED), (2, JobState.FAILED)])
def test_a_job_fails_with_its_last_attempt(earlier, state):
    end = after_failure(entry(attempts=earlier), Transition(JobState.FAILED, "no answer"), most_attempts=3)
    assert end.transition.state is state
    assert end.attempts == earlier + 1


@pytest.mark.parametrize(("source", "target", "left"), [(QUEUED, ACTING, 0), (QUEUED, WAITING, 2), (ACTING, QUEUED, 2)])
def test_failures_are_forgotten_only_when_the_agents_step_is_through(source, target, left):
    assert after_success(entry(state=source, attempts=2), Transition(target, "")).attempts == left


@pytest.mark.parametrize("ended", [JobState.DONE, JobState.FAILED, JobState.CANCELLED])
def test_a_job_that_has_ended_moves_no_more(ended):
    assert [edge for edge in JOB.edges if edge.source is ended] == []
