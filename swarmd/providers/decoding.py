"""How a run fared, from an agent program's event stream or a model service's refusal. No I/O.

Exit codes do not tell. Only the programs' own error events are classified, never what a model or a tool said.
"""

import contextlib
import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from swarmd.providers.base import Ending, Outcome

CACHED_WEIGHT = 0.1  # an agent resends its context on every turn, and is billed about a tenth for that

# The first match decides: a status alone misleads, since an empty account can be a 400 or a 429.
CAUSES = {
    Ending.USAGE_LIMIT: r"usage.limit",
    Ending.FAILED: r"(usage|content).(polic|filter)|invalid_prompt|input was flagged",
    Ending.AUTH: r"^40[123] |insufficient_quota|^\S+ quota exceeded|credit balance|billing_|authentication_",
    Ending.EXHAUSTED: r"^413 |context.(length|window|size)|prompt is too long|max_output_tokens",
}


def parsed(data: bytes | str) -> Any:
    try:
        return json.loads(data)
    except ValueError, RecursionError:
        return None


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def number(value: Any) -> float:
    """Zero for anything that cannot be an amount or a time."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        return float(value) if 0 < float(value) < 1e15 else 0
    return 0


def words(value: Any) -> str:
    """Text that can be stored: JSON may spell half a surrogate pair."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def token_count(fresh: float, cached: float) -> int:
    return math.ceil(fresh + round(cached * CACHED_WEIGHT, 1))


def failure(status: int | None, message: str, code: str = "") -> Outcome:
    """What is not known to be the work's fault is an outage, so that it costs a goal nothing."""
    said = f"{status} {message} {code}"
    ending = next((e for e, cause in CAUSES.items() if re.search(cause, said, re.I)), Ending.TRANSPORT)
    if ending is not Ending.AUTH and (status == 429 or re.search("rate.limit", said, re.I)):
        ending = Ending.USAGE_LIMIT
    return Outcome(ending, message[:1000])


def refusal(status: int, headers: Mapping[str, str], body: bytes, now: float) -> Outcome:
    """A service's error reply, or an error inside a reply that began well."""
    reply = parsed(body)
    error = dig(reply, "error") or dig(reply, "response", "error") or reply
    message = words(dig(error, "message")) or words(error) or body[:1000].decode(errors="replace")
    status = int(number(dig(error, "code"))) or status if status == 200 else status
    outcome = failure(status, message[:4000], f"{dig(error, 'type')} {dig(error, 'code')}")
    reset = number(dig(error, "resets_at"))
    if outcome.ending is Ending.USAGE_LIMIT:
        reset = reset or number(headers.get("anthropic-ratelimit-unified-reset"))
    if wait := number(headers.get("retry-after")):
        reset = reset or now + wait
    return replace(outcome, detail=f"HTTP {status}: {outcome.detail}", resets_at=reset or None)


class Decoder(ABC):
    """Hears the lines of one run. `outcome` is at all times the verdict if the stream were to end there."""

    WORKING = Outcome(Ending.FAILED, "the agent gave no result")

    def __init__(self) -> None:
        self.outcome = self.WORKING
        self.finished = False

    def feed(self, line: bytes, now: float) -> bool:
        """True from the final result on."""
        if not self.finished and isinstance(event := parsed(line), dict):
            self.take_event(event, now)
        return self.finished

    @abstractmethod
    def take_event(self, event: dict[str, Any], now: float) -> None: ...
