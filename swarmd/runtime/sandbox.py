"""bubblewrap around everything that runs other people's code. Paths are the same inside and out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from swarmd.errors import ConfigError
from swarmd.runtime.process import OWNER, Command, Limits, run
from swarmd.runtime.programs import SYSTEM_PATH, find_program, require_program

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/passwd")
NAME_AND_TRUST_FILES = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs", "/etc/pki/tls/certs")
NETWORK_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
REMEDY = "install bubblewrap and allow user namespaces, or set `sandbox = false` to run without one"


@dataclass(frozen=True)
class Access:
    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    network: bool = False


@dataclass(frozen=True)
class Sandbox:
    program: Path | None  # None: the operator chose to run without one
    hidden: Sequence[Path] = ()  # stays out of sight even where a readable folder contains it

    @classmethod
    def of(cls, enabled: bool = True, hidden: Sequence[Path] = ()) -> Sandbox:
        program = find_program("bwrap") or Path("bwrap")  # a missing one fails when it is first needed
        return cls(program if enabled else None, [path.resolve() for path in hidden])

    @classmethod
    async def open(cls, enabled: bool = True, hidden: Sequence[Path] = ()) -> Sandbox:
        sandbox = cls.of(enabled, hidden)
        await sandbox.check()
        return sandbox

    async def check(self) -> None:
        if self.program:
            require_program("bwrap", REMEDY)
            trial = await run(self.wrap(Command(["true"]), Access()), Limits(seconds=60))
            if not trial.ok:
                raise ConfigError(f"the sandbox cannot start: {trial.complaint}; {REMEDY}")

    def shows(self, path: Path, access: Access) -> bool:
        mounts = (*map(Path, SYSTEM), *access.readable, *access.writable)
        return not self.program or any(Path(os.path.normpath(path)).is_relative_to(mount) for mount in mounts)

    def wrap(self, command: Command, access: Access) -> Command:
        env = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "HOME": "/tmp/home"}
        if access.network:
            env |= {name: os.environ[name] for name in NETWORK_VARIABLES if name in os.environ}
        if self.program is None:
            env["HOME"] = str(command.cwd or "/nonexistent")
            return replace(command, env=env | dict(command.env), may_escape=True)
        options: list[str | Path] = [
            *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--unsetenv", OWNER),
            *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir", "/tmp/home"),
            *(("--share-net",) if access.network else ()),
            *self._mounts(access),
            *("--chdir", command.cwd or "/tmp"),
        ]
        # Variables travel in the environment, since a command line is public.
        return replace(command, argv=[self.program, *options, "--", *command.argv], env=env | dict(command.env))

    def _mounts(self, access: Access) -> list[str | Path]:
        system = map(Path, SYSTEM + (NAME_AND_TRUST_FILES if access.network else ()))
        mounts: dict[Path, tuple[str | Path, ...]] = {}
        mounts |= {path: ("--ro-bind-try", path, path) for path in (*system, *access.readable)}
        mounts |= {path: ("--bind", path, path) for path in access.writable}
        for shown in list(mounts):
            real = shown.resolve()
            for secret in self.hidden:
                if secret.is_relative_to(real) and secret.exists():
                    inside = shown / secret.relative_to(real)
                    mounts[inside] = ("--tmpfs", inside) if secret.is_dir() else ("--ro-bind", os.devnull, inside)
        # A deeper mount must come later, or the shallower one would cover it.
        return [word for path in sorted(mounts, key=lambda path: len(path.parts)) for word in mounts[path]]
