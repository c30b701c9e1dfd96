"""Builds Checker.lean once per toolchain, and keeps one running for each set of trusted imports."""

import contextlib
import json
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from swarmd.errors import Outage, WorkError
from swarmd.lean.compiler import MAX_FEEDBACK, Compiled, Compiler, LeanKilled
from swarmd.lean.environment import Environment
from swarmd.lean.memory import Idle
from swarmd.lean.toolchain import Toolchain
from swarmd.runtime import cache
from swarmd.runtime.digest import key_of
from swarmd.runtime.files import remove_tree, write_tree
from swarmd.runtime.logs import long_step
from swarmd.runtime.process import MB, Child, Command, Limits, run, was_killed
from swarmd.runtime.sandbox import Access
from swarmd.runtime.tasks import alongside

SOURCE = Path(__file__).with_name("Checker.lean").read_bytes()
LAKEFILE = b'name = "checker"\n[[lean_exe]]\nname = "checker"\nroot = "Checker"\n'
MAX_USES = 500  # every file that it has read stays in its memory


@dataclass
class Checker:
    compiler: Compiler

    async def program(self, toolchain: Toolchain) -> Path:
        async def build(entry: Path) -> None:
            project = entry / "project"
            write_tree(project, {"Checker.lean": SOURCE, "lakefile.toml": LAKEFILE})
            command = Command([toolchain.program("lake"), "build", "checker"], toolchain.env, project)
            async with long_step("checker.building", f"Building the proof checker for Lean {toolchain.version}, once"):
                result = await run(
                    self.compiler.sandbox.wrap(command, Access([toolchain.prefix], [project])), Limits(1800)
                )
            if not result.ok:
                raise Outage(f"the proof checker does not build on Lean {toolchain.version}: {result.complaint}")
            shutil.move(project / ".lake/build/bin/checker", entry)
            await anyio.to_thread.run_sync(remove_tree, project)

        entry = self.compiler.cache_root / "checkers" / key_of(toolchain, SOURCE)
        return await cache.ensure(entry, build) / "checker"

    async def judge(
        self,
        env: Environment,
        trusted: frozenset[str],
        library: Sequence[Compiled],
        goal: Compiled,
        proof: Compiled | None = None,
        assumed: Sequence[Compiled] = (),
    ) -> None:
        """Raises `WorkError` with the reason for refusing the proof or, with no proof, the goal."""
        request = {
            "library": [str(each.olean) for each in library],
            "assumed": [str(each.olean) for each in assumed],
            "goal": str(goal.olean),
            "proof": proof and str(proof.olean),
        }
        program, memory = await self.program(env.toolchain), self.compiler.memory
        key = (self.compiler.shelf(env), trusted)
        async with memory.admit(env.memory_mb, reusing=key) as warm:
            if warm and warm.child.process.returncode is not None:
                await warm.child.close()
                warm = None
            child = warm.child if warm else await self._start(program, env, trusted)
            try:
                if not warm:
                    await self._ask(child, env, None)
                error = await self._ask(child, env, request)
            except BaseException:
                await child.close()
                raise
            uses = warm.uses + 1 if warm else 1
            if uses < MAX_USES:
                size = warm.memory_mb if warm and uses % 20 else child.memory_mb()
                memory.idle.append(Idle(key, child, size, uses, anyio.current_time()))
            else:
                await child.close()
        if error is not None:
            raise WorkError(str(error)[:MAX_FEEDBACK])

    async def _start(self, program: Path, env: Environment, trusted: frozenset[str]) -> Child:
        command = Command([program, *sorted(trusted | {"Init"})], {"LEAN_PATH": ":".join(map(str, env.search_path))})
        access = Access([program, *env.readable, self.compiler.shelf(env)])
        return await Child.start(self.compiler.sandbox.wrap(command, access), stderr=subprocess.STDOUT)

    async def _ask(self, child: Child, env: Environment, request: dict[str, Any] | None) -> object:
        """With no request, waits until the imports are loaded."""

        async def limit_memory() -> None:
            await child.outgrows(env.memory_mb)
            raise WorkError(f"the kernel needs more than {env.memory_mb} MB to check it")

        assert child.process.stdin and child.process.stdout
        answer = b""
        with anyio.move_on_after(self.compiler.seconds) as deadline:
            async with alongside(limit_memory):
                with contextlib.suppress(anyio.IncompleteRead, anyio.BrokenResourceError, anyio.DelimiterNotFound):
                    if request:
                        await child.process.stdin.send(json.dumps(request).encode() + b"\n")
                    answer = await BufferedByteReceiveStream(child.process.stdout).receive_until(b"\n", 16 * MB)
        if answer.startswith(b'{"error":'):
            return json.loads(answer)["error"]
        with anyio.move_on_after(1):
            await child.process.wait()
        if was_killed(child.process.returncode):
            raise LeanKilled("the proof checker was killed; the host may be out of memory")
        how = "ran out of time" if deadline.cancelled_caught else f"stopped: {answer[:500].decode(errors='replace')}"
        if request is None and b"already contains" not in answer:  # two of the imports clash
            raise Outage(f"the proof checker {how}")
        raise WorkError(f"the proof checker {how}")
