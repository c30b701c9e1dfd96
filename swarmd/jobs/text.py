"""An item's one comment, and how other people's text is kept inert on the forge."""

import re

from swarmd.jobs.record import Record, Verdict
from swarmd.runtime.secrets import for_publication

MARKER = "<!-- swarmd -->"
SHOWN_FINDINGS = 12
ACTIVE = re.compile(r"@|[#!](?=\d)|:(?=//)|\bGH(?=-\d)|\bwww(?=\.)", re.IGNORECASE)  # mentions, references, links
HEADINGS = {Verdict.PASS: "passed", Verdict.NEEDS_CHANGES: "needs changes", Verdict.NEEDS_HUMAN: "needs a maintainer"}


def one_line(text: str, limit: int = 100) -> str:
    """For titles and commit messages, where "fixes #7" closes an item and "[skip ci]" skips the checks."""
    plain = " ".join("".join(c if c.isprintable() else " " for c in for_publication(text)).split())[:limit]
    return ACTIVE.sub("\\g<0>\u200b", plain.replace("[", "(").replace("]", ")"))


def co_author(name: str, address: str) -> str:
    """An address must stay whole to earn its credit, so it loses only what no address has."""
    plain = re.sub(r"[^\w.+@\[\]-]", "", address)[:254]
    return f"{one_line(name)} <{plain}>"


def inline(text: str, limit: int = 1000) -> str:
    escaped = re.sub(r"[\\`*_~|]", r"\\\g<0>", one_line(text, limit))
    return escaped.replace("&", "&amp;").replace("<", "&lt;")


def quoted(text: str, limit: int = 3000) -> str:
    return "\n".join(f"> {inline(line, limit)}".rstrip() for line in for_publication(text)[:limit].splitlines())


def comment(record: Record, head: str) -> str:
    parts = [MARKER, record.reply, record.note and f"**Status:** {record.note}"]
    if review := record.review:
        of = f" of `{review.head[:10]}`" if review.head else ""
        outdated = " (there is a newer commit)" if review.head != head else ""
        parts += [f"**Review{of}: {HEADINGS[review.verdict]}**{outdated}", quoted(review.summary)]
        for title, entries in (("To fix", review.findings), ("Advice", review.advice)):
            rows = [f"- {inline(entry, 400)}" for entry in entries[:SHOWN_FINDINGS]]
            more = [f"- and {len(entries) - SHOWN_FINDINGS} more"] if len(entries) > SHOWN_FINDINGS else []
            parts.append("\n".join([f"{title}:", *rows, *more]) if rows else "")
        if review.validation is not None:
            parts.append(f"The validation commands {'fail' if review.validation else 'pass'}.")
    return "\n\n".join(filter(None, parts))
