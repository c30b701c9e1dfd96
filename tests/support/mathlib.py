"""A swarm on real Mathlib, whose built packages are those of the project that `MATHLIB_PROJECT` names."""

import json
import os
from pathlib import Path

from tests.support.swarm import PROJECT

BUILT = Path(os.environ.get("MATHLIB_PROJECT", "")).absolute()
HAS_MATHLIB = bool(os.environ.get("MATHLIB_PROJECT"))


def use_mathlib(swarm):
    """Has the swarm require what the built project does, and borrow its packages."""
    pins = {name: (BUILT / name).read_text() for name in ("lake-manifest.json", "lean-toolchain")}
    direct = (each for each in json.loads(pins["lake-manifest.json"])["packages"] if not each["inherited"])
    requires = "".join(f'\n[[require]]\nname = "{each["name"]}"\ngit = "{each["url"]}"\n' for each in direct)
    swarm.push(pins, {"lakefile.toml": PROJECT["lakefile.toml"] + requires})
    swarm.configure(lean={"packages_from": BUILT})


def published_library(checkout):
    """The proofs in a checkout of unsorry, by their paths in a swarm's library."""
    found = [*checkout.glob("packages/*/library/Unsorry/*.lean"), *checkout.glob("library/Unsorry/*.lean")]
    return {f"library/Unsorry/{path.name}": path.read_text() for path in found}
