"""What a run has left: its output file, or else the answer in the model's prose."""

import re
from collections.abc import Iterable
from pathlib import Path

from swarmd.runtime.files import read_untrusted
from swarmd.runtime.process import MB
from swarmd.runtime.secrets import redact
from swarmd.runtime.text import MAX_SOURCE, decode

MAX_OUTPUT = {".lean": MAX_SOURCE, ".jsonl": 8 * MB, ".json": MB}
FENCE = re.compile(r"([ \t]*+)(`{3,}+|~{3,}+)[ \t]*+([^`]*+)")
ALIASES = {"lean4": "lean", "jsonl": "json", "ndjson": "json"}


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
    """Of secrets and the host's paths. That comes before the verdict, so that what is published is what was judged."""
    for path in (*folders, Path.home()):
        if len(path.parts) > 2 or path == Path("/root"):
            text = text.replace(f"{path}/", "")
    return redact(text).encode(errors="replace").decode()


def fenced_block(text: str, language: str) -> str | None:
    """The last block in that language, else the last in none. A block that never closes was cut short."""
    blocks: dict[str, str] = {}
    opening: re.Match[str] | None = None
    body: list[str] = []
    for line in re.split(r"\r?\n", text):
        fence = FENCE.fullmatch(line)
        if opening is None:
            opening, body = fence, []
        elif fence and fence[2].startswith(opening[2]) and not fence[3].strip():
            label = (opening[3].lower().split() or [""])[0]
            if any(map(str.strip, body)):
                blocks[ALIASES.get(label, label)] = "\n".join(body) + "\n"
            opening = None
        else:
            body.append(line.removeprefix(opening[1]))
    return blocks.get(ALIASES.get(language, language), blocks.get(""))
