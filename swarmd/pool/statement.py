"""What identifies a goal's statement.

The hash, the names and the closed type follow the swarm's protocol, quirks included, because other tools
recompute them. `likeness` is swarmd's own, for finding one statement under two names.
"""

import hashlib
import re

from swarmd.errors import WorkError
from swarmd.pool.lean_text import code_only, declarations, open_theorem, proof_start

THEOREM = re.compile(r"\b(?:theorem|lemma)\b")
THEOREM_NAME = re.compile(r"\b(?:theorem|lemma)\s+([A-Za-z_][A-Za-z0-9_']*)")

TOKEN = re.compile(r"[^\W\d][\w'!?]*|\d+|\S")
BINDING = re.compile(r"(?:[(\[{⦃∀∃∑∏]|\bfun\b|\bdef\b|\babbrev\b)\s*((?:[^\W\d][\w']*\s*){1,12}?)(?=:|,|=>|∈|[({])")
SPELLINGS = {"ℕ": "Nat", "ℤ": "Int", "ℚ": "Rat", "ℝ": "Real", "<->": "↔", "->": "→", "<=": "≤", ">=": "≥"}
SPELLINGS |= {"/\\": "∧", "\\/": "∨", "λ": "fun ", "↦": "=>", "forall": "∀"}
OPENING, CLOSING = "([{⦃", ")]}⦄"


def statement(source: str) -> str:
    kept = "\n".join(line for line in source.split("\n") if not line.lstrip().startswith(("--", "import")))
    if not (start := THEOREM.search(kept)):
        raise WorkError("there is no theorem")
    return " ".join(kept[start.start() :].partition(":=")[0].split())


def statement_hash(source: str) -> str:
    return hashlib.sha256(statement(source).encode()).hexdigest()


def theorem_name(source: str) -> str:
    if not (found := THEOREM_NAME.search(source)):
        raise WorkError("the theorem's name must start with an ASCII letter")
    return found[1]


def declared_name(source: str) -> str:
    """The protocol's name, but never a word out of a comment."""
    return theorem_name(code_only(source))


def camel(goal_id: str) -> str:
    return "".join(part[:1].upper() + part[1:] for part in goal_id.split("-"))


def closed_type(source: str) -> str:
    binders, claim = _cut(THEOREM_NAME.sub("", statement(source), count=1), ":")
    return f"∀ {binders}, {claim}" if binders else claim


def likeness(source: str) -> str:
    """Equal for goals that differ only in names, layout, spelling, or where their binders stand."""
    code = code_only(source, keep_literals=True)
    theorem = open_theorem(source)
    definitions = [
        code[found.start : found.end]
        for found in declarations(source)
        if found.keyword not in ("import", "set_option", "theorem", "lemma", "namespace", "section", "end")
    ]
    declared = code[theorem.start : proof_start(source, theorem)]
    signature = declared.partition(theorem.keyword)[2].replace(theorem.name, "", 1)
    text = " ; ".join([*map(_respelled, definitions), _telescope(_respelled(signature))])
    bound = {name for names in BINDING.findall(text) for name in names.split()}
    numbers: dict[str, int] = {}
    tokens = TOKEN.findall(text)
    renamed = (
        f"#{numbers.setdefault(token, len(numbers))}" if token in bound and before != "." else token
        for before, token in zip(["", *tokens], tokens, strict=False)
    )
    return hashlib.sha256(" ".join(renamed).encode()).hexdigest()[:32]


def _respelled(text: str) -> str:
    for spelling, usual in SPELLINGS.items():
        text = text.replace(spelling, usual)
    return text


def _telescope(signature: str) -> str:
    """The statement as one term: `(x : T)` for each variable and `H →` for each hypothesis."""
    binders, claim = _cut(signature, ":")
    groups = _groups(binders)
    while claim.startswith("∀") and len(groups) < 64:
        binders, rest = _cut(claim[1:], ",")
        if binders[:1] not in OPENING and not re.match(r"[\w'\s]+:", binders):
            break
        groups, claim = groups + (_groups(binders) if binders[:1] in OPENING else [binders]), rest
    for group in reversed(groups):
        names, type_ = _cut(group, ":")
        for name in reversed(names.split() if type_ else ["_"]):
            is_used = name != "_" and name in TOKEN.findall(claim)
            claim = f"({name} : {type_}) {claim}" if is_used else f"{type_ or group} → {claim}"
    return claim


def _depths(text: str) -> list[int]:
    depths, depth = [], 0
    for character in text:
        depth += (character in OPENING) - (character in CLOSING)
        depths.append(depth)
    return depths


def _cut(text: str, separator: str) -> tuple[str, str]:
    """At the first separator outside brackets."""
    for index, depth in enumerate(_depths(text)):
        if text[index] == separator and depth == 0:
            return text[:index].strip(), text[index + 1 :].strip()
    return text.strip(), ""


def _groups(binders: str) -> list[str]:
    groups, start = [], 0
    for index, depth in enumerate(_depths(binders)):
        if binders[index] in OPENING and depth == 1:
            start = index + 1
        elif binders[index] in CLOSING and depth == 0:
            groups.append(binders[start:index])
    return groups
