"""unsorry's rules for a goal's hash, name and closed type.

They read a goal file as text, quirks included, because that swarm's other tools recompute them in the same way.
"""

import hashlib
import re

from swarmd.errors import WorkError

THEOREM = re.compile(r"\b(?:theorem|lemma)\b")
THEOREM_NAME = re.compile(r"\b(?:theorem|lemma)\s++([A-Za-z_][A-Za-z0-9_']*)")
OPENING, CLOSING = "([{⦃", ")]}⦄"


def without_comment_lines(source: str) -> str:
    """The file less the lines that start with `--` or `import`."""
    return "\n".join(line for line in source.split("\n") if not line.lstrip().startswith(("--", "import")))


def statement(source: str) -> str:
    """The text that is hashed. Where the rule finds no theorem, it is the whole file."""
    kept = without_comment_lines(source)
    start = THEOREM.search(kept)
    stated = kept[start.start() :].partition(":=")[0] if start else source
    return " ".join(stated.split())


def statement_hash(source: str) -> str:
    return hashlib.sha256(statement(source).encode()).hexdigest()


def own_hash(goal_id: str, shared_hash: str) -> str:
    """A hash for a goal whose statement hash another goal has. Only outside unsorry's protocol may it be used."""
    return hashlib.sha256(f"{goal_id} {shared_hash}".encode()).hexdigest()


def theorem_name(source: str) -> str:
    """The protocol's name for the file's first theorem. It is empty where that starts with no ASCII letter."""
    found = THEOREM_NAME.search(source)
    return found[1] if found else ""


def required_name(source: str) -> str:
    if not (name := theorem_name(source)):
        raise WorkError("house rule: the theorem's name must start with an ASCII letter")
    return name


def closed_type(source: str) -> str:
    binders, claim = _cut_at_colon(THEOREM_NAME.sub("", statement(source), count=1))
    return f"∀ {binders}, {claim}" if binders else claim


def _cut_at_colon(text: str) -> tuple[str, str]:
    """The text before and after the first colon outside brackets."""
    depth = 0
    for index, character in enumerate(text):
        depth += (character in OPENING) - (character in CLOSING)
        if character == ":" and depth == 0:
            return text[:index].strip(), text[index + 1 :].strip()
    return text.strip(), ""
