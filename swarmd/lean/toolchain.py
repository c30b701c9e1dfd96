"""Finding the Lean that a project pins. No other one will do."""

import contextlib
import os
import re
import tomllib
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
LOWEST = (4, 18, 0)  # the checker replays over the kernel's own environment, which older releases do not offer
# The first release without each fault, from Lean's release notes.
KNOWN_BUGS = {
    (4, 33, 1): "its kernel has published bugs that let a crafted module prove False",
    (4, 34, 1): "its runtime has a published bug that may do so with 18 GB of memory or more",
}


@dataclass(frozen=True)
class Toolchain:
    prefix: Path
    version: str
    build: str  # the whole version line, which names the commit
    has_snapshots: bool

    def program(self, name: str) -> Path:
        return self.prefix / "bin" / name

    @property
    def release(self) -> tuple[int, ...]:
        """The version's numbers, which a release candidate shares with its release."""
        return tuple(map(int, re.findall(r"\d+", self.version)[:3]))

    @property
    def known_bug(self) -> str | None:
        """The worst soundness bug that is published for this release, and the release that mends it."""
        for mended, bug in KNOWN_BUGS.items():
            if self.release < mended:
                return f"{bug}, mended in {_dotted(mended)}"
        return None

    def may_be(self, pin: str) -> bool:
        """Whether this could be the toolchain of that pin. Only an official release can be told from its name."""
        return _official_version(pin) in (None, self.version)

    @property
    def env(self) -> dict[str, str]:
        return {"PATH": f"{self.prefix / 'bin'}:{SYSTEM_PATH}"}


async def describe(lean: Path | None) -> Toolchain | None:
    """None where there is no such program, or where it does not start."""
    if lean is None or not lean.exists():
        return None
    env = {name: os.environ[name] for name in ("HOME", "ELAN_HOME", "PATH") if name in os.environ}
    questions = (Command([lean, flag], env, Path("/")) for flag in ("--print-prefix", "--help"))
    prefix, helped = await in_parallel(lambda question: run(question, Limits(60)), questions, at_once=2)
    usage = helped.stdout.decode(errors="replace")
    if not prefix.ok or not (version := re.match(r"Lean \(version ([^,\s]+).*", usage)):
        return None
    return Toolchain(Path(os.fsdecode(prefix.stdout.strip())), version[1], version[0], "--incr-header-save" in usage)


def _dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


def _official_version(pin: str) -> str | None:
    parts = PIN.fullmatch(pin)
    release = RELEASE.fullmatch(parts[2]) if parts and parts[1] in (None, OFFICIAL) else None
    return release[1] if release else None


async def find_toolchain(pin: str | None, cache: Path, sandbox: Sandbox) -> Toolchain:
    """The toolchain of that pin or, with no pin, the installed Lean."""
    toolchain = await _find(pin, cache, sandbox)
    if toolchain.release < LOWEST:
        raise Outage(f"Lean {toolchain.version} is too old: swarmd needs {_dotted(LOWEST)} or later")
    return toolchain


async def _find(pin: str | None, cache: Path, sandbox: Sandbox) -> Toolchain:
    installed = await describe(_installed_lean())
    if pin is None:
        if installed is None:
            raise Outage("Lean is not installed: run `make setup`, or install elan and a toolchain")
        return installed
    if not (parts := PIN.fullmatch(pin)):
        raise Outage(f"lean-toolchain: {pin[:80]!r} does not name a toolchain")
    origin, version = parts[1] or OFFICIAL, _official_version(pin)
    if installed and installed.version == version:
        return installed
    toolchain = await describe(_in_users_elan(f"{origin}:{f'v{version}' if version else parts[2]}"))
    if toolchain is None:
        if not (elan := find_program("elan")):
            found = f"Lean {installed.version}" if installed else "no Lean"
            raise Outage(f"the project pins {pin} and this host has {found}: install elan, which can fetch it")
        toolchain = await _install(elan.resolve(), pin, cache / "elan", sandbox)
    if version and toolchain.version != version:
        raise Outage(f"the project pins {pin}, but elan gave Lean {toolchain.version}")
    return toolchain


def _installed_lean() -> Path | None:
    """The `lean` on the path. elan's stand-in is never run, since it would download its default toolchain."""
    lean = find_program("lean")
    if lean is None or (lean.resolve().parents[1] / "lib" / "lean").is_dir():
        return lean
    if not (lean.resolve().name.startswith("elan") or lean.with_name("elan").exists()):
        return lean
    default = ""
    with contextlib.suppress(OSError, ValueError, LookupError):
        default = str(tomllib.loads((_elan_home() / "settings.toml").read_text("utf-8"))["default_toolchain"])
    releases = (_elan_home() / "toolchains").glob("leanprover--lean4---v*/bin/lean")
    newest = max(releases, key=lambda each: list(map(int, re.findall(r"\d+", each.parts[-3])[:4])), default=None)
    return _in_users_elan(default) or newest  # a default such as `stable` names no folder


def _elan_home() -> Path:
    return Path(os.environ.get("ELAN_HOME") or Path.home() / ".elan")


def _in_users_elan(name: str) -> Path | None:
    lean = _elan_home() / "toolchains" / name.replace("/", "--").replace(":", "---") / "bin" / "lean"
    return lean if os.access(lean, os.X_OK) else None


async def _install(elan: Path, pin: str, home: Path, sandbox: Sandbox) -> Toolchain:
    home.mkdir(parents=True, exist_ok=True)
    command = Command([elan, "run", "--install", pin, "lean", "--print-prefix"], {"ELAN_HOME": str(home)}, home)
    async with long_step("toolchain.finding", f"Asking elan for {pin}"):
        result = await run(sandbox.wrap(command, Access([elan], [home], network=True)), Limits(3600))
    prefix = os.fsdecode(result.stdout.strip().rpartition(b"\n")[2])
    if not result.ok or not (toolchain := await describe(Path(prefix, "bin", "lean"))):
        raise Outage(f"elan could not install {pin}: {result.complaint}")
    return toolchain
