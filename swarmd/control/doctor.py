"""`swarmd doctor`: tries what the daemon will need, with no spending, no write to the origin and no lock."""

import contextlib
import json
import os
import pwd
import re
import shutil
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import anyio
from sqlalchemy.exc import DBAPIError

from swarmd.config import Secret, Settings, is_remote, load
from swarmd.control.doctor_forge import ForgeTrials
from swarmd.control.reports import DoctorCheck, DoctorReport
from swarmd.errors import ConfigError, Outage, SwarmdError
from swarmd.forge.connect import open_forge
from swarmd.forge.protocol import Forge
from swarmd.git.local_origin import remedy_for_checkout
from swarmd.git.mirror import Mirror
from swarmd.goals.unsorry.paths import PROTOCOL
from swarmd.lean import lake
from swarmd.lean.borrowing import Disagreement, borrow
from swarmd.lean.toolchain import Toolchain, find_toolchain
from swarmd.providers.registry import configured, sandbox_for, uses
from swarmd.runtime import systemd
from swarmd.runtime.clock import Clock
from swarmd.runtime.files import scratch_folder
from swarmd.runtime.process import MB
from swarmd.runtime.secrets import redact
from swarmd.runtime.text import decode
from swarmd.store.database import open_store, store_url

TRIAL = "refs/heads/swarmd-doctor"  # exists only in the scratch copy
# The daemon waits out a refused credential like any other outage. These are the ones that pass by themselves.
PASSING = re.compile(
    r"resolve host|n[o']t connect|failed to connect|connection (refused|reset|timed out)|unreachable|empty reply"
    r"|error: (429|5\d\d)|ran out of time|went silent",
    re.IGNORECASE,
)
WAIT = "check the network and that service, then try again"


@dataclass
class Findings:
    checks: list[DoctorCheck] = field(default_factory=list)
    codes: set[int] = field(default_factory=set)

    async def check(self, name: str, trial: Callable[[], Awaitable[str]], fix: str) -> bool:
        try:
            detail, code = await trial(), 0
        except (SwarmdError, OSError) as error:
            detail, code = str(error), Outage.exit_code if isinstance(error, Outage) else ConfigError.exit_code
        fix = {0: "", Outage.exit_code: WAIT}.get(code, fix)
        self.checks.append({"name": name, "ok": not code, "detail": redact(" ".join(detail.split())), "fix": fix})
        self.codes.add(code)
        return not code

    def report(self) -> DoctorReport:
        return {"checks": self.checks, "exit": min(self.codes - {0}, default=0)}


async def doctor(config: Path) -> DoctorReport:
    """Runs every check, but for those that depend on a failed one."""

    async def read() -> str:
        configured(load(config))
        return f"{config} is valid"

    argv = [sys.executable, "-m", "swarmd", "--config", str(config.absolute()), "--json", "doctor"]
    if inside := await systemd.run_as_service(config, argv):
        with contextlib.suppress(ValueError, LookupError):
            return {"checks": json.loads(inside.stdout)["checks"], "exit": inside.code or 0}
        raise ConfigError(f"nothing starts with the service's settings: {inside.complaint}; see `journalctl -e`")
    findings = Findings()
    if await findings.check("configuration", read, "correct the file; docs/configuration.md has every key"):
        await Examination(load(config), findings).run()
    return findings.report()


@dataclass
class Examination:
    settings: Settings
    findings: Findings

    async def run(self) -> None:
        settings, check = self.settings, self.findings.check
        if not await check("user", self.user, "run it as that user, or as root for a systemd service"):
            return  # the answers would be someone else's, and so would any file left in the cache
        fix = "install bubblewrap, and allow user namespaces; docs/operating.md lists the unit settings that break it"
        has_sandbox = await check("sandbox", self.sandbox, fix)
        async with open_forge(settings.forge, Clock()) as forge, scratch_folder() as folder:
            trials = ForgeTrials(settings, forge)
            fix = f"give [forge] a credential that may write the contents and pull requests of {forge.repo}"
            has_token = bool(settings.forge) and await check("token", trials.token, fix)
            fix = "check repo.url and repo.branch, and this user's token, SSH key or file permissions"
            if await check("git fetch", partial(self.fetch, forge, folder), fix):
                fix = f"give this user or its token write access to {settings.repo.url}"
                await check("git push", self.push, fix + ("" if is_remote(settings.repo.url) else " (ReadWritePaths=)"))
                if has_token:
                    await self.forge_reads()
                if settings.uses_lean:
                    await self.lean()
        for name in dict.fromkeys(name for _, name, _ in uses(settings)):
            fix = f"correct [providers.{name}], or supply the program or key that it names; see docs/providers.md"
            await check(f"provider {name}", partial(self.provider, name, has_sandbox), fix)
        if settings.maintain and (secret := settings.maintain.webhook_secret):
            await check("webhook", partial(self.secret, secret), "supply the secret that maintain.webhook_secret names")
        await check("store", self.store, "correct [store]; restore a damaged file, or move it away to start afresh")
        for key, path in (("state_dir", settings.state_dir), ("cache_dir", settings.cache)):
            given = os.environ.get(f"{key.removesuffix('_dir').upper()}_DIRECTORY", str(path))
            fix = "make room (or lower disk.min_free_mb), and give the folder to this user with `chown -R`"
            await check(f"disk {key}", partial(self.disk, path), fix if given == str(path) else f'{key} = "{given}"')

    async def forge_reads(self) -> None:
        """Examines the repository that the pull requests go to, which for a fork is its upstream."""
        check, branch = self.findings.check, self.branch
        commit = (await self.copy.git("rev-parse", TRIAL)).decode().strip()
        has_queue = (await self.copy.attempt("cat-file", "-e", f"{TRIAL}:{PROTOCOL}")).ok
        async with open_forge(self.settings.swarm_forge, Clock()) as forge:
            trials = ForgeTrials(self.settings, forge)
            fix = "give [forge] the rights that docs/forges.md lists; on GitHub that takes a classic token or an App"
            if await check("forge reads", partial(trials.reads, branch, commit, counts_runs=has_queue), fix):
                fix = f"change that rule of {branch}, or let the forge account bypass it"
                await check("forge rules", partial(trials.rules, branch), fix)

    async def lean(self) -> None:
        check = self.findings.check
        fix = "install that Lean, or elan, outside any home folder"
        has_lean = await check("toolchain", self.toolchain, fix)
        for pin, folders in (await self._suites_by_pin()).items():
            await check(f"toolchain of {folders[0]}", partial(self.suites_toolchain, pin, folders), fix)
        if has_lean and await self._downloads_mathlib():
            await check("curl", self.curl, "install curl, with which Mathlib fetches its compiled files")
        if has_lean and (checkout := self.settings.lean.packages_from):
            fix = "bring that checkout to main's manifest and run `lake build` there, or remove lean.packages_from"
            await check("packages", partial(self.packages, checkout), fix)

    async def user(self) -> str:
        state = self.settings.state_dir
        if state.exists() and state.stat().st_uid != os.geteuid():
            raise ConfigError(f"{state} belongs to {_name(state.stat().st_uid)}")
        return f"checking as {_name(os.geteuid())}"

    async def sandbox(self) -> str:
        await (sandbox := sandbox_for(self.settings)).check()
        return f"{sandbox.program} starts" if sandbox.program else "it is switched off, so nothing confines Lean"

    async def fetch(self, forge: Forge, folder: Path) -> str:
        url, repo = self.settings.swarm_url, self.settings.repo
        self.copy = Mirror(folder, url, push_url=repo.url, authorization=forge.git_authorization)
        await self.copy.create()
        wanted = f"refs/heads/{repo.branch}" if repo.branch else "HEAD"
        await self._git("fetch", "--progress", "--depth=1", "--no-tags", "origin", f"{wanted}:{TRIAL}")
        self.branch = repo.branch or await self.copy.default_branch()
        return f"{url} is at {(await self.copy.git('rev-parse', TRIAL)).decode()[:10]}"

    async def push(self) -> str:
        url = self.settings.repo.url
        await self._git("push", "--dry-run", "--no-verify", "origin", f"+{TRIAL}")
        if not is_remote(url):  # git looks at a folder's permissions only when it writes
            root = Path(url, ".git") if Path(url, ".git").is_dir() else Path(url)
            for folder in (root / "objects", root / "refs" / "heads"):
                _require_writable(folder)
            if remedy := await remedy_for_checkout(url):
                raise ConfigError(f"{url} is a checkout, which takes no push; use a bare clone, or run `{remedy}`")
        return f"{url} accepts a dry run"

    async def _git(self, *arguments: str) -> None:
        if not (result := await self.copy.remote(*arguments)).ok:
            raise (Outage if PASSING.search(result.complaint) else ConfigError)(result.complaint)

    async def toolchain(self) -> str:
        pin = await self._pin_in("lean-toolchain")
        found = self.found_toolchain = await self._toolchain_for(pin)
        warning = f". Beware: {found.known_bug}; see docs/security.md" if found.known_bug else ""
        return f"Lean {found.version} in {found.prefix}; main pins {pin or 'none'}{warning}"

    async def suites_toolchain(self, pin: str, folders: list[str]) -> str:
        return f"Lean {(await self._toolchain_for(pin)).version}, which {len(folders)} of the suites pin"

    async def curl(self) -> str:
        if not (found := shutil.which("curl", path=self.found_toolchain.env["PATH"])):
            raise ConfigError("curl is not installed where the sandbox can see it")
        return found

    async def _toolchain_for(self, pin: str) -> Toolchain:
        try:
            return await find_toolchain(pin or None, self.settings.cache, sandbox_for(self.settings))
        except Outage as error:
            raise (error if PASSING.search(str(error)) else ConfigError(str(error))) from None

    async def _pin_in(self, path: str) -> str:
        return decode((await self.copy.attempt("cat-file", "blob", f"{TRIAL}:{path}")).stdout, path).strip()

    async def _suites_by_pin(self) -> dict[str, list[str]]:
        listing = await self.copy.attempt("ls-tree", "-r", "-z", "--name-only", TRIAL, "targets")
        suites: dict[str, list[str]] = {}
        for path in listing.stdout.decode(errors="replace").split("\0"):
            if path.endswith("/_verify/lean-toolchain"):
                suites.setdefault(await self._pin_in(path), []).append(path.partition("/_verify/")[0])
        return suites

    async def _downloads_mathlib(self) -> bool:
        manifest = await self.copy.attempt("cat-file", "blob", f"{TRIAL}:lake-manifest.json")
        is_fetched_otherwise = self.settings.lean.cache_command or self.settings.lean.packages_from
        with contextlib.suppress(SwarmdError, ValueError):  # preparing the project says what is wrong with it
            return not is_fetched_otherwise and "mathlib" in (each.name for each in lake.packages(manifest.stdout, ""))
        return False

    async def packages(self, checkout: Path) -> str:
        manifest = await self.copy.attempt("cat-file", "blob", f"{TRIAL}:lake-manifest.json")
        try:
            borrowed = borrow(checkout, lake.packages(manifest.stdout, ""), self.found_toolchain)
        except (Disagreement, Outage, ValueError) as error:
            raise ConfigError(f"the packages of {checkout} cannot be used: {error}") from None
        return f"{borrowed.folder} has the packages that main pins"

    async def provider(self, name: str, has_sandbox: bool) -> str:
        kind, table = configured(self.settings)[name]
        return await kind(name, table).examine(sandbox_for(self.settings) if has_sandbox else None)

    async def secret(self, secret: Secret) -> str:
        secret.read()
        return "its secret is there"

    async def store(self) -> str:
        def look() -> object:  # past `Store.run`, which would migrate the schema under a running daemon
            with store.engine.connect() as connection:
                return connection.exec_driver_sql(
                    "select 'ok'" if store.is_shared else "pragma quick_check(1)"
                ).scalar()

        async with open_store(store_url(self.settings.store, self.settings.state_dir), Clock(), "doctor") as store:
            if not (store.is_shared or Path(store.name).exists()):
                return f"{store.name} will be made at the first start"
            try:
                verdict = await anyio.to_thread.run_sync(look)
            except DBAPIError as error:
                is_away = store.is_shared and not re.search("authentication|password|does not exist", str(error.orig))
                raise (Outage if is_away else ConfigError)(f"{store.name}: {error.orig}") from None
        if verdict != "ok":
            raise ConfigError(f"{store.name} is damaged: {verdict}")
        return f"{store.name} answers"

    async def disk(self, folder: Path) -> str:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not nearest.is_dir():
            raise ConfigError(f"{nearest} is not a folder")
        for path in (nearest, *folder.glob("*")):
            _require_writable(path)
        free, least = shutil.disk_usage(nearest).free // MB, self.settings.disk.min_free_mb
        if free < least:
            raise ConfigError(f"{folder} has {free:,} MB free, and disk.min_free_mb is {least:,}")
        return f"{folder} has {free:,} MB free"


def _require_writable(path: Path) -> None:
    if not os.access(path, os.W_OK):
        raise ConfigError(f"{_name(os.geteuid())} cannot write to {path}")


def _name(uid: int) -> str:
    with contextlib.suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return f"the user {uid}"
