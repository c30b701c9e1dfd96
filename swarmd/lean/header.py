"""The import scan: what a Lean file imports, which must be known before Lean can be started on it.

This is all that Python reads of a file's structure, and the reader refuses a file whose header it reads otherwise.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

NAME = r"(?:«[^»\n]*+»|[^\W\d][\w'!?]*+)(?:\.(?:«[^»\n]*+»|[\w'!?]++))*+"
WORD = re.compile(NAME)
BLANKS_AND_LINE_COMMENTS = re.compile(r"(?:[ \n]++|--[^\n]*+)*+")
COMMENT_EDGE = re.compile(r"/-|-/")
PLAIN = re.compile(rf"(?:[ \n]|--[^\n\r]*+\n|/-[^-!](?:(?!-/|/-).)*+-/|import ++{NAME})*+", re.DOTALL)
DOC_COMMENTS = ("/--", "/-!")


@dataclass(frozen=True)
class Header:
    imports: tuple[str, ...]
    text: str  # its words, with no comments or layout
    end: int  # just past the last import
    is_plain: bool  # nothing but `import NAME` and ordinary comments, so that `text` can surely stand in for it


@functools.lru_cache(maxsize=32)  # a file is asked about several times in a row
def header(source: str) -> Header:
    imports: list[str] = []
    accepted: list[str] = []
    pending: list[str] = []
    end = 0
    for word, word_end in _words(source):
        pending.append(word)
        match pending:
            case ["module" | "prelude"] if not imports:
                pass
            case ["public"] | ["meta"] | ["public", "meta"] | [*_, "import"] | [*_, "import", "all"]:
                continue
            case [*_, "import", name] | [*_, "import", "all", name]:
                imports.append(name)
            case _:
                break
        accepted += pending
        pending, end = [], word_end
    return Header(tuple(imports), " ".join(accepted), end, is_plain=PLAIN.fullmatch(source, 0, end) is not None)


def with_imports(source: str, modules: Iterable[str]) -> str:
    """The file with these imports after its own, unless it has them."""
    head = header(source)
    present = set(head.imports)
    added = "\n".join(f"import {module}" for module in dict.fromkeys(modules) if module not in present)
    if not added:
        return source
    if not head.end:
        return f"{added}\n\n{source}"
    return f"{source[: head.end]}\n{added}{source[head.end :]}"


def opening_comment(source: str) -> str:
    """The words of the comments that stand before everything else, on one line."""
    comments = source[: _skip_comments(source, 0, with_docs=True)]
    return " ".join(re.sub(r"/-[-!]?|-/|--", " ", comments).split())


def _words(source: str) -> Iterator[tuple[str, int]]:
    """Each word that the file begins with, and where it ends."""
    position = 0
    while found := WORD.match(source, _skip_comments(source, position)):
        position = found.end()
        yield found[0], position


def _skip_comments(source: str, position: int, with_docs: bool = False) -> int:
    while True:
        blanks = BLANKS_AND_LINE_COMMENTS.match(source, position)
        position = blanks.end() if blanks else position
        is_doc = source.startswith(DOC_COMMENTS, position)
        if not source.startswith("/-", position) or (is_doc and not with_docs):
            return position
        position = _end_of_comment(source, position)


def _end_of_comment(source: str, start: int) -> int:
    depth = 1
    for edge in COMMENT_EDGE.finditer(source, start + 3):  # Lean passes over the character after the opening
        depth += 1 if edge[0] == "/-" else -1
        if depth == 0:
            return edge.end()
    return len(source)
