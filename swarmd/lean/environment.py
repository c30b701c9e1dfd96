"""Preparing a project: its toolchain and its packages, built once and then only read.

This is the trusted step. It has the network, and runs the packages' own build code, but has no credential.
"""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from swarmd.config import LeanSettings
from swarmd.errors import Outage, WorkError
from swarmd.lean import lake
from swarmd.lean.borrowing import BorrowedPackages, Disagreement, borrow
from swarmd.lean.lake import Library, Package
from swarmd.lean.memory import MemoryBudget
from swarmd.lean.toolchain import Toolchain
from swarmd.runtime import cache
from swarmd.runtime.digest import key_of
from swarmd.runtime.files import write_tree
from swarmd.runtime.logs import log, long_step
from swarmd.runtime.process import Command, Limits, run
from swarmd.runtime.sandbox import Access, Sandbox
from swarmd.runtime.text import decode

STRICT = ("-DautoImplicit=false",)
WARNINGS_AS_ERRORS = "-DwarningAsError=true"
MATHLIB_CACHE = ["lake", "exe", "cache", "get"]
PLAIN_MB, MATHLIB_MB = 2048, 10240
PREPARE_SECONDS = 6 * 3600


@dataclass(frozen=True)
class Environment:
    key: str
    toolchain: Toolchain
    memory_mb: int = PLAIN_MB
    options: tuple[str, ...] = STRICT
    libraries: tuple[Library, ...] = ()
    folder: Path | None = None  # None: the toolchain alone
    packages: Path | None = None
    package_paths: tuple[Path, ...] = ()
    borrowed: BorrowedPackages | None = None  # then `packages` is a link to those

    @classmethod
    def bare(cls, toolchain: Toolchain, memory_mb: int | None = None) -> Environment:
        return cls(key_of(toolchain), toolchain, memory_mb or PLAIN_MB)

    @property
    def refuses_warnings(self) -> bool:
        """Lean is never told, since every goal file warns of its `sorry`."""
        return WARNINGS_AS_ERRORS in self.options

    @property
    def option_values(self) -> list[str]:
        """The options as `name=value`, without Lean's other arguments."""
        options = [option for option in self.options if option != WARNINGS_AS_ERRORS]
        pairs = itertools.pairwise(["", *options])
        return [
            word.removeprefix("-D") for before, word in pairs if before == "-D" or (word.startswith("-D") and word[2:])
        ]

    @property
    def search_path(self) -> list[Path]:
        return [*self.package_paths, self.toolchain.prefix / "lib" / "lean"]

    @property
    def package_names(self) -> list[str]:
        return [root.name for root in map(self._package_root, self.package_paths)]

    @property
    def readable(self) -> list[Path]:
        folders = (self.toolchain.prefix, self.folder, self.borrowed and self.borrowed.folder)
        return [folder for folder in folders if folder]

    @property
    def source_folders(self) -> list[Path]:
        """Where the source of Lean's library and of the packages can be read."""
        return [self.toolchain.prefix / "src" / "lean", *dict.fromkeys(map(self._package_root, self.package_paths))]

    def is_intact(self) -> bool:
        """Whether its files are still there, and any borrowed packages still those that were checked."""
        is_there = not self.folder or cache.is_ready(self.folder)
        return is_there and (not self.borrowed or self.borrowed.is_unchanged())

    def package_source(self, module: str) -> str:
        """The source of a package's module, or nothing where it cannot be found."""
        for path in self.package_paths:
            if (path / lake.module_file(module, ".olean")).exists():
                root = self._package_root(path)
                for folder in (root, *root.iterdir()):  # its library may have a `srcDir`
                    with contextlib.suppress(OSError, WorkError):
                        return decode((folder / lake.module_file(module)).read_bytes(), module)
        return ""

    def _package_root(self, build_folder: Path) -> Path:
        packages = self.borrowed.folder if self.borrowed else self.packages
        assert packages
        return packages / build_folder.relative_to(packages).parts[0]

    def provides(self, module: str) -> bool:
        return any((folder / lake.module_file(module, ".olean")).exists() for folder in self.search_path)


@dataclass(frozen=True)
class Preparation:
    toolchain: Toolchain
    root: str
    pins: Mapping[str, bytes]  # the Lake files of the project, and of packages inside the repository
    settings: LeanSettings
    sandbox: Sandbox
    memory: MemoryBudget
    cache_root: Path

    @property
    def packages(self) -> list[Package]:
        return lake.packages(self.pins.get(f"{self.root}lake-manifest.json"), self.root)

    @property
    def name(self) -> str:
        return self.root.rstrip("/") or "the project"

    @property
    def has_mathlib(self) -> bool:
        return any(package.name == "mathlib" for package in self.packages)

    @property
    def memory_mb(self) -> int:
        return self.settings.memory_mb or (MATHLIB_MB if self.has_mathlib else PLAIN_MB)

    @property
    def cache_command(self) -> list[str] | None:
        """What fetches the packages' compiled files."""
        return self.settings.cache_command or (MATHLIB_CACHE if self.has_mathlib else None)

    async def environment(self) -> Environment:
        borrowed = self._borrowed()
        key = key_of(self.toolchain, sorted(self.pins.items()), borrowed or self.settings.cache_command)
        folder = await cache.ensure(self.cache_root / "environments" / key, partial(self._build, borrowed=borrowed))
        found = json.loads((folder / "found.json").read_bytes())
        libraries = [each for root, file in found["lakefiles"].items() for each in lake.libraries(file, root)]
        own = libraries[: len(found["lakefiles"][self.root].get("lean_lib", ()))]
        home = os.path.normpath(f"{self.root}{'library' if self.root else self.settings.library}")
        target = min(own, key=lambda each: (each.name != self.settings.target, each.folder != home), default=None)
        return Environment(
            key,
            self.toolchain,
            self.memory_mb,
            target.options if target else STRICT,
            tuple(libraries),
            folder,
            folder / found["packages"],
            tuple(map(Path, found["package_paths"])),
            borrowed,
        )

    async def libraries(self, folder: Path) -> list[Library]:
        write_tree(folder, self.pins)
        return lake.libraries(await self._lakefile(folder, folder / self.root), self.root)

    def _borrowed(self) -> BorrowedPackages | None:
        """The packages of `lean.packages_from`, if they are the ones that this project pins."""
        checkout = self.settings.packages_from
        if not checkout or not any(package.url for package in self.packages):
            return None
        try:
            return borrow(checkout, self.packages, self.toolchain)
        except Disagreement as reason:
            message = f"Not using the packages of {checkout} for {self.name}: {reason}."
            log.warning("environment.not_borrowed", message=message)
            return None

    async def _build(self, folder: Path, borrowed: BorrowedPackages | None) -> None:
        write_tree(folder / "tree", self.pins)
        (folder / "gitconfig").write_text("[safe]\n\tdirectory = *\n")
        project = folder / "tree" / self.root
        doing = f"Preparing {self.name} on Lean {self.toolchain.version}"
        async with long_step("environment.preparing", doing), self.memory.reserve(self.memory_mb):
            search_path = borrowed.search_path if borrowed else await self._build_packages(folder, project)
            roots = [self.root, *(package.folder for package in self.packages if package.folder)]
            lakefiles = {root: await self._lakefile(folder, folder / "tree" / root) for root in roots}
        packages = _packages_folder(project)
        if borrowed:  # only now, so that Lake has had no way to write there
            packages.parent.mkdir(parents=True, exist_ok=True)
            packages.symlink_to(borrowed.folder)
        found = {
            "lakefiles": lakefiles,
            "packages": str(packages.relative_to(folder)),
            "package_paths": list(map(str, search_path)),
        }
        (folder / "found.json").write_text(json.dumps(found))
        log.info("environment.ready", message=f"Prepared {self.name}.")

    async def _build_packages(self, folder: Path, project: Path) -> list[Path]:
        """Fetches and builds the packages, and gives the folders of their compiled modules."""
        search_path = await self._run(folder, project, "lake", "env", "printenv", "LEAN_PATH")
        packages = _packages_folder(project)
        if self.cache_command:
            await self._run(folder, project, *self.cache_command)
        for package in lake.packages((project / "lake-manifest.json").read_bytes(), self.root):
            if package.is_direct and package.url:
                await self._build_package(folder, project, package, packages)
        return [path for path in map(Path, search_path.split(":")) if path.is_relative_to(packages)]

    async def _build_package(self, folder: Path, project: Path, package: Package, packages: Path) -> None:
        log.info("environment.building", message=f"Building the package {package.name}.")
        targets = [f"@{package.name}"]
        checkout = packages / package.name.strip("«»") / package.subfolder
        # Without a default target of the package's own, Lake would build the project's instead.
        if not any(
            re.search(rb"default_target|defaultTargets", file.read_bytes()) for file in checkout.glob("lakefile.*")
        ):
            libraries = lake.libraries(await self._lakefile(folder, checkout), "")
            targets = [f"@{package.name}/{library.name}" for library in libraries]
        if not targets:
            return
        if self.cache_command and (package.name == "mathlib" or not self.has_mathlib):
            try:  # Mathlib's cache command succeeds even where it has found nothing
                await self._run(folder, project, "lake", "build", "--no-build", *targets)
            except Outage:
                message = (
                    f"`{' '.join(self.cache_command)}` did not bring all of {package.name}, so the rest is built from "
                    "source, which can take hours. Check that main pins a revision and a toolchain that the cache has."
                )
                log.warning("environment.cache_missed", message=message)
            else:
                return
        await self._run(folder, project, "lake", "build", *targets)

    async def _lakefile(self, folder: Path, project: Path) -> dict[str, Any]:
        lakefile = project / "lakefile.toml"
        if (project / "lakefile.lean").exists():
            lakefile = folder / "translated.toml"
            lakefile.unlink(missing_ok=True)
            await self._run(folder, project, "lake", "translate-config", "toml", str(lakefile))
        return lake.parse_lakefile(lakefile.read_text("utf-8-sig"))

    async def _run(self, folder: Path, cwd: Path, *argv: str) -> str:
        downloads = cache.downloads(self.cache_root)
        local = (Path(package.url.removeprefix("file://")) for package in self.packages if package.url)
        access = Access([self.toolchain.prefix, *filter(Path.is_absolute, local)], [folder, downloads], network=True)
        env = self.toolchain.env | {"HOME": str(folder), "GIT_CONFIG_GLOBAL": str(folder / "gitconfig")}
        env["XDG_CACHE_HOME"] = str(downloads)  # where Mathlib keeps its download, which outlasts this environment
        result = await run(self.sandbox.wrap(Command(argv, env, cwd), access), Limits(PREPARE_SECONDS))
        if not result.ok:
            raise Outage(f"`{' '.join(argv)}` failed: {result.complaint}")
        return result.stdout.decode(errors="replace").strip()


def _packages_folder(project: Path) -> Path:
    manifest = json.loads((project / "lake-manifest.json").read_bytes())
    return project / str(manifest.get("packagesDir", ".lake/packages"))
