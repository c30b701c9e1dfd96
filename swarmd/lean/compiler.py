"""Running `lean` on one module at a time, alone in a sandbox, where it can write only its own output."""

import contextlib
import json
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio

from swarmd.errors import Outage, WorkError
from swarmd.lean.environment import WARNINGS_AS_ERRORS, Environment
from swarmd.lean.header import Header, header
from swarmd.lean.lake import module_file
from swarmd.lean.memory import MemoryBudget
from swarmd.lean.reading import Diagnostic
from swarmd.lean.server import MAX_FEEDBACK, LeanKilled
from swarmd.lean.text import SourceText
from swarmd.runtime import cache
from swarmd.runtime.digest import key_of
from swarmd.runtime.files import read_untrusted, scratch_folder, write_tree
from swarmd.runtime.process import MB, Command, Limits, Result, Stop, run
from swarmd.runtime.sandbox import Access, Sandbox

PARTS = (".olean", ".olean.private", ".olean.server", ".ir", ".ir.sig")
MAX_COMPILED = 512 * MB
SNAPSHOT_AFTER_USES = 3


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

    def cache_dir(self, env: Environment) -> Path:
        """Where everything compiled in this environment is kept."""
        return self.cache_root / "compiled" / key_of(env.key, env.options)

    async def compile(self, env: Environment, module: str, source: str, imports: Sequence[Compiled]) -> Compiled:
        """`imports` is every module of the repository that this one imports, directly or not."""

        async def build(entry: Path) -> None:
            async with self.memory.admit(env.memory_mb) as gauge, scratch_folder(self.scratch) as folder:
                command = await self._command(env, module, source, imports, folder)
                result = await run(command, Limits(self.seconds, memory_mb=env.memory_mb, output=MB, gauge=gauge))
                if not result.ok:
                    raise await self._failure(env, result, source)
                await anyio.to_thread.run_sync(_collect, folder / "out", entry, module, result.stdout)

        key = key_of(module, source, sorted(each.entry.name for each in imports))
        return Compiled(module, await cache.ensure(self.cache_dir(env) / key, build))

    async def _command(
        self, env: Environment, module: str, source: str, imports: Sequence[Compiled], folder: Path
    ) -> Command:
        """Lays the module and its imports out in the folder, and gives the command that compiles it there."""
        head = header(source)
        flags = ["-o", f"out/{module_file(module, '.olean').rpartition('/')[2]}"]
        if not imports and (snapshot := await self._snapshot(env, head)):
            # A snapshot applies only to a header that is the same to the byte. Line numbers are kept.
            source = head.text + "\n" * source.count("\n", 0, head.end) + source[head.end :]
            flags.append(f"--incr-load={snapshot}")
        write_tree(folder / "src", {module_file(module): source.encode()})
        (folder / "out").mkdir()
        if imports:
            await anyio.to_thread.run_sync(link_imports, folder / "imports", imports)
        return self._lean(env, [*flags, "-R", "src", f"src/{module_file(module)}"], folder, [folder / "out"])

    def _lean(self, env: Environment, argv: list[str], cwd: Path, writable: list[Path]) -> Command:
        search_path = ":".join(map(str, [*env.search_path, cwd / "imports"]))
        options = (option for option in env.options if option != WARNINGS_AS_ERRORS)
        lean = [str(env.toolchain.program("lean")), "--json", *options, *argv]
        command = Command(lean, env.toolchain.env | {"LEAN_PATH": search_path}, cwd)
        return self.sandbox.wrap(command, Access([*env.readable, self.cache_dir(env), cwd], writable))

    async def _snapshot(self, env: Environment, head: Header) -> Path | None:
        """The saved state after these imports. One is made once the same imports keep coming."""
        if not (env.toolchain.has_snapshots and head.is_plain):
            return None

        async def build(entry: Path) -> None:
            (entry / "Header.lean").write_text(head.text, "utf-8")
            command = self._lean(env, ["--incr-header-save=snapshot", "Header.lean"], entry, [entry])
            if not (await run(command, Limits(self.seconds))).ok:
                raise WorkError("no snapshot")

        entry = self.cache_dir(env) / key_of("snapshot", head.imports)
        if not cache.is_ready(entry):
            self._header_uses[entry] += 1
            if self._header_uses[entry] % 1000 != SNAPSHOT_AFTER_USES:
                return None
            try:
                await cache.ensure(entry, build)
            except WorkError:
                return None
        return entry / "snapshot"

    async def _failure(self, env: Environment, result: Result, source: str) -> Exception:
        if result.stop is not Stop.EXITED:
            limit = f"{env.memory_mb} MB" if result.stop is Stop.MEMORY else f"{self.seconds:g} s"
            return WorkError(f"Lean {result.stop} (the limit is {limit})")
        if result.killed_by_host:
            return LeanKilled("Lean was killed; the host may be out of memory")
        if errors := await anyio.to_thread.run_sync(_errors, result.stdout, source):
            return WorkError(errors)
        # The module's code can print anything, so ask the host itself whether it is to blame.
        if min(shutil.disk_usage(folder).free for folder in (self.scratch, self.cache_root)) < 16 * MB:
            return Outage("the disk is full")
        if not (trial := await run(self._lean(env, ["--version"], self.scratch, []), Limits(60))).ok:
            return Outage(f"Lean cannot start: {trial.complaint}")
        return WorkError(f"Lean stopped: {result.complaint}")


def _diagnostics(output: bytes) -> Iterator[Diagnostic]:
    """From the output of `lean --json`. Compiled code can print anything, and that is passed over."""
    for line in output.splitlines():
        with contextlib.suppress(ValueError, LookupError, TypeError):
            fields = json.loads(line)
            yield Diagnostic(severity=fields["severity"], line=fields["pos"]["line"], text=fields["data"])


def _errors(output: bytes, source: str) -> str:
    errors = (each for each in _diagnostics(output) if each.severity == "error")
    return "\n".join(SourceText(source).with_quotes(errors))[:MAX_FEEDBACK]


def compiled_files(modules: Sequence[Compiled]) -> Iterator[tuple[Path, Path]]:
    """Each file of these modules: its path under a folder of `LEAN_PATH`, and where it is."""
    for compiled in modules:
        parts = (part for part in compiled.olean.parent.glob("*") if part.name.endswith(PARTS))
        yield from ((part.relative_to(compiled.entry), part) for part in parts)


def link_imports(view: Path, imports: Sequence[Compiled]) -> None:
    """Makes a folder for `LEAN_PATH` that has these modules and no other."""
    for name, part in compiled_files(imports):
        (view / name).parent.mkdir(parents=True, exist_ok=True)
        (view / name).symlink_to(part)


def _collect(out: Path, entry: Path, module: str, output: bytes) -> None:
    names = (module_file(module, suffix) for suffix in PARTS)
    found = {name: read_untrusted(out / name.rpartition("/")[2], MAX_COMPILED) for name in names}
    files = {name: data for name, data in found.items() if data}
    if module_file(module, ".olean") not in files:
        raise WorkError("Lean ended without writing a compiled module")
    warnings = [str(each) for each in _diagnostics(output) if each.severity == "warning"]
    write_tree(entry, files | {"warnings.json": json.dumps(warnings).encode()})
