"""Asks the checker for verdicts on compiled modules. One is kept running for each set of trusted imports."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from swarmd.errors import WorkError
from swarmd.lean.building import built_programs
from swarmd.lean.compiler import Compiled, Compiler
from swarmd.lean.environment import Environment
from swarmd.lean.server import MAX_FEEDBACK, Server
from swarmd.runtime.process import Command
from swarmd.runtime.sandbox import Access

MAX_USES = 500  # every file that it has read stays in its memory


@dataclass
class Checker:
    compiler: Compiler

    async def judge(
        self,
        env: Environment,
        trusted: frozenset[str],
        library: Sequence[Compiled],
        goal: Compiled,
        proof: Compiled | None = None,
        *,
        assumed: Collection[str] = (),
        allows_public_helpers: bool = False,
    ) -> None:
        """Raises `WorkError` with the reason for refusing the proof or, with no proof, the goal.

        The theorems of the `assumed` modules of the library count as proved.
        """
        modules = [
            {"name": each.module, "path": str(each.olean), "isAssumed": each.module in assumed} for each in library
        ]
        request = {
            "library": modules,
            "goal": str(goal.olean),
            "proof": str(proof.olean) if proof else None,
            "allowsPublicHelpers": allows_public_helpers,
        }
        await self._ask(env, trusted, {"judge": request})

    async def public_names(self, env: Environment, module: Compiled) -> frozenset[str]:
        """The names that the module declares, and that no module beside it may declare too."""
        return frozenset(await self._ask(env, frozenset(), {"publicNames": {"path": str(module.olean)}}))

    async def _ask(self, env: Environment, trusted: frozenset[str], request: object) -> Any:
        compiler = self.compiler
        program = await built_programs(env.toolchain, compiler.cache_root, compiler.sandbox) / "checker"

        async def start() -> Server:
            # After a panic Lean goes on with a made-up value, and no verdict may rest on that.
            variables = {"LEAN_PATH": ":".join(map(str, env.search_path)), "LEAN_ABORT_ON_PANIC": "1"}
            command = Command([program, *sorted(trusted | {"Init"})], variables)
            command = compiler.sandbox.wrap(command, Access([program, *env.readable, compiler.cache_dir(env)]))
            return await Server.start("the proof checker", command, env.memory_mb, compiler.seconds)

        key = (program, compiler.cache_dir(env), trusted)
        async with compiler.memory.borrow(key, env.memory_mb, start, MAX_USES) as server:
            kind, value = await server.exchange(request, compiler.seconds)
        if kind != "ok":
            raise WorkError(str(value)[:MAX_FEEDBACK])
        return value
