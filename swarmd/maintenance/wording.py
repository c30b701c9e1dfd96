"""What the daemon writes about an item: its one comment, its review, its commit status, and its calls for a person."""

from collections.abc import Sequence

from swarmd.forge.protocol import CheckState, CommitStatus
from swarmd.maintenance.item import ItemRecord, LiveItem, ReviewResult, Verdict
from swarmd.maintenance.text import code, inline, list_item, markdown
from swarmd.merging.policy import OWN_STATUS

MARKER = "<!-- swarmd -->"
SHOWN_FINDINGS = 12
SHOWN_FILES = 10
MAX_COMMENT = 60_000  # GitHub takes 65,536 characters
HEADINGS = {Verdict.PASS: "passed", Verdict.NEEDS_CHANGES: "needs changes", Verdict.NEEDS_HUMAN: "needs a maintainer"}


def marker(kind: str, key: str) -> str:
    """A hidden first line, by which a write whose outcome is unknown can be found."""
    return f"<!-- swarmd {kind} {key} -->"


def comment(record: ItemRecord, item: LiveItem) -> str:
    """The comment that shows this record."""
    paragraphs = [MARKER, record.reply]
    if record.note:
        paragraphs.append(f"**Status:** {record.note}")
    if record.review:
        paragraphs += _review(record.review, item)
    paragraphs.append(record.last_repair)
    while sum(map(len, paragraphs)) > MAX_COMMENT:
        paragraphs[paragraphs.index(max(paragraphs, key=len))] = "(Too long to show; `swarmd job show` has it.)"
    return "\n\n".join(filter(None, paragraphs))


def status(review: ReviewResult, item: LiveItem) -> CommitStatus | None:
    """The verdict as a commit status on the item's head. None where that head has had no review."""
    if not item.is_pull or item.head not in review.heads:
        return None
    if not review.covers(item):
        return CommitStatus(OWN_STATUS, CheckState.PENDING, "Its title, description or base has changed")
    if review.answered_by:
        return CommitStatus(OWN_STATUS, CheckState.PASSED, f"{review.answered_by} has answered the review")
    state = {Verdict.PASS: CheckState.PASSED, Verdict.NEEDS_CHANGES: CheckState.FAILED}.get(review.verdict)
    return CommitStatus(OWN_STATUS, state or CheckState.PENDING, HEADINGS[review.verdict].capitalize())


def review_body(review: ReviewResult) -> str:
    """The text above the findings that are written on their lines."""
    return f"**Review of `{review.head[:10]}`: {HEADINGS[review.verdict]}.** These are its findings on changed lines."


def line_note(text: str, is_blocking: bool) -> str:
    return f"**{'To fix' if is_blocking else 'Advice'}**\n\n{markdown(text)}"


def repair(commit: str, files: Sequence[str], summary: str) -> str:
    """What a repair changed, or what it concluded if it changed nothing."""
    if not files:
        return f"**The last repair changed nothing**\n\n{markdown(summary)}".strip()
    named = [code(path) for path in files[:SHOWN_FILES]]
    if len(files) > SHOWN_FILES:
        named.append(f"{len(files) - SHOWN_FILES} more")
    return f"**Repair `{commit[:10]}`** changed {', '.join(named)}.\n\n{markdown(summary)}".strip()


def call(logins: Sequence[str], what: str, remedy: str, details: str = "") -> str:
    """A new comment that notifies these people of `what`, and tells them what to do."""
    mentions = [f"@{login}" for login in dict.fromkeys(logins) if login]
    opening = " ".join([*mentions, f"{inline(what)}."])
    return "\n\n".join(filter(None, [opening, details, remedy]))


def _review(review: ReviewResult, item: LiveItem) -> list[str]:
    of = f" of `{review.head[:10]}`" if review.head else ""
    paragraphs = [
        f"**Review{of}: {HEADINGS[review.verdict]}**{_standing(review, item)}",
        markdown(review.summary),
        _listed("To fix", review.findings),
        _listed("Advice", review.advice),
    ]
    if review.validation is not None:
        paragraphs.append(f"The validation commands {'fail' if review.validation else 'pass'}.")
    return paragraphs


def _standing(review: ReviewResult, item: LiveItem) -> str:
    """A few words on what has happened since the review."""
    if item.head not in review.heads:
        return " (stale: there is a newer commit)"
    if not review.covers(item):
        return " (stale: the title, description or base has changed)"
    if review.answered_by:
        return f" (answered by {code(review.answered_by)})"
    return (
        f" (it holds for `{item.head[:10]}`, which only brings in {code(item.base)})"
        if item.head != review.head
        else ""
    )


def _listed(title: str, entries: Sequence[str]) -> str:
    rows = [list_item(entry, 1000) for entry in entries[:SHOWN_FINDINGS]]
    if len(entries) > SHOWN_FINDINGS:
        rows.append(f"- and {len(entries) - SHOWN_FINDINGS} more")
    return "\n".join([f"**{title}**", "", *rows]) if rows else ""
