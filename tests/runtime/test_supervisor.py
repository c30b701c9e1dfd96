import anyio
import pytest

from swarmd.errors import ConfigError, Outage
from swarmd.runtime.supervisor import CRASH_MEMORY, STEP_SECONDS, Arm, Rest, State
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
        return Rest(State.IDLE, "done")


async def test_a_crashed_arm_restarts_with_backoff_while_others_go_on_and_a_crash_loop_is_stuck():
    clock = FakeClock()
    crashing, steady = Scripted(clock, *[KeyError("bug")] * 3), Scripted(clock)
    async with alongside(crashing.run, steady.run):
        for crashes, longest in enumerate((1, 2, 4), 1):
            await settle()
            assert 0.74 * longest <= crashing.rest.until - clock.now() <= longest
            assert (crashing.condition().state is State.STUCK) == (crashes == 3)
            crashing.wake.set()
            steady.wake.set()
            await settle()
            assert (crashing.steps, steady.steps) == (crashes, crashes + 1)
            clock.advance(longest)
        await settle()
        assert crashing.condition().reason == "it keeps crashing: KeyError: 'bug'"
        clock.advance(CRASH_MEMORY)
        assert crashing.condition() == Rest(State.IDLE, "done")


async def test_an_outage_is_waited_out_however_long_and_is_never_stuck():
    clock = FakeClock()
    arm = Scripted(clock, *[Outage("the forge is down")] * 20, OSError("the disk is full"))
    async with alongside(arm.run):
        for _ in range(21):
            await settle()
            assert (arm.condition().state, arm.rest.outage) == (State.WAITING, True)
            clock.advance(300)
        await settle()
        assert arm.condition().state is State.IDLE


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
        assert [arm.condition().state for arm in (wedged, resting)] == [State.STUCK, State.IDLE]
