"""Finds the command in a comment. Quoted text, code and hidden text are not commands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

MAX_COMMENT = 1 << 17
MAX_INSTRUCTIONS = 4000
FENCE = re.compile(r"\s*(?:(?:[-*+]|\d+[.)])\s+)?(`{3,}+(?!.*`)|~{3,})")
HIDING = {"<!--": "-->"} | {f"<{tag}": f"</{tag}>" for tag in ("pre", "code", "blockquote")}
MARK = re.compile(r"((?<!`)<!--|-->|(?<!`)<(?:pre|code|blockquote)\b|</\w+>)", re.IGNORECASE)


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


@dataclass(frozen=True)
class Command:
    verb: Verb
    instructions: str = ""


def parse_command(body: str, prefix: str) -> Command | None:
    """The first command counts, unless a later one is `stop`. Unknown words ask for help."""
    if prefix.lower() not in body.lower():
        return None
    # Only where Markdown ends a line: after any other separator, a quote goes on.
    lines = re.split(r"\r\n?|\n", body[:MAX_COMMENT].removeprefix("\ufeff"))
    found = []
    for index, line in _spoken(lines):
        first, *rest = line.lower().split()
        if first.removesuffix(":") == prefix.lower():
            words = " ".join(rest).replace("-", " ").rstrip(".! ")
            # "automerge once Bob agrees" must not merge, but "stop, this is wrong" must stop.
            verb = Verb.STOP if re.match(r"stop\b", words) else SPELLINGS.get(words, Verb.HELP)
            if verb is Verb.STOP:
                return Command(verb)
            found.append((index, verb))
    if not found:
        return None
    index, verb = found[0]
    return Command(verb, "\n".join(lines[index + 1 :]).strip()[:MAX_INSTRUCTIONS])


def _spoken(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Code and quotes hide nothing beyond themselves, or a tag in one would swallow a later `stop`."""
    fence = hidden_until = ""
    for index, line in enumerate(lines):
        if fence:
            closes = line.strip().startswith(fence) and not line.strip().strip(fence[0])
            fence = "" if closes else fence
        elif not hidden_until and (opening := FENCE.match(line)):
            fence = opening[1]
        elif hidden_until or not line.lstrip().startswith(">"):
            shown = "-" if hidden_until else ""
            for part in MARK.split(line):
                if hidden_until:
                    hidden_until = "" if part.lower() == hidden_until else hidden_until
                else:
                    hidden_until = HIDING.get(part.lower(), "")
                    shown += "-" if hidden_until else part
            if shown.strip() and not line.expandtabs(4).startswith("    "):
                yield index, shown
