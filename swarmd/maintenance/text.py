"""Makes other people's text, and a model's, safe to publish under the daemon's name.

Code stays as it is, since no forge acts on code. Prose loses whatever a forge would act on: mentions, references,
links, images and HTML. To be sure which is which, the text is parsed, and written afresh in a form with one reading.
"""

import functools
import re

lazy from markdown_it import MarkdownIt
lazy from markdown_it.tree import SyntaxTreeNode

from swarmd.runtime.secrets import for_publication

# Mentions, references, addresses, and the links and images that Gitea makes of double brackets.
ACTIVE = re.compile(r"@|[#!](?=\d)|:(?=//)|\bGH(?=-\d)|\bwww(?=\.)|\[(?=\[)", re.IGNORECASE)
SPECIAL = re.compile(r"[\\`|$~]|(?<=\])[(:]")  # what could open code, a table, a formula or a link
BLOCK_MARKER = re.compile(r"^(\s*(?:\d+(?=[.)]))?)([#>=:+.)-]|[*_](?=[\s*_]*$|\s))")  # at the start of a line
SKIPS_CI = re.compile(r"\[(?=[^\]]*\b(?:skip|no)\b[^\]]*\])", re.IGNORECASE)
CLOSES = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +#(\d{1,9})\b", re.IGNORECASE)
BREAK = "\\g<0>\u200b"  # a space of no width


def one_line(text: str, limit: int = 100) -> str:
    """Text for a title or a commit message, where "fixes #7" closes an item and "[skip ci]" skips the checks."""
    plain = " ".join("".join(c if c.isprintable() else " " for c in for_publication(text)).split())[:limit]
    return SKIPS_CI.sub(BREAK, ACTIVE.sub(BREAK, plain))


def co_author(name: str, address: str) -> str:
    """A `Co-authored-by` value. An address must stay whole to earn its credit, so it loses only what none has."""
    plain = re.sub(r"[^\w.+@\[\]-]", "", address)[:254]
    return f"{one_line(name)} <{plain}>"


def inline(text: str, limit: int = 1000) -> str:
    """Markdown for a part of one line."""
    [line] = SyntaxTreeNode(_parser().parseInline(" ".join(_cut(text, limit).split()))).children
    return _inline(line)


def markdown(text: str, limit: int = 3000) -> str:
    """Markdown for whole paragraphs, with their lists and code."""
    return _blocks(SyntaxTreeNode(_parser().parse(_cut(text, limit))))


def quoted(text: str, limit: int = 3000) -> str:
    return _prefixed(markdown(text, limit), "> ", "> ")


def list_item(text: str, limit: int) -> str:
    return _prefixed(markdown(text, limit), "- ", "  ")


def code(text: str) -> str:
    """A code span that holds exactly this text, on one line."""
    ticks, line = _ticks_around(text, 1), text.replace("\n", " ")
    is_padded = line.startswith(("`", " ")) or line.endswith(("`", " "))
    return f"{ticks} {line} {ticks}" if is_padded and line.strip() else f"{ticks}{line}{ticks}"


def closed_issues(description: str) -> list[int]:
    """The issues that a pull request with this description closes, as in "Fixes #7". Code and quotes close none."""
    numbers = []
    for node in SyntaxTreeNode(_parser().parse(re.sub(r"(?s)<!--.*?(-->|$)", "", description))).walk():
        if node.type == "text" and not _is_quoted(node):
            numbers += [int(number) for number in CLOSES.findall(node.content)]
    return list(dict.fromkeys(numbers))


@functools.cache
def _parser() -> MarkdownIt:
    """It leaves emphasis unparsed, which so passes through. Links and HTML come out as the text that they are."""
    rules = ["fence", "code", "list", "blockquote", "backticks", "escape", "newline"]
    return MarkdownIt("zero", {"maxNesting": 12}).enable(rules)


def _cut(text: str, limit: int) -> str:
    """The text without secrets or characters that hide or reorder others, up to the limit."""
    lines = for_publication(text).removeprefix("\ufeff").splitlines()
    plain = "\n".join("".join(c if c.isprintable() or c == "\t" else " " for c in line) for line in lines)
    return plain if len(plain) <= limit else f"{plain[:limit]}…"


def _blocks(parent: SyntaxTreeNode) -> str:
    return "\n\n".join(_block(node) for node in parent.children)


def _block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "fence" | "code_block":
            # Some languages are more than a colour: a forge draws them, or offers them as an edit.
            language = re.sub(
                r"^(suggestion|mermaid|math|geojson|topojson|stl).*|[^\w+#-].*", "", node.info.strip().lower()
            )
            ticks = _ticks_around(node.content, 3)
            return f"{ticks}{language}\n{node.content.removesuffix('\n')}\n{ticks}"
        case "blockquote":
            return _prefixed(_blocks(node), "> ", "> ")
        case "bullet_list" | "ordered_list":
            return "\n".join(_item(item) for item in node.children)
    return "".join(_inline(line) for line in node.children)


def _item(item: SyntaxTreeNode) -> str:
    marker = f"{item.info}. " if item.info else "- "
    return _prefixed(_blocks(item), marker, " " * len(marker))


def _inline(line: SyntaxTreeNode) -> str:
    pieces = []
    for node in line.children:
        if node.type == "code_inline":
            pieces.append(code(node.content))
        elif node.type == "text":
            pieces.append(_defused(node.content, starts_line=not pieces or pieces[-1] == "\n"))
        else:
            pieces.append("\n")
    return "".join(pieces)


def _defused(prose: str, starts_line: bool) -> str:
    escaped = SPECIAL.sub(r"\\\g<0>", prose)
    if starts_line:
        escaped = BLOCK_MARKER.sub(r"\1\\\2", escaped)
        escaped = re.sub(r"^\s*/", BREAK, escaped)  # other bots take such a line from our account for a command
    return ACTIVE.sub(BREAK, escaped).replace("&", "&amp;").replace("<", "&lt;")


def _prefixed(text: str, first: str, rest: str) -> str:
    lines = text.split("\n")
    prefixes = [first, *[rest] * (len(lines) - 1)]
    return "\n".join(prefix + line if line else prefix.rstrip() for prefix, line in zip(prefixes, lines, strict=True))


def _ticks_around(text: str, least: int) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(least, longest + 1)


def _is_quoted(node: SyntaxTreeNode) -> bool:
    return node.parent is not None and (node.parent.type == "blockquote" or _is_quoted(node.parent))
