"""Taking an answer out of a model's prose."""

import re

FENCE = re.compile(r"([ \t]*)(`{3,}|~{3,})[ \t]*([^`]*)")
ALIASES = {"lean4": "lean", "jsonl": "json", "ndjson": "json"}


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
