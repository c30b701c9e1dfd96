"""Goals to measure on: JSON Lines of {"id", "lean"} in the files that $CORPUS names, with `:` between them."""

import hashlib
import json
import os
from pathlib import Path


def corpora():
    """Each file's name and goals. None is shipped."""
    paths = map(Path, filter(None, os.environ.get("CORPUS", "").split(":")))
    return {path.name: [json.loads(line) for line in path.read_text().splitlines() if line.strip()] for path in paths}


def needs_mathlib(goals):
    return any("import Mathlib" in goal["lean"] for goal in goals)


def is_held_out(goal):
    """Whether it is in the half that the methods were not designed on."""
    return hashlib.sha256(goal["id"].encode()).digest()[0] % 2 == 1
