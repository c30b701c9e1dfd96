"""What the text of a goal file says about how to attack it. A misreading only wastes an attempt."""

import re
from dataclasses import dataclass
from functools import cached_property

from swarmd.pool.lean_text import NAME, code_only, declarations, open_theorem, proof_start

OPENING, CLOSING = "([{⟨⦃", ")]}⟩⦄"
HELPER = re.compile(rf"\b(?:let\s+rec|where)\s+({NAME})")
QUANTIFIER = re.compile(r"(∀|¬\s*∃)([^,]*),")


@dataclass(frozen=True)
class Binder:
    name: str
    type: str


@dataclass(frozen=True)
class Claim:
    """A statement as its proof sees it, once the names in `introduced` have been introduced."""

    binders: tuple[Binder, ...]
    conclusion: str
    stated: tuple[str, ...]  # the names before the colon
    introduced: tuple[str, ...]

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.stated + self.introduced

    def named(self, *types: str) -> list[str]:
        return [binder.name for binder in self.binders if binder.type in types]

    @property
    def values(self) -> list[str]:
        """The variables that hold data, as far as the look of their types tells."""
        plain = re.compile(r"(?!Type|Sort|Prop)(\w*|(List|Array|Option) .*)")
        return [binder.name for binder in self.binders if plain.fullmatch(binder.type)]

    @property
    def text(self) -> str:
        return " → ".join([*(binder.type for binder in self.binders), self.conclusion])


@dataclass(frozen=True)
class Definition:
    name: str
    text: str
    recursive: bool


def mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w']){re.escape(name.rpartition('.')[2])}(?![\w'])", text))


def outline(text: str) -> str:
    """The same length, with everything inside brackets replaced by `░`."""
    depth, kept = 0, []
    for character in text:
        depth -= character in CLOSING
        kept.append("░" if depth else character)
        depth += character in OPENING
    return "".join(kept)


def split(text: str, separator: str) -> list[str]:
    """Cut at each match of a pattern that is outside all brackets."""
    edges = [0, *(i for found in re.finditer(separator, outline(text)) for i in found.span()), len(text)]
    return [text[start:end].strip() for start, end in zip(edges[::2], edges[1::2], strict=True)]


def read_binders(text: str) -> list[Binder]:
    if ":" in outline(text) or not set(text) & set(OPENING):
        text = f"({text})"
    binders = []
    for group in re.finditer(r"[({⦃]░*[)}⦄]", outline(text)):
        names, _, kind = text[group.start() + 1 : group.end() - 1].partition(":")
        kind = kind.strip().replace("ℕ", "Nat").replace("ℤ", "Int")
        binders += [Binder(name, kind) for name in names.split()]
    return binders


def read_claim(signature: str) -> Claim:
    """Read `binders : proposition`, moving leading quantifiers and premises among the binders."""
    signature = " ".join(signature.split())
    colon = outline(signature).find(":")
    binders, rest = read_binders(signature[:colon]), signature[colon + 1 :].strip()
    stated = tuple(binder.name for binder in binders)
    introduced: list[str] = []
    while True:
        premise = f"h{len(binders)}"
        if found := QUANTIFIER.match(outline(rest)):
            bound, body = read_binders(rest[found.end(1) : found.end(2)]), rest[found.end() :].strip()
            if not all(re.fullmatch(NAME, binder.name) for binder in bound):
                break
            names = [binder.name for binder in bound]
            if found[1] != "∀":
                bound, names, body = (
                    [*bound, Binder(premise, body)],
                    [f"⟨{', '.join([*names, premise])}⟩"],
                    "False",
                )
            binders, introduced, rest = binders + bound, introduced + names, body
        elif len(parts := split(rest, "→")) > 1 and not re.search(r"[↔∀∃]|:=|=>", outline(parts[0])):
            if "↔" in outline(rest):
                break
            binders.append(Binder(premise, parts[0]))
            introduced.append(premise)
            rest = " → ".join(parts[1:])
        else:
            break
    return Claim(tuple(binders), rest, stated, tuple(introduced))


class Goal:
    """A goal file, cut around its open theorem."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.theorem = open_theorem(source)
        self.proof_start = proof_start(source, self.theorem)
        self._code = code = code_only(source, keep_literals=True)
        self._earlier = [command for command in declarations(source) if command.start < self.theorem.start]
        start = self.theorem.start
        for command in reversed(self._earlier):
            if code[command.start : command.end].split()[-1] != "in":
                break
            start = command.start
        self.preamble = code[:start]
        self.options = code[start : self.theorem.start]  # `set_option … in` and `open … in`
        self.signature = re.split(
            rf"(?:theorem|lemma)\s+{NAME}", code[self.theorem.start : self.proof_start], maxsplit=1
        )[-1].rstrip()
        self.claim = read_claim(self.signature)

    @property
    def names(self) -> list[str]:
        return [definition.name for definition in self.definitions]

    @cached_property
    def inductives(self) -> list[str]:
        return [command.name for command in self._earlier if command.keyword == "inductive"]

    @cached_property
    def definitions(self) -> list[Definition]:
        """Those that the statement reaches, outermost first, with their `let rec` and `where` helpers."""
        found: list[Definition] = []
        scopes: list[str] = []
        for command in self._earlier:
            text = self._code[command.start : command.end]
            if command.keyword in ("namespace", "section", "mutual"):
                scopes.append(f"{command.name}." if command.keyword == "namespace" else "")
            elif command.keyword == "end":
                scopes = scopes[:-1]
            elif command.keyword in ("def", "abbrev") and not mentions(text, "partial"):
                name, body = "".join(scopes) + command.name, text.partition(f" {command.name}")[2]
                found += [Definition(f"{name}.{h[1]}", text[h.start() :], True) for h in HELPER.finditer(text)]
                found.append(Definition(name, text, mentions(body, name)))
        reached: list[Definition] = []
        for definition in reversed(found):
            if any(mentions(text, definition.name) for text in [self.signature, *(d.text for d in reached)]):
                reached.append(definition)
        return reached
