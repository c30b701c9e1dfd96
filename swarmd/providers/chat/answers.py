"""Finds the answer in a model's message, in the shapes that servers and prover models give it. No I/O."""

import re

from swarmd.providers.chat.history import ModelMessage
from swarmd.providers.output import fenced_blocks

MAX_CANDIDATES = 4
THOUGHT_OPENS = re.compile(r"<think>|<thinking>|\[THINK\]|<\|channel\|>analysis")
THOUGHT_ENDS = re.compile(r"</think>|</thinking>|\[/THINK\]|<\|channel\|>final<\|message\|>")
WRAPPING = re.compile(r"</?answer>|<\|(?:im_end|eot_id|endoftext|end|return)\|>")


def without_thought(message: ModelMessage) -> str:
    """What the model has said once it had finished thinking."""
    *thought, said = THOUGHT_ENDS.split(message.text)
    if THOUGHT_OPENS.search(said):
        return ""
    # Many chat templates open the thought themselves, so text that was cut off with no mark in it may be all thought.
    may_be_thought = message.is_cut_off and not (thought or message.reasoning)
    return "" if may_be_thought else WRAPPING.sub("", said)


def candidates(message: ModelMessage, language: str) -> list[str]:
    """Each text that may be the answer, the likeliest first."""
    said = without_thought(message)
    if message.is_cut_off:
        return fenced_blocks(said, language)[::-1][:MAX_CANDIDATES]
    if not said.strip():  # a server that sets thought apart sometimes takes the whole of a finished reply for it
        return fenced_blocks(message.reasoning or message.text, language)[::-1][:MAX_CANDIDATES]
    blocks = fenced_blocks(said, language, may_be_open=True)
    if not blocks:  # bare code, or the rest of a block that the prompt opened
        return [said.partition("```")[0] if said.count("```") == 1 else said]
    latest_first = sorted(blocks, key=lambda block: "sorry" not in block)[::-1]  # a plan often comes with a sketch
    finished = [block for block in blocks if "sorry" not in block]
    together = ["\n".join(finished)] if language == "lean" and len(finished) > 1 else []  # helpers, then the theorem
    return list(dict.fromkeys([*latest_first[: MAX_CANDIDATES - len(together)], *together]))
