"""What a run has left: its output file, or else the answer in the model's prose."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

lazy from markdown_it import MarkdownIt  # only a model's prose needs it

from swarmd.runtime.files import read_untrusted
from swarmd.runtime.process import MB
from swarmd.runtime.secrets import redact
from swarmd.runtime.text import MAX_SOURCE, decode

MAX_OUTPUT = {".lean": MAX_SOURCE, ".jsonl": 8 * MB, ".json": MB}
ALIASES = {"lean4": "lean", "jsonl": "json", "ndjson": "json"}
RUN_IN_FENCE = re.compile(r"(?<=[^\s`])(?=```\w*+[ \r]*+$)", re.MULTILINE)


def written(output: Path) -> str:
    limit = MAX_OUTPUT[output.suffix]
    text = decode(read_untrusted(output, limit) or b"", output.name, limit)
    return text if text.strip() else ""


def spoken(reply: str, suffix: str) -> str:
    if len(reply) > MAX_OUTPUT[suffix]:
        return ""
    is_bare_json = suffix != ".lean" and reply.lstrip().startswith("{")
    return reply if is_bare_json else fenced_block(reply, suffix[1:]) or ""


def cleaned(text: str, folders: Iterable[Path]) -> str:
    """The text less secrets and the host's paths. It is cleaned first, so that what is published was judged."""
    for path in (*folders, Path.home()):
        if len(path.parts) > 2 or path == Path("/root"):
            text = text.replace(f"{path}/", "")
    return redact(text).encode(errors="replace").decode()


def fenced_block(text: str, language: str) -> str | None:
    """The last fenced block in that language, else the last in none."""
    return next(reversed(fenced_blocks(text, language)), None)


def fenced_blocks(text: str, language: str, may_be_open: bool = False) -> list[str]:
    """The fenced blocks in that language, else those in none. One that is never closed was probably cut short."""
    # Models indent their fences, put tags such as <answer> right before them, and run them into a line of text.
    markdown = MarkdownIt("commonmark", {"html": False}).disable(["code", "inline"])
    blocks: defaultdict[str, list[str]] = defaultdict(list)
    for token in markdown.parse(RUN_IN_FENCE.sub("\n", text)):
        if token.type != "fence" or not token.map or not token.content.strip():
            continue
        first_line, end_line = token.map
        is_closed = end_line - first_line == token.content.count("\n") + 2 and token.content.endswith("\n")
        if is_closed or may_be_open:
            label = (token.info.lower().split() or [""])[0]
            blocks[ALIASES.get(label, label)].append(token.content)
    return blocks[ALIASES.get(language, language)] or blocks[""]
