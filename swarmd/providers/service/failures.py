"""Says who is to blame for a service's error. No I/O."""

import re
from collections.abc import Mapping
from dataclasses import replace

from swarmd.providers.base import Ending, Outcome
from swarmd.providers.loose_json import dig, number, parsed, words

UNWANTED_CONTENT = (
    r"(usage|content).(polic|filter|management)|[a-z]_policy\b|invalid_prompt|flagged|safeguards"
    r"|moderation|content.{0,20}(risk|inappropriate)|data_inspection"
)
TOO_LONG = (
    r"^413 |context.(length|window|size|limit)|(prompt|input) is too long|max_output_tokens|max_model_len"
    r"|max_(new_|completion_)?tokens\W.{0,60}(too large|must be|range|less than|exceed)|range of max_tokens"
)
# The first match decides: a status alone misleads, since an empty account can be a 400 or a 429.
CAUSES = [
    (Ending.USAGE_LIMIT, r"usage.limit"),
    (
        Ending.AUTH,
        r"^40[12] |(account|organization|access|key)\b.{0,40}(terminated|suspended|deactivated|disabled|flagged)",
    ),
    (Ending.FAILED, UNWANTED_CONTENT),
    (Ending.AUTH, r"^403 |insufficient_quota|^\S+ quota exceeded|credit balance|billing_|authentication_"),
    (Ending.EXHAUSTED, TOO_LONG),
]
CONTENT_REFUSED = Outcome(Ending.FAILED, "the service refused the content")


def failure(status: int | None, message: str, code: str = "") -> Outcome:
    """What is not known to come of this piece of work is an outage."""
    said = f"{status} {message} {code}"
    ending = next((e for e, cause in CAUSES if re.search(cause, said, re.I)), Ending.TRANSPORT)
    if ending is not Ending.AUTH and (status == 429 or re.search("rate.limit", said, re.I)):
        ending = Ending.USAGE_LIMIT
    return Outcome(ending, message[:1000])


def refusal(status: int, headers: Mapping[str, str], body: bytes, now: float) -> Outcome:
    """Classifies a service's error reply, or an error inside a reply that began well."""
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


def unreachable(url: str, error: Exception | str) -> Outcome:
    return Outcome(Ending.TRANSPORT, f"no answer from {url}: {str(error) or type(error).__name__}")


def may_pass(outcome: Outcome, status: int) -> bool:
    """Whether the same request may succeed a little later."""
    is_the_services_fault = status in (200, 408, 429) or status >= 500
    return is_the_services_fault and outcome.ending in (Ending.TRANSPORT, Ending.USAGE_LIMIT)
