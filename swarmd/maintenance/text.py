"""An item's one comment, and how other people's text is kept inert on the forge."""

import re
from collections.abc import Sequence

from swarmd.maintenance.item import ItemRecord, ReviewResult, Verdict
from swarmd.runtime.secrets import for_publication

MARKER = "<!-- swarmd -->"
SHOWN_FINDINGS = 12
ACTIVE = re.compile(r"@|[#!](?=\d)|:(?=//)|\bGH(?=-\d)|\bwww(?=\.)", re.IGNORECASE)  # mentions, references, links
HEADINGS = {Verdict.PASS: "passed", Verdict.NEEDS_CHANGES: "needs changes", Verdict.NEEDS_HUMAN: "needs a maintainer"}


def one_line(text: str, limit: int = 100) -> str:
    """Text for a title or a commit message, where "fixes #7" closes an item and "[skip ci]" skips the checks."""
    plain = " ".join("".join(c if c.isprintable() else " " for c in for_publication(text)).split())[:limit]
    return ACTIVE.sub("\\g<0>\u200b", plain.replace("[", "(").replace("]", ")"))


def co_author(name: str, address: str) -> str:
    """A `Co-authored-by` value. An address must stay whole to earn its credit, so it loses only what none has."""
    plain = re.sub(r"[^\w.+@\[\]-]", "", address)[:254]
    return f"{one_line(name)} <{plain}>"


def inline(text: str, limit: int = 1000) -> str:
    escaped = re.sub(r"[\\`*_~|]", r"\\\g<0>", one_line(text, limit))
    return escaped.replace("&", "&amp;").replace("<", "&lt;")


def quoted(text: str, limit: int = 3000) -> str:
    return "\n".join(f"> {inline(line, limit)}".rstrip() for line in for_publication(text)[:limit].splitlines())


def comment(record: ItemRecord, head: str) -> str:
    """The comment that shows this record. `head` is the pull request's present one."""
    paragraphs = [MARKER, record.reply]
    if record.note:
        paragraphs.append(f"**Status:** {record.note}")
    if record.review:
        paragraphs += _review(record.review, head)
    return "\n\n".join(filter(None, paragraphs))


def _review(review: ReviewResult, head: str) -> list[str]:
    of = f" of `{review.head[:10]}`" if review.head else ""
    outdated = " (there is a newer commit)" if review.head != head else ""
    paragraphs = [
        f"**Review{of}: {HEADINGS[review.verdict]}**{outdated}",
        quoted(review.summary),
        _listed("To fix", review.findings),
        _listed("Advice", review.advice),
    ]
    if review.validation is not None:
        paragraphs.append(f"The validation commands {'fail' if review.validation else 'pass'}.")
    return paragraphs


def _listed(title: str, entries: Sequence[str]) -> str:
    rows = [f"- {inline(entry, 400)}" for entry in entries[:SHOWN_FINDINGS]]
    if len(entries) > SHOWN_FINDINGS:
        rows.append(f"- and {len(entries) - SHOWN_FINDINGS} more")
    return "\n".join([f"{title}:", *rows]) if rows else ""
