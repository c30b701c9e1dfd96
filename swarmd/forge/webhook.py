"""A webhook delivery from either forge as one small event. It is a hint: the forge is asked before acting."""

import hmac
import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from swarmd.errors import WorkError
from swarmd.forge import wire
from swarmd.forge.protocol import Comment


class BadSignature(WorkError):
    pass


class BadPayload(WorkError):
    pass


class EventKind(StrEnum):
    COMMENT = "comment"  # written or edited
    OPENED = "opened"  # also reopened, or ready for review
    HEAD_MOVED = "head moved"
    CLOSED = "closed"
    CHANGED = "changed"  # anything else about an item: text, labels, people
    REVIEW = "review"
    CHECK = "check"
    PUSH = "push"


@dataclass(frozen=True)
class Event:
    repo: str
    kind: EventKind
    item: int | None = None
    comment: Comment | None = None
    sha: str | None = None  # a pull request's head, or the commit that was checked or pushed


ITEM_ACTIONS = {
    "opened": EventKind.OPENED,
    "reopened": EventKind.OPENED,
    "ready_for_review": EventKind.OPENED,
    "synchronize": EventKind.HEAD_MOVED,
    "synchronized": EventKind.HEAD_MOVED,
    "closed": EventKind.CLOSED,
}
REVIEW_EVENTS = (
    "pull_request_review",
    "pull_request_review_comment",
    "pull_request_approved",
    "pull_request_rejected",
    "pull_request_comment",
)


def read_delivery(headers: Mapping[str, str], body: bytes, secret: str) -> Event | None:
    """None for an event that means nothing to swarmd. Gitea sends GitHub's headers too."""
    headers = {name.lower(): value for name, value in headers.items()}
    expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    given = headers.get("x-hub-signature-256", "")
    if not (secret and given.isascii() and hmac.compare_digest(given, expected)):
        raise BadSignature("the delivery is not signed with the webhook's secret")
    try:
        return _event(headers["x-github-event"], json.loads(body))
    except wire.MALFORMED:
        raise BadPayload("the delivery is no forge event; its content type must be application/json") from None


def _event(name: str, payload: Any) -> Event | None:
    comment, sha = None, None
    if name == "issue_comment" and payload["action"] != "deleted":
        kind, comment = EventKind.COMMENT, wire.comment(payload["comment"])
    elif name in ("issues", "pull_request", "issue_comment"):
        kind = ITEM_ACTIONS.get(payload["action"], EventKind.CHANGED)
    elif name in REVIEW_EVENTS:
        kind = EventKind.REVIEW
    elif name in ("check_run", "check_suite", "workflow_run"):
        kind, sha = EventKind.CHECK, payload[name]["head_sha"]
    elif name == "status":
        kind, sha = EventKind.CHECK, payload["sha"]
    elif name == "push":
        kind, sha = EventKind.PUSH, payload["after"]
    else:
        return None
    item = payload.get("issue") or payload.get("pull_request")
    if item and not 0 < int(item["number"]) < 2**31:
        raise ValueError
    return Event(
        repo=str(payload["repository"]["full_name"]),
        kind=kind,
        item=int(item["number"]) if item else None,
        comment=comment,
        sha=item["head"]["sha"] if item and "head" in item else sha,
    )
