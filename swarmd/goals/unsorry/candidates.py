"""What a provider or a maintainer offers as a new goal, and the ids that goals may have."""

import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import PurePosixPath

from swarmd.errors import WorkError
from swarmd.goals.unsorry.paths import CANDIDATES
from swarmd.goals.unsorry.records import ID
from swarmd.lean.header import opening_comment
from swarmd.runtime.text import decode

MAX_ID = 100
START_OF_WORD = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


@dataclass(frozen=True)
class Candidate:
    id: str
    lean: str
    description: str = ""
    difficulty: int = 3
    reference: str = ""


@dataclass(frozen=True)
class Refusal:
    id: str
    reason: str


def parse_candidates(text: str, name: str, most: int | None = None) -> list[Candidate | Refusal]:
    """Reads JSON Lines. A bad line is refused by itself."""
    parsed: list[Candidate | Refusal] = []
    for number, line in enumerate(text.split("\n"), 1):
        if len(parsed) == most:
            break
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
            if not (isinstance(fields, dict) and all(isinstance(fields.get(k), str) for k in ("id", "lean"))):
                raise ValueError('it needs "id" and "lean" as strings')
            difficulty = str(fields.get("difficulty"))
            parsed.append(
                Candidate(
                    fields["id"],
                    decode(fields["lean"].encode(), "lean"),
                    _prose(fields.get("description")),
                    int(difficulty) if re.fullmatch("[0-9]", difficulty) else 3,
                    _prose(fields.get("reference")),
                )
            )
        except (ValueError, RecursionError, WorkError) as error:
            parsed.append(Refusal(f"{name}:{number}", f"not a goal: {error}"))
    return parsed


def as_lines(offered: Iterable[Candidate | Refusal]) -> str:
    """The JSON Lines that `parse_candidates` reads."""
    return "".join(json.dumps(asdict(each)) + "\n" for each in offered)


def from_file(path: str, data: bytes) -> Candidate | Refusal:
    """The file's name is the id, and its opening comment the description."""
    try:
        source = decode(data, path)
    except WorkError as error:
        return Refusal(id_of(path), str(error))
    return Candidate(id_of(path), source, opening_comment(source))


def id_of(path: str) -> str:
    """The id for a file: `AddComm.lean` gives `add-comm`, and `φ_comm.lean` gives `phi-comm`."""
    stem = PurePosixPath(path).stem.replace("_", "-")
    if ID.fullmatch(stem):
        return stem
    spelled = "".join(map(_in_ascii, unicodedata.normalize("NFKD", stem)))
    return "-".join(re.findall(r"[a-z0-9]+", START_OF_WORD.sub("-", spelled).lower()))


def _in_ascii(character: str) -> str:
    """A Greek letter by its name, and no other character that is not ASCII."""
    if character.isascii():
        return character
    name = unicodedata.name(character, "")
    return f"-{name.split()[-1].lower()}-" if name.startswith("GREEK") else ""


def theme_of(path: str) -> str:
    folder, is_nested, _ = path.removeprefix(CANDIDATES).partition("/")
    return folder if is_nested else ""


def check_id(goal_id: str) -> None:
    if not ID.fullmatch(goal_id) or len(goal_id) > MAX_ID:
        raise WorkError(f"an id is 1 to {MAX_ID} lower-case letters, digits and hyphens, and starts with no hyphen")


def _prose(value: object) -> str:
    return str(value or "").encode(errors="replace").decode()  # JSON can spell half a character
