"""Running `lean` on one module at a time, alone in a sandbox, where it can write only its own output."""

import contextlib
import json
import shutil
import subprocess
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio

from swarmd.errors import Outage, WorkError
from swarmd.lean.environment import WARNINGS_AS_ERRORS, Environment
from swarmd.lean.lake import module_file
from swarmd.lean.memory import MemoryBudget
from swarmd.lean.messages import Message, parse_message
from swarmd.pool.lean_text import header
from swarmd.runtime import cache
from swarmd.runtime.digest import key_of
from swarmd.runtime.files import read_untrusted, scratch_folder, write_tree
from swarmd.runtime.process import MB, Child, Command, Limits, Result, Stop, lines, run, was_killed
from swarmd.runtime.sandbox import Access, Sandbox
from swarmd.runtime.tasks import alongside

PARTS = (".olean", ".olean.private", ".olean.server", ".ir", ".ir.sig")
MAX_COMPILED = 512 * MB
MAX_FEEDBACK = 6000
SNAPSHOT_AFTER_USES = 3


class LeanKilled(Outage):
    """Something other than swarmd killed Lean, most likely the kernel when the host ran out of memory."""


@dataclass(frozen=True)
class Compiled:
    module: str
    entry: Path

    @property
    def olean(self) -> Path:
        return self.entry / module_file(self.module, ".olean")

    @property
    def warnings(self) -> list[str]:
        return list(json.loads((self.entry / "warnings.json").read_bytes()))


@dataclass
class Compiler:
    cache_root: Path
    scratch: Path
    sandbox: Sandbox
    memory: MemoryBudget
    seconds: float

    def __post_init__(self) -> None:
        self._header_uses: Counter[Path] = Counter()

    def shelf(self, env: Environment) -> Path:
        """Where everything compiled in this environment is kept."""
        return self.cache_root / "compiled" / key_of(env.key, env.options)

    async def compile(self, env: Environment, module: str, source: str, imports: Sequence[Compiled]) -> Compiled:
        """`imports` is every module of the repository that this one imports, directly or not."""

        async def build(entry: Path) -> None:
            async with self._invocation(env, module, source, imports, emit=True) as (command, folder):
                result = await run(command, Limits(self.seconds, memory_mb=env.memory_mb, output=MB))
                messages = [parse_message(line) for line in result.stdout.splitlines()]
                if not result.ok:
                    raise await self._failure(env, result, messages)
                await anyio.to_thread.run_sync(_collect, folder / "out", entry, module, messages)

        key = key_of(module, source, sorted(each.entry.name for each in imports))
        return Compiled(module, await cache.ensure(self.shelf(env) / key, build))

    @contextlib.asynccontextmanager
    async def elaborate(
        self, env: Environment, module: str, source: str, imports: Sequence[Compiled]
    ) -> AsyncIterator[AsyncIterator[Message]]:
        is_too_large = False

        async def messages() -> AsyncGenerator[Message]:
            assert child.process.stdout
            async for line in lines(child.process.stdout):
                yield parse_message(line)
            if was_killed(await child.process.wait()) and not is_too_large:
                raise LeanKilled("Lean was killed; the host may be out of memory")

        async def limit_memory() -> None:
            nonlocal is_too_large
            await child.outgrows(env.memory_mb)
            is_too_large = True
            await child.end()

        async with self._invocation(env, module, source, imports, emit=False) as (command, _):
            child = await Child.start(command, stderr=subprocess.DEVNULL)
            try:
                assert child.process.stdin
                await child.process.stdin.aclose()
                async with alongside(limit_memory), contextlib.aclosing(messages()) as stream:
                    yield stream
            finally:
                await child.close()

    @contextlib.asynccontextmanager
    async def _invocation(
        self, env: Environment, module: str, source: str, imports: Sequence[Compiled], *, emit: bool
    ) -> AsyncIterator[tuple[Command, Path]]:
        async with self.memory.admit(env.memory_mb), scratch_folder(self.scratch) as folder:
            flags = ["-o", f"out/{module_file(module, '.olean').rpartition('/')[2]}"] if emit else []
            if not imports and (snapshot := await self._snapshot(env, source)):
                source = _with_standard_header(source)
                flags.append(f"--incr-load={snapshot}")
            write_tree(folder / "src", {module_file(module): source.encode()})
            (folder / "out").mkdir()
            if imports:
                await anyio.to_thread.run_sync(_link, folder / "imports", imports)
            argv = [*flags, "-R", "src", f"src/{module_file(module)}"]
            yield self._lean(env, argv, folder, [folder / "out"]), folder

    def _lean(self, env: Environment, argv: list[str], cwd: Path, writable: list[Path]) -> Command:
        search_path = ":".join(map(str, [*env.search_path, cwd / "imports"]))
        options = (option for option in env.options if option != WARNINGS_AS_ERRORS)
        lean = [str(env.toolchain.program("lean")), "--json", *options, *argv]
        command = Command(lean, env.toolchain.env | {"LEAN_PATH": search_path}, cwd)
        return self.sandbox.wrap(command, Access([*env.readable, self.shelf(env), cwd], writable))

    async def _snapshot(self, env: Environment, source: str) -> Path | None:
        """The saved state after this module's imports. One is made once the same imports keep coming."""
        head = header(source)
        if not (env.toolchain.has_snapshots and head.plain):
            return None

        async def build(entry: Path) -> None:
            (entry / "Header.lean").write_text(_standard_header(source), "utf-8")
            command = self._lean(env, ["--incr-header-save=snapshot", "Header.lean"], entry, [entry])
            if not (await run(command, Limits(self.seconds))).ok:
                raise WorkError("no snapshot")

        entry = self.shelf(env) / key_of("snapshot", head.imports)
        if not cache.is_ready(entry):
            self._header_uses[entry] += 1
            if self._header_uses[entry] % 1000 != SNAPSHOT_AFTER_USES:
                return None
            try:
                await cache.ensure(entry, build)
            except WorkError:
                return None
        return entry / "snapshot"

    async def _failure(self, env: Environment, result: Result, messages: list[Message]) -> Exception:
        if result.stop is not Stop.EXITED:
            limit = f"{env.memory_mb} MB" if result.stop is Stop.MEMORY else f"{self.seconds:g} s"
            return WorkError(f"Lean {result.stop} (the limit is {limit})")
        if result.killed_by_host:
            return LeanKilled("Lean was killed; the host may be out of memory")
        if errors := [str(message) for message in messages if message.severity == "error"]:
            return WorkError("\n".join(errors)[:MAX_FEEDBACK])
        # The module's code can print anything, so ask the host itself whether it is to blame.
        if min(shutil.disk_usage(folder).free for folder in (self.scratch, self.cache_root)) < 16 * MB:
            return Outage("the disk is full")
        if not (trial := await run(self._lean(env, ["--version"], self.scratch, []), Limits(60))).ok:
            return Outage(f"Lean cannot start: {trial.complaint}")
        return WorkError(f"Lean stopped: {result.complaint}")


def _standard_header(source: str) -> str:
    return " ".join(f"import {module}" for module in header(source).imports)


def _with_standard_header(source: str) -> str:
    """A snapshot applies only to a header that is the same to the byte. Line numbers are kept."""
    end = header(source).end
    return _standard_header(source) + "\n" * source.count("\n", 0, end) + source[end:]


def _link(view: Path, imports: Sequence[Compiled]) -> None:
    for compiled in imports:
        for part in compiled.olean.parent.glob("*"):
            if part.name.endswith(PARTS):
                link = view / part.relative_to(compiled.entry)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(part)


def _collect(out: Path, entry: Path, module: str, messages: list[Message]) -> None:
    names = (module_file(module, suffix) for suffix in PARTS)
    found = {name: read_untrusted(out / name.rpartition("/")[2], MAX_COMPILED) for name in names}
    files = {name: data for name, data in found.items() if data}
    if module_file(module, ".olean") not in files:
        raise WorkError("Lean ended without writing a compiled module")
    warnings = [str(message) for message in messages if message.severity == "warning"]
    write_tree(entry, files | {"warnings.json": json.dumps(warnings).encode()})
