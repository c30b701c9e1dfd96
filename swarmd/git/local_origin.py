"""What git will have against a push to an origin on this host, which a dry run does not show."""

import shlex
from pathlib import Path

from swarmd.git.repository import Repository


async def remedy_for_checkout(url: str) -> str | None:
    """Git refuses a push to the branch that is checked out, unless it is told what to do about the files."""
    if not (folder := Path(url, ".git")).is_dir():
        return None
    policy = (await Repository(folder).attempt("config", "receive.denyCurrentBranch")).stdout.strip().lower()
    if policy not in (b"", b"refuse", b"true"):
        return None
    return f"git -C {shlex.quote(url)} config receive.denyCurrentBranch updateInstead"
