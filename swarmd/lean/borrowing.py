"""Uses the packages that another checkout has built, as `lean.packages_from` asks."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from swarmd.errors import Outage
from swarmd.lean import lake
from swarmd.lean.lake import Package
from swarmd.lean.toolchain import Toolchain

BUILD_FOLDERS = (".lake/build/lib/lean", ".lake/build/lib")  # the second is an older Lake's


class Disagreement(Exception):
    """The checkout's packages are not those that the project pins."""


@dataclass(frozen=True)
class BorrowedPackages:
    folder: Path  # the checkout's folder of packages
    search_path: tuple[Path, ...]
    manifest: Path
    manifest_changed: int  # when, in nanoseconds

    def is_unchanged(self) -> bool:
        return self.manifest.exists() and self.manifest.stat().st_mtime_ns == self.manifest_changed


def borrow(checkout: Path, wanted: Sequence[Package], toolchain: Toolchain) -> BorrowedPackages:
    """Finds the wanted packages in the checkout. Raises `Disagreement`, or `Outage` if it is no built project."""
    manifest = checkout.resolve() / "lake-manifest.json"
    try:
        changed, data = manifest.stat().st_mtime_ns, manifest.read_bytes()
        theirs = {package.name: package for package in lake.packages(data, "")}
        folder = (manifest.parent / json.loads(data).get("packagesDir", ".lake/packages")).resolve()
        pin = (checkout / "lean-toolchain").read_text("utf-8-sig").strip()
    except (OSError, ValueError, LookupError, AttributeError) as error:
        raise Outage(f"lean.packages_from: {checkout} is not a Lake project that this user can read: {error}") from None
    if not toolchain.may_be(pin):
        raise Disagreement(f"it pins {pin}, and the project is on Lean {toolchain.version}")
    search_path = []
    for package in wanted:
        if not package.url:
            continue
        other = theirs.get(package.name)
        if other is None:
            raise Disagreement(f"it has no package {package.name}")
        if (other.revision, other.subfolder) != (package.revision, package.subfolder):
            raise Disagreement(f"it has {package.name} at {other.revision[:10]}, and not at {package.revision[:10]}")
        root = folder / package.name.strip("«»") / package.subfolder
        built = next((root / name for name in BUILD_FOLDERS if (root / name).is_dir()), None)
        if built:
            search_path.append(built)
        elif package.is_direct:  # another may have nothing that anyone imports
            raise Outage(f"lean.packages_from: {package.name} is not built in {checkout}; run `lake build` there")
    return BorrowedPackages(folder, tuple(search_path), manifest, changed)
