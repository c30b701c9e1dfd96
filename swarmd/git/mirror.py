"""The daemon's copy of the origin: fetching it, and keeping it sound."""

import contextlib
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

import anyio

from swarmd.errors import Outage
from swarmd.git.repository import Repository
from swarmd.runtime.files import remove_tree
from swarmd.runtime.logs import log, long_step
from swarmd.runtime.process import Limits, Result, run

MIRROR = "mirror.git"  # in the state folder
CLAIMS = "refs/heads/claims"
QUEUE = "refs/heads/queued/prove/"
GOAL_BRANCHES = "refs/heads/feature/goal-"
SOURCING_LEASE = "refs/swarmd/sourcing"
COPIES = "refs/origin/"
MAX_PACKS = 50
SCRAP_SECONDS = 600  # a pack that has not grown for so long has no writer


async def no_authorization() -> str | None:
    return None


def _copying(ref: str) -> str:
    return f"+{ref}:{ref.replace('refs/', COPIES, 1)}"


class Mirror(Repository):
    settings = Repository.settings | {"core.fsync": "none"}  # one that a power cut has damaged is rebuilt

    def __init__(
        self,
        path: Path,
        url: str,
        *,
        branch: str | None = None,
        push_url: str | None = None,
        authorization: Callable[[], Awaitable[str | None]] = no_authorization,
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(path)
        self.url = url
        self.push_url = push_url or url
        self.branch = branch or ""
        self.refs: Mapping[str, str] = {}  # the origin's refs, as last fetched or pushed
        self._on_change = on_change
        self._authorization = authorization
        self._is_open = False
        self._fetches_begun = 0
        self._last_fetch = 0
        self.syncing = anyio.Lock()  # so that a slow fetch cannot bring back refs that a push has moved

    @property
    def main(self) -> str:
        return f"refs/heads/{self.branch}"

    @property
    def main_tip(self) -> str:
        """The commit of main as last fetched or pushed. It is empty before the first fetch."""
        return self.refs.get(self.main, "")

    async def fetch(self) -> None:
        """Fetches the origin. On return `refs` is no older than the call. Calls that wait together share one."""
        begun_before = self._fetches_begun
        async with self.syncing:
            if self._last_fetch > begun_before:
                return
            self._fetches_begun += 1
            try:
                await self._fetch()
            except Outage:
                for stale in self.path.glob(f"{COPIES}**/*.lock"):  # whatever writes there holds `syncing`
                    stale.unlink()
                if not await self._discard_if_damaged():
                    raise
                await self._fetch()
            self._last_fetch = self._fetches_begun

    async def _fetch(self) -> None:
        if self.suspect:
            await self._discard_if_damaged()
        if not self._is_open:
            await self._open()
        # A pattern, unlike a name, may match nothing.
        wanted = (self.main, f"{CLAIMS}*", f"{QUEUE}*", f"{GOAL_BRANCHES}*", f"{SOURCING_LEASE}*")
        is_first = not (self.refs or any(self.path.glob("objects/pack/*.pack")))
        async with long_step("mirror.cloning", f"Copying {self.url}") if is_first else contextlib.nullcontext():
            await self.fetch_refs("--prune", *map(_copying, wanted))
        listing = await self.git("for-each-ref", "--format=%(refname) %(objectname)", COPIES)
        rows = (line.split() for line in listing.decode(errors="replace").splitlines())
        self._see({ref.replace(COPIES, "refs/", 1): sha for ref, sha in rows})

    def _see(self, refs: Mapping[str, str], is_news: bool = True) -> None:
        before, self.refs = self.refs, refs
        if is_news and refs != before:
            self._on_change()

    async def fetch_refs(self, *refspecs: str) -> None:
        await self._read_remote("fetch", "--progress", "--no-tags", "--no-write-fetch-head", "origin", *refspecs)

    async def remote_tip(self, ref: str, *, pushed_to: bool = False) -> str | None:
        listing = await self._read_remote("ls-remote", self.push_url if pushed_to else self.url, ref)
        return listing.partition("\t")[0] or None

    async def _read_remote(self, *args: str) -> str:
        if (result := await self.remote(*args)).ok:
            return result.stdout.decode(errors="replace")
        first = re.search(r"^(?:fatal|error|ssh): .*", result.stderr.decode(errors="replace"), re.MULTILINE)
        raise Outage(f"cannot fetch {self.url}: {first[0] if first else result.complaint}")

    def config_for_pushing(self, ref: str) -> dict[str, str]:
        """Has git move our copy of a busy ref along with the push, which leaves the next fetch nothing to check."""
        return {"remote.origin.fetch": _copying(ref)} if self._is_open and ref in (self.main, CLAIMS) else {}

    def note_pushed(self, ref: str, sha: str | None) -> None:
        """Updates `refs` after a push. The caller holds `syncing`."""
        if self.push_url == self.url:
            refs = {name: tip for name, tip in self.refs.items() if name != ref}
            if sha:
                refs[ref] = sha
            self._see(refs, is_news=ref != CLAIMS)

    async def remote(self, *args: str, config: Mapping[str, str] = {}) -> Result:
        config = {"remote.origin.url": self.url, "remote.origin.pushurl": self.push_url, "pack.window": "0", **config}
        if self.url.startswith("http") and (header := await self._authorization()):
            config |= {f"http.{url}.extraHeader": f"Authorization: {header}" for url in (self.url, self.push_url)}
            config["http.followRedirects"] = "false"  # the header would follow too
        return await run(self.command(*args, config=config), Limits(seconds=3600, silence=120))

    def clear_scraps(self) -> None:
        """A fetch or a repack that fails leaves its half-written pack behind."""
        if self.syncing.locked():  # a large fetch can be long silent while it resolves deltas
            return
        for scrap in self.path.glob("objects/pack/*tmp*"):
            with contextlib.suppress(FileNotFoundError):
                if scrap.stat().st_mtime < time.time() - SCRAP_SECONDS:
                    scrap.unlink()

    async def tidy(self) -> None:
        """Each commit and fetch adds a pack, and many packs slow every read."""
        if len(list(self.path.glob("objects/pack/*.pack"))) > MAX_PACKS:
            await self.git("repack", "-dq", "--geometric=2", config={"core.compression": "1", "pack.threads": "1"})
            async with self._reading:
                await self.close()  # it holds the old packs open

    async def _open(self) -> None:
        if not (self.path / "HEAD").exists():
            await self.create()
        # This process holds the state folder's lock, so whatever git left half done is from a crash.
        for pattern in ("*.lock", "refs/**/*.lock", "objects/pack/tmp_*", "objects/pack/*.keep"):
            for leftover in self.path.glob(pattern):
                leftover.unlink()
        self.branch = self.branch or await self.default_branch()
        self._is_open = True

    async def default_branch(self) -> str:
        """Asks the origin."""
        found = re.match(r"ref: refs/heads/(\S+)", await self._read_remote("ls-remote", "--symref", self.url, "HEAD"))
        return found[1] if found else "main"

    async def _discard_if_damaged(self) -> bool:
        # Checking a large mirror is slow, so do it only when the origin is not the obvious cause.
        if not self.suspect and not (await self.remote("ls-remote", self.url, "HEAD")).ok:
            is_repository = (await self.attempt("rev-parse", "--git-dir")).ok
            if is_repository:
                return False
        self.suspect = False
        if (await self.attempt("fsck", "--no-dangling", "--no-progress")).ok:
            return False
        log.warning("mirror.rebuilding", message="The mirror is damaged, so it is being rebuilt.")
        async with self._reading:
            await self.close()
        await anyio.to_thread.run_sync(remove_tree, self.path)
        self._is_open = False
        return True
