"""Pushing from the mirror. Only the gateway may import this."""

import re

from swarmd.errors import Denied, Outage
from swarmd.git.mirror import Mirror

CONTENDED = re.compile(rb"cannot lock ref|failed to update ref|incorrect old value|already exists")
DENIED = re.compile(
    r"error: 403|denied to|permission denied( for|\))|refusing to (allow|delete)|protected (branch|from)|not allowed"
    r"|rule violations|deletion prohibited",
    re.IGNORECASE,
)


async def push_ref(mirror: Mirror, ref: str, sha: str | None, expected: str | None) -> bool:
    """Moves `ref` from exactly `expected` to `sha`, where None is no ref. Returns False if someone else moved it."""
    async with mirror.syncing:
        has_moved = await _push(mirror, ref, sha, expected)
        if has_moved:
            mirror.note_pushed(ref, sha)
    return has_moved


async def _push(mirror: Mirror, ref: str, sha: str | None, expected: str | None) -> bool:
    push = ("push", "--porcelain", "--no-verify", f"--force-with-lease={ref}:{expected or ''}", "origin")
    for _ in range(2):
        result = await mirror.remote(*push, f"{sha or ''}:{ref}", config=mirror.config_for_pushing(ref))
        if result.ok or b"[rejected]" in result.stdout:
            return result.ok
        if not CONTENDED.search(result.stdout + result.stderr):
            break
        # The same words serve for a rival, for git having sent our push twice, and for a stale lock.
        tip = await mirror.remote_tip(ref, pushed_to=True)
        if tip != expected:
            return tip == sha
    if b"bad object" in result.stderr or b"corrupt" in result.stderr:
        mirror.suspect_damage()
    is_denied = DENIED.search((result.stdout + result.stderr).decode(errors="replace"))
    raise (Denied if is_denied else Outage)(f"cannot push {ref} to {mirror.push_url}: {result.complaint}")
