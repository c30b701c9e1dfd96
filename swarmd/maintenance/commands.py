"""Finds the command in a comment. It counts only where Markdown shows it as the author's own prose."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from html.parser import HTMLParser

lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token

MAX_COMMENT = 1 << 17
MAX_INSTRUCTIONS = 4000
NOT_PROSE = ("blockquote", "pre", "code")
# A character for private use. Around a line's number, it lets that line be found again in the rendered comment.
TAG = "\ue000"
TAGGED_LINE = re.compile(rf"{TAG}(\d+){TAG}(.*)")
# It stands for code or a quote in the middle of a line, so that "automerge `if ready`" is not read as "automerge".
OMITTED = "…"


class Verb(StrEnum):
    REVIEW = "review"
    FIX_CI = "fix ci"
    ADDRESS_REVIEW = "address review"
    REBASE = "rebase"
    AUTOFIX = "autofix"
    AUTOMERGE = "automerge"
    IMPLEMENT = "implement"
    STOP = "stop"
    STATUS = "status"
    HELP = "help"


SPELLINGS = {verb.value: verb for verb in Verb} | {
    "": Verb.STATUS,
    "re review": Verb.REVIEW,
    "review again": Verb.REVIEW,
    "fix checks": Verb.FIX_CI,
    "fix review": Verb.ADDRESS_REVIEW,
    "update branch": Verb.REBASE,
    "auto fix": Verb.AUTOFIX,
    "auto merge": Verb.AUTOMERGE,
    "pause": Verb.STOP,
}
# Words may follow these. "automerge once Bob agrees" must not merge, but "stop, this is wrong" must stop.
TAKE_WORDS = (Verb.REVIEW, Verb.FIX_CI, Verb.ADDRESS_REVIEW, Verb.REBASE, Verb.STOP)


@dataclass(frozen=True)
class CommentCommand:
    verb: Verb
    instructions: str = ""  # the words and lines after it


def may_hold_command(body: str, prefix: str) -> bool:
    """A quick test that spares most comments the parsing."""
    return prefix.lower() in body.lower()


def parse_command(body: str, prefix: str) -> CommentCommand | None:
    """The first command in the comment, unless a later one is `stop`. Unknown words ask for help."""
    # Only where Markdown ends a line: after any other separator, a quote goes on.
    lines = re.split(r"\r\n?|\n", body[:MAX_COMMENT].removeprefix("\ufeff").replace(TAG, "?"))
    tagged = [_tagged(line, number, prefix) for number, line in enumerate(lines)]
    if tagged == lines:
        return None
    found = [(int(number), _command(words)) for number, words in TAGGED_LINE.findall(_prose("\n".join(tagged)))]
    if any(command.verb is Verb.STOP for _, command in found):
        return CommentCommand(Verb.STOP)
    if not found:
        return None
    number, command = found[0]
    # The words after the verb are taken from the line as it was written, with its code.
    first = _command(lines[number].split(maxsplit=1)[-1]).instructions if command.instructions else ""
    return CommentCommand(command.verb, "\n".join([first, *lines[number + 1 :]]).strip()[:MAX_INSTRUCTIONS])


def _tagged(line: str, number: int, prefix: str) -> str:
    """The line, with its number in place of its first word if that word is the prefix."""
    words = line.split(maxsplit=1)
    if not words or words[0].lower().removesuffix(":") != prefix.lower():
        return line
    return line.replace(words[0], f"{TAG}{number}{TAG}", 1)


def _command(text: str) -> CommentCommand:
    """The command in what follows the prefix on one line."""
    if verb := SPELLINGS.get(" ".join(text.lower().replace("-", " ").split()).rstrip(".! ")):
        return CommentCommand(verb)
    for spelling in sorted(SPELLINGS, key=len, reverse=True):
        pattern = r"[\s-]+".join(spelling.split()) + r"\b[\s:,.!]*(.*)"
        if SPELLINGS[spelling] in TAKE_WORDS and (found := re.match(pattern, text.strip(), re.IGNORECASE)):
            return CommentCommand(SPELLINGS[spelling], found[1])
    return CommentCommand(Verb.HELP)


def _prose(markdown: str) -> str:
    """The text that a reader sees, less quotes and code."""
    parser = MarkdownIt("commonmark")
    tokens = list(_outside_quotes(parser.parse(markdown)))
    page = _ProseReader()
    page.feed(parser.renderer.render(tokens, parser.options, {}) + "<br>")  # a tag ends the last piece of text
    return "".join(page.pieces)


def _outside_quotes(tokens: Iterable[Token]) -> Iterator[Token]:
    """Leaves quotes out before rendering, or an unclosed tag in one would hide a later `stop`."""
    depth = 0
    for token in tokens:
        if token.tag == "blockquote":
            depth += token.nesting
        elif depth == 0:
            yield token


class _ProseReader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._open: Counter[str] = Counter()

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in NOT_PROSE:
            self.handle_data(OMITTED)
            self._open[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        if self._open[tag]:
            self._open[tag] -= 1

    def handle_data(self, data: str) -> None:
        if not self._open.total():
            self.pieces.append(data)

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Reads `<![…` as a browser does. The base class raises an error on most of what may follow."""
        return self.parse_bogus_comment(i, report)
