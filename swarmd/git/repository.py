"""A local bare repository, read as objects and written without a checkout."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from swarmd.errors import Outage, WorkError
from swarmd.git.file_tree import FileTree
from swarmd.runtime.process import MB, Child, Command, Limits, Result, run
from swarmd.runtime.programs import require_program
from swarmd.runtime.sandbox import NETWORK_VARIABLES
from swarmd.runtime.tasks import off_loop_if_large
from swarmd.runtime.text import MAX_SOURCE, decode

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
INHERITED = (
    *("PATH", "HOME", "XDG_CONFIG_HOME", "SSH_AUTH_SOCK", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("GIT_SSH_COMMAND", "GIT_SSL_CAINFO", "GIT_CONFIG_GLOBAL", *NETWORK_VARIABLES),
)
# New objects are written and sent as they are; `Mirror.tidy` compresses them later.
SETTINGS = {
    "core.compression": "0",
    "core.hooksPath": os.devnull,
    "fastimport.unpackLimit": "0",
    "fetch.unpackLimit": "1",
    "gc.auto": "0",
    "maintenance.auto": "false",
}


@dataclass(frozen=True)
class Author:
    name: str
    email: str


@dataclass(frozen=True)
class Draft:
    """A commit to be made. A file that maps to None is deleted."""

    message: str
    files: Mapping[str, bytes | None]


class Repository:
    settings: ClassVar[dict[str, str]] = SETTINGS

    def __init__(self, path: Path) -> None:
        self.path = path
        self.suspect = False  # a local operation failed, so the repository may be damaged
        self._git = require_program("git", "install it")
        self._reader: tuple[Child, BufferedByteReceiveStream] | None = None
        self._reading = anyio.Lock()

    def command(
        self, *args: str | Path, stdin: bytes = b"", config: Mapping[str, str] = {}, variables: Mapping[str, str] = {}
    ) -> Command:
        # Settings travel in the environment, since one of them may be a credential.
        settings = self.settings | dict(config)
        env = {name: os.environ[name] for name in INHERITED if name in os.environ}
        env |= {"GIT_DIR": str(self.path), "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        env["GIT_CONFIG_COUNT"] = str(len(settings))
        for number, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return Command([self._git, *args], env | dict(variables), Path("/"), stdin)

    async def attempt(self, *args: str | Path, stdin: bytes = b"", config: Mapping[str, str] = {}) -> Result:
        return await run(self.command(*args, stdin=stdin, config=config), Limits(1800, output=1024 * MB))

    async def git(self, *args: str | Path, stdin: bytes = b"", config: Mapping[str, str] = {}) -> bytes:
        result = await self.attempt(*args, stdin=stdin, config=config)
        if not result.ok:
            self.suspect = True
            raise Outage(f"git {args[0]} failed: {result.complaint}")
        return result.stdout

    def suspect_damage(self) -> None:
        self.suspect = True

    async def create(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        await self.git("init", "--quiet", "--bare", "--template=", "--initial-branch=main")

    async def contains(self, commit: str, ancestor: str) -> bool:
        return (await self.attempt("merge-base", "--is-ancestor", ancestor, commit)).ok

    async def changes(self, old: str | None, new: str, *paths: str) -> dict[str, str | None]:
        """Each changed path's new blob, or None where it is gone."""
        listing = await self.git("diff-tree", "-r", "-z", "--no-renames", old or EMPTY_TREE, new, "--", *paths)

        def parse(listing: bytes) -> dict[str, str | None]:
            rows = re.finditer(rb":\d+ (\d+) \w+ (\w+) \w\0([^\0]*)\0", listing)
            return {os.fsdecode(row[3]): row[2].decode() if row[1][:2] in (b"10", b"12") else None for row in rows}

        return await off_loop_if_large(parse, listing)

    async def read_text(self, tree: FileTree, path: str) -> str:
        files = await self.read_files(tree, [path])
        return await off_loop_if_large(partial(decode, name=path), files[path])

    async def read_files(self, tree: FileTree, paths: Iterable[str]) -> dict[str, bytes]:
        """The content of each of these files. Raises `WorkError` for one that is missing or too large."""
        paths = list(paths)
        names = [tree.blobs.get(path, f"{tree.commit}:{path}") for path in paths]
        files = {}
        for path, data in zip(paths, await self.read_many(names, MAX_SOURCE), strict=True):
            if not isinstance(data, bytes):
                raise WorkError(f"{path}: {data or 'there is no such file on main'}")
            files[path] = data
        return files

    async def existing(self, tree: FileTree, paths: set[str]) -> set[str]:
        """Those of these paths that the commit has."""
        unknown = sorted(paths - tree.blobs.keys())
        found = await self.read_many([f"{tree.commit}:{path}" for path in unknown], limit=0)
        return paths - {path for path, data in zip(unknown, found, strict=True) if data is None}

    async def read(self, name: str, limit: int = 4 * MB) -> bytes | None:
        """An object by id or as `commit:path`; None where there is no such path."""
        (found,) = await self.read_many([name], limit)
        if isinstance(found, WorkError):
            raise found
        return found

    async def read_many(self, names: Sequence[str], limit: int = 4 * MB) -> list[bytes | WorkError | None]:
        """An object past the limit comes back as the error that says so."""
        found: list[bytes | WorkError | None] = []
        for start in range(0, len(names), 200):  # a batch fits the pipe, so asking never blocks on answers
            async with self._reading:
                try:
                    found += await self._read_batch(names[start : start + 200], limit)
                except BaseException as error:
                    await self.close()  # it may be in the middle of an answer
                    if not isinstance(error, Exception):
                        raise
                    self.suspect = True
                    raise Outage(f"cannot read from the mirror: {error!r}") from error
        return found

    async def _read_batch(self, names: Sequence[str], limit: int) -> list[bytes | WorkError | None]:
        if self._reader is None:
            started = await Child.start(self.command("cat-file", "--batch"), stderr=subprocess.DEVNULL)
            assert started.process.stdout
            self._reader = started, BufferedByteReceiveStream(started.process.stdout)
        child, answers = self._reader
        assert child.process.stdin
        await child.process.stdin.send(b"".join(os.fsencode(n.replace("\n", "?")) + b"\n" for n in names))
        found: list[bytes | WorkError | None] = []
        for name in names:
            last_word = (await answers.receive_until(b"\n", 65536)).rpartition(b" ")[2]
            if not last_word.isdigit():
                if ":" not in name:
                    raise LookupError(f"the object {name} is missing")
                found.append(None)
            elif (size := int(last_word)) <= limit:
                found.append((await answers.receive_exactly(size + 1))[:-1])
            else:
                found.append(WorkError(f"{size:,} bytes is past the limit of {limit:,}"))
                remaining = size + 1
                while remaining:
                    remaining -= len(await answers.receive(min(remaining, MB)))
        return found

    async def commit(self, parent: str | None, draft: Draft, author: Author, now: float) -> str:
        def data(content: bytes) -> bytes:
            return b"data %d\n%s\n" % (len(content), content)

        name, email = (re.sub(r"[<>\n\0]", "", part) for part in (author.name, author.email))
        script = [
            f"commit refs/draft\nmark :1\ncommitter {name} <{email}> {int(now)} +0000\n".encode(),
            data(draft.message.encode() + b"\n"),
            f"from {parent}\n".encode() if parent else b"",
        ]
        for path, content in draft.files.items():
            quoted = b'"%s"' % re.sub(rb'["\\\n]', lambda odd: b"\\%03o" % odd[0][0], os.fsencode(path))
            script.append(b"D %s\n" % quoted if content is None else b"M 644 inline %s\n%s" % (quoted, data(content)))
        script.append(b"\nget-mark :1\nreset refs/draft\n")  # the reset leaves no ref for parallel commits to lock
        return (await self.git("fast-import", "--quiet", stdin=b"".join(script))).decode().strip()

    async def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            await reader[0].close()
