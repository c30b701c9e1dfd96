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
from datetime import UTC, datetime
from typing import Any

from swarmd.policy.budget import Usage
from swarmd.providers.base import Ending, Outcome
from swarmd.runtime.clock import DAY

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
    except (ValueError, RecursionError):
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
            self.hear(event, now)
        return self.finished

    @abstractmethod
    def hear(self, event: dict[str, Any], now: float) -> None: ...


class ClaudeDecoder(Decoder):
    code = ""
    resets_at: float | None = None

    def hear(self, event: dict[str, Any], now: float) -> None:
        match event:
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"} as limit}:
                self.resets_at = number(limit.get("resetsAt")) or None
            case {"type": "system", "subtype": "api_retry"}:
                self.outcome = failure(event.get("error_status"), words(event.get("error")))
            case {"type": "assistant"}:
                self.outcome, self.code = self.WORKING, words(event.get("error"))
            case {"type": "result", "is_error": bool()}:
                self.outcome, self.finished = replace(self._result(event), usage=self._usage(event)), True

    def _result(self, event: dict[str, Any]) -> Outcome:
        text = words(event.get("result"))
        if not event["is_error"]:
            structured = event.get("structured_output")
            return Outcome(Ending.DONE, text=text if structured is None else json.dumps(structured))
        if self.code or event.get("terminal_reason") == "api_error":
            outcome = failure(event.get("api_error_status"), text, self.code)
            return replace(outcome, resets_at=self.resets_at if outcome.ending.is_outage else None)
        spent = event.get("subtype") in ("error_max_turns", "error_max_budget_usd")
        errors = event.get("errors")
        detail = "; ".join(map(words, errors)) if isinstance(errors, list) else text
        return Outcome(Ending.EXHAUSTED if spent else Ending.FAILED, detail[:1000])

    @staticmethod
    def _usage(event: dict[str, Any]) -> Usage | None:
        if not isinstance(models := event.get("modelUsage"), dict):  # `usage` misses a failed run's last turn
            return None
        *fresh, cached = (
            sum(number(dig(used, f"{kind}Tokens")) for used in models.values())
            for kind in ("input", "output", "cacheCreationInput", "cacheReadInput")
        )
        return Usage(number(event.get("total_cost_usd")), token_count(sum(fresh), cached))


class CodexDecoder(Decoder):
    text = ""
    worked = False

    def hear(self, event: dict[str, Any], now: float) -> None:
        match event:
            case {"type": "item.started" | "item.completed", "item": {"type": kind} as item} if kind != "error":
                self.outcome, self.worked = self.WORKING, True
                if kind == "agent_message":
                    self.text = words(item.get("text"))
            case {"type": "error", "message": str(message)}:  # also a retry, so not the end
                self.outcome = self._failure(words(message), now)
            case {"type": "turn.failed"}:
                outcome = self._failure(words(dig(event, "error", "message")), now)
                self.outcome, self.finished = replace(outcome, usage=None if self.worked else Usage()), True
            case {"type": "turn.completed"}:
                sent, cached, output = (
                    number(dig(event, "usage", f"{kind}_tokens")) for kind in ("input", "cached_input", "output")
                )
                usage = Usage(tokens=token_count(sent - cached + output, cached)) if sent else None
                self.outcome, self.finished = Outcome(Ending.DONE, text=self.text, usage=usage), True

    @staticmethod
    def _failure(message: str, now: float) -> Outcome:
        status = re.search(r"status:? (\d{3})\b", message)
        outcome = failure(int(status[1]) if status else None, message)
        # Local time, to the minute, and dated unless it is today. Codex is run in UTC.
        if when := re.search(r"again at (?:(\w+ \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)", message):
            day = when[1] + when[2] if when[1] else f"{datetime.fromtimestamp(now, UTC):%b %d, %Y}"
            with contextlib.suppress(ValueError):
                reset = datetime.strptime(f"{day} {when[3]} Z", "%b %d, %Y %I:%M %p %z").timestamp() + 60
                return replace(outcome, resets_at=reset if when[1] or reset > now else reset + DAY)
        return outcome
