"""Where unsorry's format keeps things."""

from collections.abc import Iterable

from swarmd.git.file_tree import FileTree
from swarmd.git.mirror import QUEUE
from swarmd.goals.snapshot import Snapshot

PROTOCOL = "swarm/protocol.aisp"
CANDIDATES = "backlog/candidates/"
QUEUE_BOARD = "docs/queue.json"


def record_path(goal_id: str) -> str:
    return f"goals/{goal_id}.aisp"


def statement_path(goal_id: str) -> str:
    return f"goals/{goal_id}.lean"


def has_house_rules(tree: FileTree) -> bool:
    """Whether the repository follows unsorry's protocol, and not only its file format."""
    return PROTOCOL in tree.blobs


def has_files_of(tree: FileTree, goal_id: str) -> bool:
    return record_path(goal_id) in tree.blobs or statement_path(goal_id) in tree.blobs


def is_swarm(snapshot: Snapshot) -> bool:
    return bool(snapshot.goals) or any(path.startswith("goals/") for path in snapshot.blobs)


def queue_branches(refs: Iterable[str]) -> dict[str, str]:
    """The goal of each branch on which a proof waits for any host to open its pull request."""
    queued = (ref for ref in refs if ref.startswith(QUEUE))
    return {ref.removeprefix("refs/heads/"): ref.removeprefix(QUEUE).partition("/")[0] for ref in queued}
