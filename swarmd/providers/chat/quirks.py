"""What one server accepts, as learnt from its refusals. A refused request costs nothing. No I/O."""

import re
from dataclasses import dataclass, replace

from swarmd.providers.base import Ending, Outcome
from swarmd.providers.service.meter import LEAST_USEFUL_OUTPUT

LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
STATED_WINDOW = re.compile(r"(?:context (?:length|size|window)(?: is| of)?(?: only)?|max_model_len|must be <=)\W*(\d+)")
STATED_PROMPT = re.compile(r"(\d+)`? (?:in the messages|input tokens|`?inputs`? tokens|of text input|tokens from the)")
STATED_MOST_OUTPUT = re.compile(r"(?:at most|max_tokens is \[1,|less than or equal to)\W*(\d+)")


@dataclass(frozen=True)
class Quirks:
    most_output: int
    uses_responses: bool = False
    limit_field: str = "max_tokens"  # in the chat-completions API
    takes_tools: bool = True
    streams: bool = True
    takes_stream_options: bool = True
    window: int | None = None  # tokens, for the prompt and the reply together


def adapted(quirks: Quirks, refusal: Outcome, output_limit: int) -> Quirks | None:
    """The quirks under which the request may be accepted, or None where no change would help."""
    said = refusal.detail.lower()
    is_unsupported = bool(re.search(r"unsupported|not support|unknown|unrecognized|not permitted|requires|verif", said))
    changes = [
        (is_unsupported and "max_completion_tokens" in said, replace(quirks, limit_field="max_completion_tokens")),
        (bool(re.search(r"v1/responses|responses api", said)), replace(quirks, uses_responses=True)),
        ("stream_options" in said, replace(quirks, takes_stream_options=False)),
        (is_unsupported and "stream" in said, replace(quirks, streams=False)),
        ((is_unsupported or "no endpoints" in said) and "tool" in said, replace(quirks, takes_tools=False)),
    ]
    if changed := next((new for applies, new in changes if applies and new != quirks), None):
        return changed
    return _with_shorter_reply(quirks, said, output_limit) if refusal.ending is Ending.EXHAUSTED else None


def _with_shorter_reply(quirks: Quirks, said: str, output_limit: int) -> Quirks | None:
    window, prompt, most = (pattern.search(said) for pattern in (STATED_WINDOW, STATED_PROMPT, STATED_MOST_OUTPUT))
    if window and prompt and "at least" not in said:
        shorter = int(window[1]) - int(prompt[1])
    elif window and int(window[1]) != quirks.window:
        return replace(quirks, window=int(window[1]))
    else:
        shorter = int(most[1]) if most else output_limit
    if shorter >= output_limit:
        shorter = output_limit // 2
    return replace(quirks, most_output=shorter) if shorter >= LEAST_USEFUL_OUTPUT else None
