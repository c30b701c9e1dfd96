"""The JSON of both forges as swarmd's types. Gitea copies GitHub's shapes, apart from a few names."""

from datetime import datetime
from typing import Any

from swarmd.forge.protocol import (
    Check,
    CheckState,
    Comment,
    CommentPlace,
    Item,
    MergeMethod,
    Pull,
    RepoInfo,
    Review,
    ReviewState,
)

# What the functions below raise on JSON of another shape.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)

REVIEW_STATES = {
    "APPROVED": ReviewState.APPROVED,
    "CHANGES_REQUESTED": ReviewState.CHANGES_REQUESTED,
    "REQUEST_CHANGES": ReviewState.CHANGES_REQUESTED,
    "COMMENTED": ReviewState.COMMENTED,
    "COMMENT": ReviewState.COMMENTED,
    "DISMISSED": ReviewState.DISMISSED,
}
STATUS_STATES = {
    "success": CheckState.PASSED,
    "pending": CheckState.PENDING,
    "failure": CheckState.FAILED,
    "skipped": CheckState.SKIPPED,
    "warning": CheckState.INCONCLUSIVE,
}
# Gitea Actions gives these the state of a failure or a success, and tells them apart only in words.
STATUS_DESCRIPTIONS = {"Has been cancelled": CheckState.INCONCLUSIVE, "Has been skipped": CheckState.SKIPPED}
# The repository's switch for each method, by GitHub's name and by Gitea's.
METHOD_SWITCHES = {
    MergeMethod.SQUASH: ("allow_squash_merge",),
    MergeMethod.MERGE: ("allow_merge_commit", "allow_merge_commits"),
    MergeMethod.REBASE: ("allow_rebase_merge", "allow_rebase"),
}


def nothing(_: Any) -> None:
    return None


def moment(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def login(user: Any) -> str:
    """Empty for an account that was deleted."""
    return str(user["login"]) if user else ""


def names(entries: Any, key: str) -> frozenset[str]:
    return frozenset(entry[key] for entry in entries or () if entry)


def item(data: Any) -> Item:
    return Item(
        number=int(data["number"]),
        title=data["title"],
        body=data.get("body") or "",
        author=login(data["user"]),
        open=data["state"] == "open",
        labels=names(data["labels"], "name"),
        updated_at=moment(data["updated_at"]),
        closed_at=moment(data["closed_at"]) if data["closed_at"] else None,
        locked=bool(data.get("locked") or data.get("is_locked")),
        assignees=names(data.get("assignees"), "login"),
        is_pull=bool(data.get("pull_request") or data.get("head")),
    )


def pull(data: Any, *, teams: frozenset[str], **particular: Any) -> Pull:
    head = data["head"]
    return Pull(
        **vars(item(data)),
        merged=bool(data["merged_at"]),
        draft=bool(data.get("draft")),
        base=data["base"]["ref"],
        head_sha=head["sha"],
        head_repo=head["repo"]["full_name"] if head["repo"] else "",
        requested_reviewers=names(data.get("requested_reviewers"), "login") | teams,
        **particular,
    )


def comment(data: Any) -> Comment:
    # On a pull request Gitea leaves issue_url empty.
    item_url = data["issue_url"] or data["pull_request_url"]
    return Comment(
        id=int(data["id"]),
        item=int(item_url.rpartition("/")[2]),
        author=login(data["user"]),
        body=str(data.get("body") or ""),
        created_at=moment(data["created_at"]),
        updated_at=moment(data["updated_at"]),
    )


def review(data: Any) -> Review | None:
    """None for a draft, and for a request for review, which Gitea lists among the reviews."""
    if data["state"] not in REVIEW_STATES:
        return None
    state = ReviewState.DISMISSED if data.get("dismissed") else REVIEW_STATES[data["state"]]
    return Review(
        data["id"], login(data["user"]), state, data["body"], data["commit_id"] or "", moment(data["submitted_at"])
    )


def line_comment(data: Any, number: int, *, sha: str, line: int | None) -> Comment:
    # The forge also counts it as an update when a push moves the line.
    at = moment(data["created_at"])
    return Comment(
        data["id"], number, login(data["user"]), data["body"], at, at, CommentPlace.LINE, sha, data["path"], line
    )


def status(data: Any) -> Check:
    description = data["description"] or ""
    state = STATUS_STATES.get(data.get("state") or data["status"], CheckState.FAILED)
    return Check(
        data["context"], STATUS_DESCRIPTIONS.get(description, state), description, url=data["target_url"] or ""
    )


def repository(data: Any) -> RepoInfo:
    # GitHub shows the switches only to those who can merge.
    methods = [method for method, names in METHOD_SWITCHES.items() if all(data.get(name, True) for name in names)]
    return RepoInfo(data["full_name"], data.get("permissions", {}).get("push", False), frozenset(methods))


def workflow_file(run: Any) -> str:
    """GitHub says `.github/workflows/ci.yml`, Gitea `ci.yml@refs/heads/main`."""
    return str(run["path"].partition("@")[0].rpartition("/")[2])
