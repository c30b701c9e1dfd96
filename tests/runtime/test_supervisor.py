import anyio
import pytest

from swarmd.errors import ConfigError, Outage
from swarmd.runtime.supervisor import CRASH_MEMORY, STEP_SECONDS, Arm, ArmState, Service, StepResult, Supervisor
from swarmd.runtime.tasks import alongside
from tests.support.clock import FakeClock

settle = anyio.wait_all_tasks_blocked


class Scripted(Arm):
    """Each step takes the next of `script`: an error to raise, or something to await."""

    name = "scripted"

    def __init__(self, clock, *script):
        super().__init__(clock, lambda: None)
        self.script, self.steps = list(script), 0

    async def step(self):
        self.steps += 1
        action = self.script.pop(0) if self.script else None
        if isinstance(action, Exception):
            raise action
        if action:
            await action()
        return StepResult(ArmState.IDLE, "done")


async def test_a_crashed_arm_restarts_with_backoff_while_others_go_on_and_a_crash_loop_is_stuck():
    clock = FakeClock()
    crashing, steady = Scripted(clock, *[KeyError("bug")] * 3), Scripted(clock)
    async with alongside(crashing.run, steady.run):
        for crashes, longest in enumerate((1, 2, 4), 1):
            await settle()
            assert 0.74 * longest <= crashing.result.until - clock.now() <= longest
            assert (crashing.condition().state is ArmState.STUCK) == (crashes == 3)
            crashing.wake.set()
            steady.wake.set()
            await settle()
            assert crashing.steps == crashes
            assert steady.steps == crashes + 1
            clock.advance(longest)
        await settle()
        assert crashing.condition().reason == "it keeps crashing: KeyError: 'bug'"
        clock.advance(CRASH_MEMORY)
        assert crashing.condition() == StepResult(ArmState.IDLE, "done")


async def test_an_outage_is_waited_out_however_long_and_is_never_stuck():
    clock = FakeClock()
    arm = Scripted(clock, *[Outage("the forge is down")] * 20, OSError("the disk is full"))
    async with alongside(arm.run):
        for _ in range(21):
            await settle()
            assert arm.condition().state == ArmState.WAITING
            assert arm.result.outage is True
            clock.advance(300)
        await settle()
        assert arm.condition().state is ArmState.IDLE


async def test_only_bad_configuration_ends_it():
    with pytest.raises(ConfigError):
        await Scripted(FakeClock(), ConfigError("repo.url")).run()


async def test_signals_during_a_step_coalesce_into_exactly_one_more():
    proceed = anyio.Event()
    arm = Scripted(FakeClock(), proceed.wait)
    async with alongside(arm.run):
        await settle()
        for _ in range(1000):
            arm.wake.set()
        proceed.set()
        await settle()
    assert arm.steps == 2


async def test_a_step_that_breaks_its_promise_is_stuck_and_a_long_rest_is_not():
    clock = FakeClock()
    wedged, resting = Scripted(clock, anyio.sleep_forever), Scripted(clock)
    async with alongside(wedged.run, resting.run):
        await settle()
        clock.advance(STEP_SECONDS + 1)
        assert [arm.condition().state for arm in (wedged, resting)] == [ArmState.STUCK, ArmState.IDLE]


async def test_a_service_is_restarted_when_it_crashes_and_is_shown_only_while_it_is_stuck():
    async def serve():
        raise KeyError("bug")

    clock, supervisor = FakeClock(), Supervisor()
    async with supervisor.running([Service("listener", serve, clock, lambda: None)]):
        for _ in range(2):
            await settle()
            assert supervisor.conditions() == {}
            clock.advance(10)
        await settle()
        assert supervisor.conditions()["listener"].state is ArmState.STUCK
        assert not supervisor.is_healthy


async def test_a_service_that_runs_for_ever_is_not_stuck():
    clock, supervisor = FakeClock(), Supervisor()
    async with supervisor.running([Service("listener", anyio.sleep_forever, clock, lambda: None)]):
        await settle()
        clock.advance(100 * STEP_SECONDS)
        assert supervisor.is_healthy
