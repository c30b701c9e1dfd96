"""One pause for every caller while the forge is throttling."""

import re
from collections.abc import Mapping
from dataclasses import replace

from swarmd.errors import Outage
from swarmd.forge.protocol import Quota
from swarmd.runtime.clock import Clock, stamp

FIRST_PAUSE = 60  # GitHub's minimum when it names no time
LONGEST_PAUSE = 3600  # no limit's window is longer
USUAL_QUOTA = 5000
MOST_SLOWDOWN = 10
THROTTLED = re.compile(r"rate limit|abuse detection|submitted too quickly", re.IGNORECASE)


class Breaker:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._quota = Quota()
        self._backoff = FIRST_PAUSE

    def quota(self) -> Quota:
        if (self._quota.paused_until or 0) > self._clock.now():
            return self._quota
        return replace(self._quota, paused_until=None, reason="")

    def admit(self) -> None:
        """Count a request that is about to be sent, or raise during a pause."""
        if self.quota().paused_until:
            raise self._outage()
        self._quota = replace(self._quota, requests=self._quota.requests + 1)

    def observe(self, status: int, headers: Mapping[str, str], complaint: str) -> None:
        """Note the limits that a reply reports, and raise when the reply is itself a refusal to serve."""
        remaining = _number(headers, "x-ratelimit-remaining")
        resets_at = _number(headers, "x-ratelimit-reset")
        if remaining is not None and headers.get("x-ratelimit-resource", "core") == "core":
            slowdown = _slowdown(remaining, _number(headers, "x-ratelimit-limit") or USUAL_QUOTA)
            self._quota = replace(self._quota, remaining=remaining, resets_at=resets_at, slowdown=slowdown)
        limited = status == 403 and (remaining == 0 or "retry-after" in headers)
        if status == 429 or limited or (status in (403, 422) and THROTTLED.search(complaint)):
            raise self.trip(headers)
        if remaining == 0 and resets_at:
            self._pause(resets_at + 1 - self._clock.now(), "the forge's hourly quota is spent")
        elif status < 400 and not self.quota().paused_until:
            self._backoff = FIRST_PAUSE

    def trip(self, headers: Mapping[str, str]) -> Outage:
        until_reset = (_number(headers, "x-ratelimit-reset") or 0) - self._clock.now()
        if seconds := _number(headers, "retry-after"):
            self._pause(seconds, "the forge asked swarmd to slow down")
        elif _number(headers, "x-ratelimit-remaining") == 0 and until_reset > 0:
            self._pause(until_reset + 1, "the forge's hourly quota is spent")
        elif not self.quota().paused_until:  # requests that were in flight together are one offence
            self._pause(self._backoff, "the forge is throttling requests")
            self._backoff *= 2
        return self._outage()

    def _pause(self, seconds: float, reason: str) -> None:
        until = self._clock.now() + min(seconds, LONGEST_PAUSE + 1)
        if until > (self._quota.paused_until or 0):
            self._quota = replace(self._quota, paused_until=until, reason=reason)

    def _outage(self) -> Outage:
        until = self._quota.paused_until
        return Outage(f"{self._quota.reason}; requests resume at {stamp(until or 0)}", retry_at=until)


def _slowdown(remaining: int, limit: int) -> float:
    """Below a fifth of the quota, each halving of what is left doubles the time between polls."""
    return min(max(1, limit / 5 / max(remaining, 1)), MOST_SLOWDOWN)


def _number(headers: Mapping[str, str], name: str) -> int | None:
    value = headers.get(name, "")
    return int(value) if value.isdecimal() else None
