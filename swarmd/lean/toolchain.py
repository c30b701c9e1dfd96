"""Finding the Lean that a project pins. No other one will do."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from swarmd.errors import Outage
from swarmd.runtime.logs import long_step
from swarmd.runtime.process import Command, Limits, run
from swarmd.runtime.programs import SYSTEM_PATH, find_program
from swarmd.runtime.sandbox import Access, Sandbox
from swarmd.runtime.tasks import in_parallel

PIN = re.compile(r"(?:(\w[\w.-]*/[\w.-]+):)?(\w[\w.+-]*)")
RELEASE = re.compile(r"v?(\d+\.\d+\.\d+\S*)")
OFFICIAL = "leanprover/lean4"


@dataclass(frozen=True)
class Toolchain:
    prefix: Path
    version: str
    build: str  # the whole version line, which names the commit
    has_snapshots: bool

    def program(self, name: str) -> Path:
        return self.prefix / "bin" / name

    @property
    def env(self) -> dict[str, str]:
        return {"PATH": f"{self.prefix / 'bin'}:{SYSTEM_PATH}"}


async def describe(lean: Path | None) -> Toolchain | None:
    """None where there is no such program, or where it is elan's stand-in with no toolchain behind it."""
    if lean is None or not lean.exists():
        return None
    env = {name: os.environ[name] for name in ("HOME", "ELAN_HOME", "PATH") if name in os.environ}
    questions = (Command([lean, flag], env, Path("/")) for flag in ("--print-prefix", "--help"))
    prefix, helped = await in_parallel(lambda question: run(question, Limits(60)), questions, at_once=2)
    usage = helped.stdout.decode(errors="replace")
    if not prefix.ok or not (version := re.match(r"Lean \(version ([^,\s]+).*", usage)):
        return None
    return Toolchain(Path(os.fsdecode(prefix.stdout.strip())), version[1], version[0], "--incr-header-save" in usage)


async def find_toolchain(pin: str | None, cache: Path, sandbox: Sandbox) -> Toolchain:
    """With no pin, the installed Lean."""
    installed = await describe(find_program("lean"))
    if pin is None:
        if installed is None:
            raise Outage("Lean is not installed: run `make setup`, or install elan and a toolchain")
        return installed
    if not (parts := PIN.fullmatch(pin)):
        raise Outage(f"lean-toolchain: {pin[:80]!r} does not name a toolchain")
    origin, release = parts[1] or OFFICIAL, RELEASE.fullmatch(parts[2])
    version = release[1] if release and origin == OFFICIAL else None
    if installed and installed.version == version:
        return installed
    users = Path(os.environ.get("ELAN_HOME") or Path.home() / ".elan", "toolchains")
    name = f"{origin}:{f'v{version}' if version else parts[2]}".replace("/", "--").replace(":", "---")
    toolchain = await describe(users / name / "bin" / "lean") if os.access(users, os.X_OK) else None
    if toolchain is None:
        if not (elan := find_program("elan")):
            found = f"Lean {installed.version}" if installed else "no Lean"
            raise Outage(f"the project pins {pin} and this host has {found}: install elan, which can fetch it")
        toolchain = await _install(elan.resolve(), pin, cache / "elan", sandbox)
    if version and toolchain.version != version:
        raise Outage(f"the project pins {pin}, but elan gave Lean {toolchain.version}")
    return toolchain


async def _install(elan: Path, pin: str, home: Path, sandbox: Sandbox) -> Toolchain:
    home.mkdir(parents=True, exist_ok=True)
    command = Command([elan, "run", "--install", pin, "lean", "--print-prefix"], {"ELAN_HOME": str(home)}, home)
    async with long_step("toolchain.finding", f"Asking elan for {pin}"):
        result = await run(sandbox.wrap(command, Access([elan], [home], network=True)), Limits(3600))
    prefix = os.fsdecode(result.stdout.strip().rpartition(b"\n")[2])
    if not result.ok or not (toolchain := await describe(Path(prefix, "bin", "lean"))):
        raise Outage(f"elan could not install {pin}: {result.complaint}")
    return toolchain
