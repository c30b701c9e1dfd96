"""A Lean file together with its outline, so that it can be cut and edited where Lean says."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from swarmd.lean.reading import Declaration, Diagnostic, LeanCommand, Outline, Span

MAX_QUOTED = 200  # characters of the line that an error is on
MAX_ERRORS = 50
BLANKED = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))


@dataclass(frozen=True)
class Edit:
    start: int
    stop: int
    text: str

    @classmethod
    def insert(cls, offset: int, text: str) -> Edit:
        return cls(offset, offset, text)

    @classmethod
    def replace(cls, span: Span, text: str) -> Edit:
        return cls(span.start, span.stop, text)


@dataclass(frozen=True)
class SourceText:
    """Offsets in it are bytes of UTF-8, as Lean's are."""

    source: str

    @cached_property
    def data(self) -> bytes:
        return self.source.encode()

    def text(self, span: Span, edits: Iterable[Edit] = ()) -> str:
        """That part of the file, with these edits. They lie inside it, and do not overlap."""
        pieces, position = [], span.start
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.stop)):
            pieces += [self.data[position : edit.start].decode(), edit.text]
            position = edit.stop
        return "".join(pieces) + self.data[position : span.stop].decode()

    def edited(self, edits: Iterable[Edit]) -> str:
        return self.text(Span(start=0, stop=len(self.data)), edits)

    def line_before(self, offset: int) -> str:
        """What stands on that line before that place."""
        return self.data[self.data.rfind(b"\n", 0, offset) + 1 : offset].decode()

    def indentation(self, offset: int) -> str:
        line = self.line_before(offset)
        return " " * (len(line) - len(line.lstrip()))

    def line_number(self, offset: int) -> int:
        return self.data.count(b"\n", 0, offset) + 1

    def quoted(self, line: int) -> str:
        """Says what stands on a line, for someone whose own text may be numbered otherwise."""
        text = "".join(self.source.split("\n", line)[line - 1 : line])
        return f"(line {line} is: {text.strip()[:MAX_QUOTED]})"

    def with_quotes(self, errors: Iterable[Diagnostic]) -> Iterator[str]:
        return (f"{each}\n{self.quoted(each.line)}" for each in itertools.islice(errors, MAX_ERRORS))


@dataclass(frozen=True)
class LeanFile(SourceText):
    outline: Outline

    @property
    def commands(self) -> list[LeanCommand]:
        return self.outline.commands

    @property
    def errors(self) -> Iterator[str]:
        """Its errors, each with the line that it is on."""
        return self.with_quotes(self.outline.errors)

    def find(self, name: str) -> tuple[LeanCommand, Declaration]:
        """The declaration of this name, and the command that it is in."""
        return next((command, each) for command in self.commands for each in command.declarations if each.name == name)

    def without_comments(self, is_unwanted: Callable[[str], object] = bool) -> LeanFile:
        """The file with blanks for those comments, so that every span still holds."""
        unwanted = (span for span in self.outline.comments if is_unwanted(self.text(span)))
        blanks = (
            Edit.replace(span, self.data[span.start : span.stop].translate(BLANKED).decode()) for span in unwanted
        )
        return LeanFile(self.edited(blanks), self.outline)
