"""What a Lake project's files say: its libraries, their options and its packages."""

import json
import posixpath
import re
import tomllib
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from swarmd.errors import WorkError

PINS = ("lean-toolchain", "lake-manifest.json", "lakefile.toml", "lakefile.lean")  # they decide the environment


@dataclass(frozen=True)
class Library:
    name: str
    folder: str  # in the repository; "." for its root
    globs: tuple[str, ...]  # a module, or `M.+` for those under it, or `M.*` for both
    options: tuple[str, ...] = ()  # as arguments of `lean`
    is_default: bool = False

    def path_of(self, module: str) -> str:
        return posixpath.normpath(f"{self.folder}/{module_file(module)}")

    def module_at(self, path: str) -> str | None:
        """The module that this file is, if it is one of this library's."""
        folder = "" if self.folder == "." else f"{self.folder}/"
        if not path.startswith(folder):
            return None
        parts = path.removeprefix(folder).removesuffix(".lean").split("/")
        module = ".".join(part if part.isidentifier() else f"«{part}»" for part in parts)
        return module if self.holds(module) else None

    def holds(self, module: str) -> bool:
        """Lake also builds a module that lies under one of the roots, once something imports it."""
        parts = name_parts(module)
        return any(parts[: len(root)] == root for root in map(name_parts, self.globs))


@dataclass(frozen=True)
class Package:
    name: str
    url: str | None
    folder: str | None  # set for a package that lives in the repository itself
    is_direct: bool
    subfolder: str  # of its own repository
    revision: str


def name_parts(module: str) -> list[str]:
    return [quoted or plain for quoted, plain in re.findall(r"«([^»]*)»|([^.«*+]+)", module)]


def module_file(module: str, suffix: str = ".lean") -> str:
    parts = name_parts(module)
    if len(module.encode()) > 230 or any(part in ("", ".", "..") or "/" in part or "\0" in part for part in parts):
        raise WorkError(f"`{module[:240]}` is not a module name")
    return "/".join(parts) + suffix


def parse_lakefile(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise WorkError(f"lakefile.toml: {error}") from None


def libraries(lakefile: Mapping[str, Any], root: str) -> list[Library]:
    """From a lakefile in its TOML form. `root` is the project's folder in the repository."""
    return [
        Library(
            library["name"],
            posixpath.normpath(posixpath.join(root, lakefile.get("srcDir", "."), library.get("srcDir", "."))),
            tuple(_listed(library.get("globs") or library.get("roots") or library["name"])),
            (*_options(lakefile), *_options(library)),
            library["name"] in lakefile.get("defaultTargets", ()),
        )
        for library in lakefile.get("lean_lib", ())
    ]


def packages(manifest: bytes | None, root: str) -> list[Package]:
    return [
        Package(
            entry["name"],
            entry.get("url"),
            posixpath.normpath(posixpath.join(root, entry["dir"])) if entry.get("type") == "path" else None,
            not entry.get("inherited"),
            entry.get("subDir") or "",
            entry.get("rev") or "",
        )
        for entry in json.loads(manifest or "{}").get("packages", ())
    ]


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def _options(section: Mapping[str, Any]) -> Iterator[str]:
    def flatten(prefix: str, value: Any) -> Iterator[str]:
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from flatten(f"{prefix}.{key}" if prefix else key, inner)
        elif isinstance(value, list):
            for pair in value:
                yield from flatten(pair["name"], pair["value"])
        else:
            yield f"-D{prefix}={str(value).lower() if isinstance(value, bool) else value}"

    yield from flatten("", section.get("leanOptions", {}))
    yield from section.get("weakLeanArgs", ())
    yield from section.get("moreLeanArgs", ())


def has_project(paths: Container[str], root: str) -> bool:
    return f"{root}lakefile.toml" in paths or f"{root}lakefile.lean" in paths
