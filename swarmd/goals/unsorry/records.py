"""The swarm's `.aisp` records: one parser for every reader, and edits that leave the rest of a record alone."""

import re
import sys
from datetime import UTC, datetime

from swarmd.errors import WorkError
from swarmd.goals.snapshot import Goal, Split, Status
from swarmd.goals.source import Claim
from swarmd.runtime.names import ID_FORM
from swarmd.runtime.text import decode

MAX_RECORD = 1 << 19
NOTHING = "∅"

ID = re.compile(ID_FORM)
SHA = re.compile(r"[0-9a-f]{64}")
HEADER = re.compile(r"\s*𝔸\d+(?:\.\d+)*\.([a-z]+)\.(\S+)@\d{4}-\d\d-\d\d\s*?\n")
TYPE_LINE = re.compile(r"^[ \t]*γ[ \t]*≔[ \t]*(\S+)[ \t]*$", re.MULTILINE)
BLOCK = re.compile(r"⟦([^⟦⟧:]*)(?::[^⟦⟧]*)?⟧\s*\{([^}]*)\}?")
PIECE = re.compile(r"[^\n;]+")
FOOTER = re.compile(r"⟦Ε⟧\s*⟨[^⟨⟩]*⟩")
SUB_ID = re.compile(r"⟨\s*id\s*≜\s*([^,⟩\s]+)")

TYPES = {
    "goal": "unsorry.goal",
    "claim": "unsorry.claim",
    "lemma": "unsorry.lemma.index",
    "run": "unsorry.proof.run",
    "decomp": "unsorry.decomposition",
    "skeleton": "unsorry.skeleton",
}


def fields(data: bytes, kind: str) -> dict[str, str]:
    """One flat map across all blocks, in which the first occurrence wins."""
    text = decode(data, "the record", MAX_RECORD)
    head = HEADER.match(text)
    if not head or head[1] != kind:
        raise WorkError(f"the first line is not a {kind} header")
    type_line = TYPE_LINE.search(text)
    if not type_line or type_line[1] != TYPES[kind]:
        raise WorkError(f"the line γ≔{TYPES[kind]} is missing")
    if not FOOTER.search(text):
        raise WorkError("the footer is missing, so the record may be cut short")
    found: dict[str, str] = {}
    for _, body in BLOCK.findall(text):
        for piece in PIECE.findall(body):
            key, is_field, value = piece.partition("≜")
            if is_field:
                found.setdefault(key.strip(), value.strip())
    return found


def with_fields(data: bytes, **changes: str | int) -> bytes:
    """A goal record with these values changed in place. A new `aff` goes right after `sha`."""
    text = decode(data, "the record")
    for key, value in changes.items():
        places = _places(text)
        if key in places:
            start, end = places[key]
            text = f"{text[:start]}{key}≜{value}{text[end:]}"
        else:
            _, end = places.get("sha") or places["status"]
            text = f"{text[:end]}\n  {key}≜{value}{text[end:]}"
    return text.encode()


def _places(text: str) -> dict[str, tuple[int, int]]:
    places: dict[str, tuple[int, int]] = {}
    for block in BLOCK.finditer(text):
        for piece in PIECE.finditer(text, *block.span(2)):
            key, is_field, _ = piece[0].partition("≜")
            if is_field:
                start = piece.end() - len(piece[0].lstrip())
                places.setdefault(key.strip(), (start, start + len(piece[0].strip())))
    return places


def parse_goal(data: bytes, stem: str) -> Goal:
    found = fields(data, "goal")
    if _id(found, "id") != stem:
        raise WorkError(f"id≜{found['id']} differs from the file's name")
    if found.get("phase") not in ("prove", "translate"):
        raise WorkError(f"unknown phase {found.get('phase', '')[:40]!r}")
    try:
        status = Status(found.get("status", ""))
    except ValueError:
        raise WorkError(f"unknown status {found.get('status', '')[:40]!r}") from None
    deps = found.get("deps", "⟨⟩")
    if not (deps.startswith("⟨") and deps.endswith("⟩")):
        raise WorkError("deps is not a vector")
    return Goal(
        id=stem,
        phase=sys.intern(found["phase"]),
        status=status,
        lean=found.get("lean", NOTHING),
        aff=_integer(found.get("aff")),
        depth=_integer(found.get("depth")),
        deps=tuple(deps[1:-1].replace(",", " ").split()),
    )


def parse_index(data: bytes) -> str:
    """The id of the goal that this index entry says is proved."""
    return _id(fields(data, "lemma"), "goal")


def parse_split(data: bytes) -> Split:
    found = fields(data, "decomp")
    return Split(_id(found, "parent"), _subs(found))


def parse_suite_members(data: bytes) -> frozenset[str]:
    found = fields(data, "skeleton")
    return frozenset((found.get("top", ""), *_subs(found)))


def parse_claim(data: bytes) -> Claim:
    found = fields(data, "claim")
    if not re.fullmatch(r"[0-9]{1,9}", found.get("ttl", "")):
        raise WorkError("ttl is not a number")
    try:
        taken = datetime.strptime(found.get("ts", ""), "%Y-%m-%dT%H:%M:%SZ").replace(tzinfo=UTC)
    except ValueError:
        raise WorkError("ts is not a timestamp") from None
    return Claim(_id(found, "goal"), _id(found, "agent"), taken.timestamp() + int(found["ttl"]))


def lessons(runs: list[bytes], most: int = 3) -> list[str]:
    """The distinct lessons of a goal's runs, newest first. A run that cannot be read has none."""
    dated = []
    for data in runs:
        try:
            found = fields(data, "run")
        except WorkError:
            continue
        if found.get("outcome") != "proved" and found.get("sig"):
            dated.append((found.get("ended", ""), found["sig"][:280]))
    return list(dict.fromkeys(sig for _, sig in sorted(dated, reverse=True)))[:most]


def _id(found: dict[str, str], key: str) -> str:
    if not ID.fullmatch(found.get(key, "")):
        raise WorkError(f"{key} is missing or not an id")
    return found[key]


def _integer(text: str | None) -> int:
    return int(text) if text and re.fullmatch(r"[+-]?[0-9]{1,9}", text) else 0


def _subs(found: dict[str, str]) -> tuple[str, ...]:
    matches = (SUB_ID.match(value) for key, value in found.items() if key.startswith("sub"))
    return tuple(match[1] for match in matches if match)
