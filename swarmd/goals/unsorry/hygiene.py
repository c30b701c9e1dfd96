"""The swarm's record hygiene, for the files of one change. Codes are those of its own checker."""

import re
from collections.abc import Iterator, Mapping

from swarmd.errors import WorkError
from swarmd.goals.snapshot import Snapshot
from swarmd.goals.unsorry import records
from swarmd.goals.unsorry.records import BLOCK, SHA
from swarmd.runtime.names import ID_FORM, LOGIN_FORM

PROVENANCE = {"solver": LOGIN_FORM, "agent": ID_FORM, "provider": ID_FORM, "attempts": "[1-9][0-9]*"}
FORMS = {
    "goal": ("GB003", {"difficulty": "[0-9]"}),
    "lemma": ("GB019", PROVENANCE | {"sha": SHA.pattern}),
    "run": ("GB020", PROVENANCE | {"id": r"\d{8}t\d{12}z-[0-9a-f]{8}", "solve_s": "[0-9]+"}),
    "decomp": ("GB016", {"parent": ID_FORM, "agent": ID_FORM}),
}
KINDS = {"goals": "goal", "index": "lemma", "proof-runs": "run", "decompositions": "decomp"}


def referenced_files(files: Mapping[str, bytes | None]) -> set[str]:
    """What the goal records among these files point at, and so must exist."""
    found = (records.fields(data, "goal") for path, data in files.items() if data and _kind(path) == "goal")
    return {fields.get(key, "") for fields in found for key in ("src", "lean")}


def violations(files: Mapping[str, bytes | None], snapshot: Snapshot, existing: set[str]) -> Iterator[str]:
    for path, data in files.items():
        if not (data and (kind := _kind(path))):
            continue
        try:
            fields = records.fields(data, kind)
        except WorkError as error:
            yield f"GB001 {path}: {error}"
            continue
        code, forms = FORMS[kind]
        yield from (f"{code} {path}: bad {key}" for key in forms if not re.fullmatch(forms[key], fields.get(key, "")))
        body = "".join("".join(body.split()) for _, body in BLOCK.findall(data.decode()))
        if sum(map(len, re.findall(r'"([^"]*)"', body))) > 0.3 * len(body):
            yield f"GB009 {path}: too much prose"
        if kind == "goal":
            for code, key in (("GB004", "lean"), ("GB008", "src")):
                if fields.get(key) not in existing and fields.get(key) not in files:
                    yield f"{code} {path}: {key} is not a file"
            for dep in re.findall(r"[^⟨⟩,\s]+", fields.get("deps", "")):
                if dep not in snapshot.goals:
                    yield f"GB007 {path}: unknown dependency {dep}"


def _kind(path: str) -> str | None:
    folder = path.rpartition("/")[0].rpartition("/")[2]
    return KINDS.get(folder) if path.endswith(".aisp") else None
