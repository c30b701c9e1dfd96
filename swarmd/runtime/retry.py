"""The one retry policy for transport faults. Whether work gets a fresh attempt is an arm's decision."""

from collections.abc import Awaitable, Callable

from tenacity import (
    AsyncRetrying,
    retry_if_exception_type,
    stop_after_attempt,
    stop_after_delay,
    wait_random_exponential,
)

from swarmd.runtime.clock import Clock


async def retrying[T](
    action: Callable[[], Awaitable[T]],
    *,
    on: type[Exception] | tuple[type[Exception], ...],
    clock: Clock,
    seconds: float = 30,
) -> T:
    async def attempt() -> T:  # tenacity awaits only real coroutine functions, not lambdas
        return await action()

    return await AsyncRetrying(
        retry=retry_if_exception_type(on),
        stop=stop_after_attempt(3) | stop_after_delay(seconds),
        wait=wait_random_exponential(multiplier=0.25, max=10),
        sleep=clock.sleep,
        reraise=True,
    )(attempt)
