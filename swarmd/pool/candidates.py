"""From what a provider or a maintainer offers to the goal file that would be published for good."""

import json
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from swarmd.errors import WorkError
from swarmd.pool.lean_text import (
    SORRY,
    Declaration,
    code_only,
    declarations,
    decode,
    header,
    open_theorems,
    proof_start,
    with_imports,
)
from swarmd.pool.records import ID
from swarmd.pool.snapshot import CANDIDATES

MAX_ID = 100
MAX_SUBS = 8
KEPT = ("open", "def", "abbrev", "inductive", "structure")
# Whatever can run code, change how later text is read, or hide a second command inside a definition.
NOT_PLAIN = re.compile(
    r"@\[|(?<!\S)#[a-z_]{4,}|(?<![\w.'])(?:macro|macro_rules|syntax|declare_syntax_cat|notation3?|infix[lr]?|prefix|"
    r"postfix|elab|elab_rules|by_elab|run_cmd|run_tac|run_elab|run_meta|include_str|eval%|initialize|simproc|"
    r"dsimproc|instance|attribute|set_option|axiom|opaque|unsafe|partial|native_decide|sorry|sorryAx|admit|"
    r"namespace|section|variable|export|example|theorem|lemma|class|mutual|unif_hint)(?![\w'])"
)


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
    """JSON Lines. A bad line is refused by itself."""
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


def from_file(path: str, data: bytes) -> Candidate | Refusal:
    """The file's name is the id, and its opening comment the description."""
    try:
        source = decode(data, path)
    except WorkError as error:
        return Refusal(id_of(path), str(error))
    comment = source[: len(source) - len(code_only(source).lstrip())]
    return Candidate(id_of(path), source, " ".join(re.sub(r"/-[-!]?|-/|--", " ", comment).split()))


def id_of(path: str) -> str:
    return PurePosixPath(path).stem.replace("_", "-")


def theme_of(path: str) -> str:
    folder, is_nested, _ = path.removeprefix(CANDIDATES).partition("/")
    return folder if is_nested else ""


def check_id(goal_id: str) -> None:
    if not ID.fullmatch(goal_id) or len(goal_id) > MAX_ID:
        raise WorkError(f"an id is 1 to {MAX_ID} lower-case letters, digits and hyphens, and starts with no hyphen")


def is_unproved(source: str) -> bool:
    return SORRY.search(code_only(source)) is not None


def goal_file(candidate: Candidate) -> str:
    """Imports, `open` lines, plain definitions and the one theorem, without comments or anything else."""
    source = candidate.lean
    found = declarations(source)
    theorems = [declaration for declaration in found if declaration.is_theorem]
    if not theorems:
        raise WorkError("there is no theorem at the start of a line")
    named = (theorem for theorem in theorems if theorem.name == candidate.id.replace("-", "_"))
    theorem = next(named, theorems[-1])
    kept = [each for each in found if each.keyword in KEPT and each.start < theorem.start]
    parts = [_plain(source, each, each.start, each.end) for each in kept]
    return _module(header(source).imports, [*parts, _stated(source, theorem)])


def split_files(parent: str, proposal: str) -> tuple[list[str], str]:
    """The sub-goal files in a proposed split, under the parent's header, and the rest of the proposal."""
    code, subs = code_only(proposal), open_theorems(proposal)
    if not 2 <= len(subs) <= MAX_SUBS:
        raise WorkError(f"a split needs 2 to {MAX_SUBS} theorems that end in `sorry`, not {len(subs)}")
    preamble = [parent[d.start : d.end] for d in declarations(parent) if d.keyword != "import" and not d.is_theorem]
    files = [_module(header(parent).imports, [*preamble, _stated(proposal, sub)]) for sub in subs]
    rest = proposal
    for sub in reversed(subs):
        after_previous = rest.find("\n", len(code[: sub.start].rstrip())) if code[: sub.start].strip() else 0
        rest = rest[: max(after_previous, 0)] + rest[sub.end :]  # its doc comment goes with it
    return files, with_imports(rest.strip() + "\n", list(header(parent).imports))


def _prose(value: object) -> str:
    return str(value or "").encode(errors="replace").decode()  # JSON can spell half a character


def _module(imports: tuple[str, ...], parts: list[str]) -> str:
    return "\n\n".join(filter(None, ["\n".join(f"import {module}" for module in imports), *parts])) + "\n"


def _stated(source: str, theorem: Declaration) -> str:
    start = code_only(source).index(theorem.keyword, theorem.start) + len(theorem.keyword)
    return f"theorem{_plain(source, theorem, start, proof_start(source, theorem))} := by\n  sorry"


def _plain(source: str, declaration: Declaration, start: int, end: int) -> str:
    if found := NOT_PLAIN.search(code_only(source), start, end):
        name = f"{declaration.keyword} {declaration.name}"
        raise WorkError(f"`{name}` uses `{found[0]}`; a goal file holds only plain definitions and one theorem")
    lines = code_only(source, keep_literals=True)[start:end].split("\n")
    return "\n".join(line.rstrip() for line in lines if line.strip())
