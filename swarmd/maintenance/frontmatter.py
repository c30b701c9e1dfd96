"""Splits a job file into its flat YAML frontmatter and its Markdown body."""

import re

lazy import yaml

MAX_BYTES = 128 << 10
MAX_FRONTMATTER = 16 << 10
FRONTMATTER = re.compile(r"\s*---[ \t]*\n(.*?)^[ \t]*---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
BARE_REFERENCE = re.compile(r"([-:][ ]+|[\[,]\s*)#(?=\d+\b)")  # YAML would take it for a comment

Frontmatter = dict[str, str | list[str]]


def split_frontmatter(data: bytes) -> tuple[Frontmatter, str]:
    """The keys and the body. Raises `ValueError`, which says what is wrong and on which line."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 10} KB")
    try:
        text = "\n".join(data.decode("utf-8-sig").splitlines())
    except UnicodeError:
        raise ValueError("it is not UTF-8 text; save it as UTF-8") from None
    found = FRONTMATTER.match(text)
    if not found:
        raise ValueError("it must start with frontmatter between two lines of ---")
    if len(found[1]) > MAX_FRONTMATTER:
        raise ValueError(f"its frontmatter is larger than the limit of {MAX_FRONTMATTER >> 10} KB")
    lines_before = "\n" * text.count("\n", 0, found.start(1))  # so that errors give the file's own line numbers
    try:
        return _flat(lines_before + found[1]), found[2].strip()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ValueError(f"line {line}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None


def _flat(text: str) -> Frontmatter:
    """Reads YAML's events, so that every value stays text and nothing is built from aliases or nesting."""
    values: Frontmatter = {}
    key: str | None = None
    entries: list[str] | None = None
    is_open = False
    plain = BARE_REFERENCE.sub(r"\1", re.sub(r"[^\S\n]", " ", text))
    for event in yaml.parse(plain, yaml.BaseLoader):
        place = f"line {event.start_mark.line + 1 if event.start_mark else 1}"
        if isinstance(event, yaml.MappingStartEvent) and not is_open:
            is_open = True
        elif isinstance(event, yaml.SequenceStartEvent) and key is not None and entries is None:
            values[key] = entries = []
        elif isinstance(event, yaml.SequenceEndEvent):
            key = entries = None
        elif isinstance(event, yaml.ScalarEvent) and is_open:
            value = event.value.strip()
            if entries is not None:
                entries.append(value)
            elif key is not None:
                values[key], key = value, None
            elif value in values:
                raise ValueError(f"{place}: {value} appears twice")
            else:
                key = value
        elif isinstance(event, yaml.NodeEvent):
            raise ValueError(f"{place}: frontmatter holds only `key: value` and flat lists, with no aliases")
    return values
