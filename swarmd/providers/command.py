"""Any program as a provider. It reads the prompt on stdin and writes the file that SWARMD_OUTPUT names."""

import os
import re
from codecs import BOM_UTF8
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat

from swarmd.errors import ConfigError
from swarmd.providers.base import Ending, Outcome, Provider, Request, SandboxedSettings
from swarmd.providers.sandboxed import run_in_workspace
from swarmd.runtime.digest import key_of
from swarmd.runtime.programs import require_program
from swarmd.runtime.sandbox import Access, Sandbox
from swarmd.store.budget import Metering, Usage

UNAVAILABLE = 3
# Their script is the real program. Other programs' arguments may mean files of the workspace.
INTERPRETER = re.compile(r"(ba|da|k|z)?sh|python[\d.]*|node|deno|bun|perl|ruby|uv|env")


class CommandSettings(SandboxedSettings):
    argv: Annotated[list[str], Field(min_length=1)]
    network: bool = False
    deterministic: bool = False
    usd_per_run: PositiveFloat | None = None


class CommandProvider(Provider[CommandSettings]):
    Settings = CommandSettings

    def __init__(self, name: str, settings: CommandSettings) -> None:
        super().__init__(name, settings)
        if settings.free and settings.usd_per_run:
            raise ConfigError(f"providers.{name}: give only one of free and usd_per_run")
        program = settings.argv[0]
        self.program = settings.folder / program if "/" in program else None
        if self.program and (fault := _fault_of(self.program)):
            raise ConfigError(f"providers.{name}.argv: {fault}")
        files = (word for word in settings.argv[1:] if os.path.isfile(settings.folder / word))  # noqa: PTH113
        named = next(files, None) if INTERPRETER.fullmatch(Path(program).name) else None
        self.script = settings.folder / named if named else None
        arguments = (settings.folder / word if word == named else word for word in settings.argv[1:])
        self.argv = [self.program or program, *arguments]
        for path in settings.writable:
            if not path.exists():
                raise ConfigError(f"providers.{name}.writable: there is no {path}")

    def metering(self, other_model: str | None = None) -> Metering:
        if self.settings.usd_per_run:
            return Metering.USD
        can_buy = self.settings.network and not self.settings.free
        return Metering.RUNS if can_buy else Metering.FREE

    @property
    def deterministic(self) -> bool:
        return self.settings.deterministic

    @property
    def model(self) -> str:
        return key_of(self.settings.argv)

    @property
    def runs_own_lean(self) -> bool:
        return True

    async def examine(self, sandbox: Sandbox | None) -> str:
        if not self.program:
            require_program(self.settings.argv[0], f"providers.{self.name}.argv names it")
        for path in self.settings.readable:
            if not path.exists():
                raise ConfigError(f"providers.{self.name}.readable: there is no {path}")
        if sandbox and (unseen := self._unseen(sandbox)):
            raise ConfigError(unseen)
        return await super().examine(sandbox)

    def _unseen(self, sandbox: Sandbox) -> str | None:
        if self.script and not sandbox.shows(self.script, Access(self.settings.readable, self.settings.writable)):
            return f"the sandbox hides {self.script}; add its folder to providers.{self.name}.readable"
        return None

    def most_used(self, allowance: Usage) -> Usage:
        return Usage(usd=self.settings.usd_per_run or 0)

    async def run(self, request: Request) -> Outcome:
        result = await run_in_workspace(
            request,
            self.settings,
            self.argv,
            env={"SWARMD_TASK": request.task, "SWARMD_OUTPUT": str(request.workspace.output)},
            access=Access(readable=[self.program] if self.program else [], network=self.settings.network),
        )
        never_started = result.code in (1, 126, 127) and result.stderr.startswith(b"bwrap: ")
        if result.code == UNAVAILABLE or never_started:
            return Outcome(Ending.TRANSPORT, f"it is unavailable: {result.complaint}", usage=Usage())
        if result.killed_by_host:
            return Outcome(Ending.TRANSPORT, "it was killed; the host may be out of memory")
        text, usage = result.stdout.decode(errors="replace"), self.most_used(request.allowance)
        if result.ok:
            return Outcome(Ending.DONE, text=text, usage=usage)
        if str(self.script) in result.complaint and (unseen := self._unseen(request.sandbox)):
            return Outcome(Ending.TRANSPORT, f"it failed, and {unseen}", usage=usage)
        if unset := [name for name in self.settings.env if name not in self.settings.passed()]:
            return Outcome(Ending.AUTH, f"it failed, and the variable {unset[0]} is not set", usage=usage)
        return Outcome(Ending.FAILED, f"the command failed: {result.complaint}", text, usage)


def _fault_of(program: Path) -> str | None:
    if not program.is_file():
        return f"there is no {program}"
    if not os.access(program, os.X_OK):
        return f"{program} is not executable; run `chmod +x` on it"
    with program.open("rb") as file:
        first = file.readline(256)
    if first.startswith(BOM_UTF8) or (first.startswith(b"#!") and first.endswith(b"\r\n")):
        return f"{program} has CRLF line endings or a BOM, with which Linux cannot start a script"
    return None


PROVIDER = CommandProvider
