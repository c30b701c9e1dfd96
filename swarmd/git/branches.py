"""Comparing, rebasing and patching pull requests inside the mirror, without a checkout."""

import re
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from swarmd.errors import Outage, WorkError
from swarmd.git.mirror import Mirror
from swarmd.git.repository import Author
from swarmd.runtime.files import scratch_folder
from swarmd.runtime.process import MB, Limits, run
from swarmd.runtime.tasks import off_loop_if_large

MOST_REBASED = 100


@dataclass(frozen=True)
class Branches:
    """What it fetches and makes has no ref, so nothing piles up; the mirror never prunes."""

    mirror: Mirror
    committer: Callable[[], Awaitable[Author]]

    @property
    def tip(self) -> str:
        return self.mirror.refs[self.mirror.main]

    @property
    def default_branch(self) -> str:
        return self.mirror.branch

    async def fetch_main(self) -> None:
        await self.mirror.fetch()

    async def is_on_main(self, commit: str) -> bool:
        return await self.mirror.contains(self.tip, commit)

    async def read_files(self, commit: str, paths: Collection[str], limit: int) -> dict[str, bytes]:
        """The content of those of these files that exist and are within the limit."""
        found = await self.mirror.read_many([f"{commit}:{path}" for path in paths], limit)
        return {path: data for path, data in zip(paths, found, strict=True) if isinstance(data, bytes)}

    async def has(self, commit: str) -> bool:
        return (await self.mirror.attempt("cat-file", "-e", f"{commit}^{{tree}}")).ok

    async def fetch_head(self, number: int, head: str) -> None:
        if not await self.has(head):
            await self.mirror.fetch_refs(f"refs/pull/{number}/head")
            if not await self.has(head):
                raise Outage(f"the head of #{number} is moving")

    async def fork_point(self, head: str) -> str:
        if not (found := await self.mirror.attempt("merge-base", self.tip, head)).ok:
            raise WorkError(f"it shares no history with {self.mirror.branch}")
        return found.stdout.decode().strip()

    async def modes(self, old: str, new: str) -> dict[str, str]:
        """The new mode of each path that differs."""
        listing = await self._git("diff-tree", "-r", "-z", "--no-renames", old, new)
        return {path: mode for mode, path in re.findall(r":\d+ (\d+) \w+ \w+ \w\0([^\0]*)\0", listing)}

    async def contains_main(self, head: str) -> bool:
        return await self.mirror.contains(head, self.tip)

    async def commits(self, head: str) -> list[str]:
        """Those that main lacks, newest first."""
        return (await self._git("rev-list", f"{self.tip}..{head}")).split()

    async def authors(self, base: str, head: str) -> list[tuple[str, str]]:
        """The names and addresses of the commits' authors and co-authors. Merges do not count."""
        shape = "--format=%an <%ae>%n%(trailers:key=Co-authored-by,valueonly,unfold)"
        listing = await self._git("log", "--no-merges", shape, f"{base}..{head}")
        return list(dict.fromkeys(re.findall(r"(?m)^([^<\n]*) <([^>\n]*)>$", listing)))

    async def with_main(self, head: str) -> str | None:
        """A commit that merges main into `head`, or None where they conflict."""
        tip = self.tip
        tree, conflicts = await self.merged(head, tip)
        return None if conflicts else await self.commit(tree, [head, tip], f"Merge {self.default_branch}")

    async def is_clean_update(self, old: str, new: str) -> bool:
        """Whether `new` holds the change that `old` does, on a later main, and nothing else.

        Only the files count, so it may have been made by a merge or by a rebase, and by anyone.
        """
        if not await self.has(old):
            return False
        bases = [
            (await self.mirror.attempt("merge-base", "--all", self.tip, head)).stdout.split() for head in (old, new)
        ]
        if any(len(found) != 1 for found in bases):  # a second one could hide that it undoes a part of main
            return False
        old_base, new_base = (found[0].decode() for found in bases)
        if new_base == old_base or not await self.mirror.contains(new_base, old_base):
            return False
        tree, conflicts = await self.merged(old, new_base)
        return not conflicts and tree == await self._git("rev-parse", f"{new}^{{tree}}")

    async def merged(self, ours: str, theirs: str) -> tuple[str, tuple[str, ...]]:
        """The tree, with markers in it, and the paths that conflict."""
        result = await self.mirror.attempt("merge-tree", "--write-tree", "-z", "--name-only", ours, theirs)
        if result.code not in (0, 1) or not result.stdout:
            raise WorkError(f"git cannot merge it with {self.mirror.branch}: {result.complaint}")
        tree, *paths = result.stdout.decode(errors="replace").partition("\0\0")[0].rstrip("\0").split("\0")
        return tree, tuple(paths or ([] if result.ok else ["."]))

    async def rebased(self, head: str, base: str) -> str | None:
        """None where a commit conflicts, or the branch is too long or holds a merge."""
        commits = [row.split() for row in (await self._git("rev-list", "--parents", f"{base}..{head}")).splitlines()]
        if len(commits) > MOST_REBASED or any(len(row) != 2 for row in commits):
            return None
        tip = base
        for commit, parent in reversed(commits):
            # With the same parent as the commit, the tip's tree merges with it just as a cherry-pick would.
            tree, conflicts = await self.merged(await self.commit(f"{tip}^{{tree}}", [parent], "pick"), commit)
            if conflicts:
                return None
            facts = await self._git("log", "-1", "--date=raw", "--format=%an%x00%ae%x00%ad%x00%B", commit)
            name, email, date, message = facts.split("\0", 3)
            author = {"GIT_AUTHOR_NAME": name or "unknown", "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
            tip = await self.commit(tree, [tip], message, author)
        return tip

    async def patched(self, commit: str, patch: bytes, scratch: Path) -> str:
        """The commit's tree with the patch applied."""
        async with scratch_folder(scratch) as folder:
            index = {"GIT_INDEX_FILE": str(folder / "index")}
            await self._git("read-tree", commit, env=index)
            await self._git("apply", "--cached", "--allow-empty", "--whitespace=nowarn", stdin=patch, env=index)
            return await self._git("write-tree", env=index)

    async def commit(self, tree: str, parents: Sequence[str], message: str, author: Mapping[str, str] = {}) -> str:
        committer = await self.committer()
        who = {"NAME": committer.name, "EMAIL": committer.email}
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in who.items()}
        links = [word for parent in parents for word in ("-p", parent)]
        return await self._git("commit-tree", tree, *links, stdin=f"{message}\n".encode(), env={**env, **author})

    async def pack(self, commits: Sequence[str], known: Sequence[str]) -> str:
        revisions = "".join([*(f"{each}\n" for each in commits), *(f"^{each}\n" for each in known)]).encode()
        options = ("--revs", "--stdout", "--quiet", "--compression=6")
        pack = await self.mirror.git("pack-objects", *options, stdin=revisions)
        return await off_loop_if_large(lambda data: b64encode(data).decode(), pack)

    async def unpack(self, pack: str) -> None:
        await self.mirror.git("index-pack", "--stdin", stdin=await off_loop_if_large(b64decode, pack))

    async def _git(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] = {}) -> str:
        """For commands that other people's data can make fail, which says nothing about the mirror."""
        command = self.mirror.command(*arguments, stdin=stdin, variables=env)
        result = await run(command, Limits(1800, output=256 * MB))
        if not result.ok:
            error = Outage if b"No space left" in result.stderr else WorkError
            raise error(f"git {arguments[0]} failed: {result.complaint}")
        return await off_loop_if_large(lambda data: data.decode(errors="replace").rstrip("\n"), result.stdout)
