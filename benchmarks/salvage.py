"""How many damaged proofs are mended with no model. The damage is synthetic, and seeded.

$CORPUS names goals that `tactics` leaves open, as its own benchmark writes them, and $PUBLISHED_PROOFS a checkout of
unsorry that has their proofs. Where there are fewer proofs than cases, each is damaged in several ways.
"""

import contextlib
import itertools
import os
import random
import re
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from benchmarks.corpus import corpora
from benchmarks.projects import mathlib_project
from benchmarks.table import Row
from swarmd.config.settings import ProveSettings
from swarmd.errors import WorkError
from swarmd.lean.answers import sound_module
from swarmd.lean.cuts import Cutter, StepInBlock
from swarmd.lean.layout import camel
from swarmd.lean.text import Edit, SourceText
from swarmd.proving.salvage import Salvager
from swarmd.runtime.tasks import in_parallel
from tests.support.mathlib import HAS_MATHLIB, published_library

CASES = int(os.environ.get("CASES", 200))
LEMMA = re.compile(rb"(?<![\w.])(?:[A-Z]\w+\.)+[a-z]\w*_\w+|(?<![\w.])[a-z]+(?:_[a-z]+){2,}")
CLOSERS = ["rfl", "omega", "linarith", "simp", "norm_num", "ring", "positivity", "assumption"]


async def measure():
    if not (HAS_MATHLIB and corpora() and os.environ.get("PUBLISHED_PROOFS")):
        return [Row("Salvage", "not measured", "set MATHLIB_PROJECT, CORPUS and PUBLISHED_PROOFS")]
    library = published_library(Path(os.environ["PUBLISHED_PROOFS"]))
    goals = [goal for goals in corpora().values() for goal in goals]
    async with mathlib_project(library) as project:
        found = await in_parallel(partial(sound_proof, project, library), goals, at_once=os.process_cpu_count())
        proofs = [each for each in found if each]
        cases = zip(range(CASES), itertools.cycle(proofs))
        outcomes = Counter(await in_parallel(partial(attempt, project), cases, at_once=os.process_cpu_count()))
    ours = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    what = f"{CASES} damaged copies of {min(CASES, len(proofs))} proofs that `tactics` cannot find"
    return [Row(what, ours, "", "half recovered", outcomes["recovered"] >= CASES / 2)]


async def sound_proof(project, library, goal):
    with contextlib.suppress(WorkError, KeyError):
        statement = await project.read_goal(goal["id"], goal["lean"])
        module = await sound_module(project, statement, library[f"library/Unsorry/{camel(goal['id'])}.lean"])
        return statement, module
    return None


async def attempt(project, case):
    seed, (statement, module) = case
    chance = random.Random(seed)
    async with project.session(statement.module, module) as session:
        cutter = Cutter(SourceText(module), await session.dissect(module))
        for _ in range(20):  # damage that does no harm is drawn again
            damaged = damage(cutter, chance)
            if (await session.dissect(damaged)).faults:
                break
        else:
            return "could not be damaged"
    sketch = await Salvager(project, statement, ProveSettings().salvage_seconds).salvage(damaged)
    outcome = "left a sketch" if sketch else "lost"
    if sketch and not sketch.goals:
        with contextlib.suppress(WorkError):
            outcome = await sound_module(project, statement, sketch.module) and "recovered"
    print(seed, statement.module, outcome, file=sys.stderr)
    return outcome


def damage(cutter, chance):
    """The proof with one to three of these: a wrong lemma name, a dropped step, a closer that fails."""
    edits = []
    for _ in range(chance.randint(1, 3)):
        options = list(chance.choice([wrong_names, dropped_steps, wrong_closers])(cutter, chance))
        options = [new for new in options if all(new.stop < old.start or old.stop < new.start for old in edits)]
        edits += chance.sample(options, min(1, len(options)))
    return cutter.file.edited(edits)


def wrong_names(cutter, chance):
    for found in LEMMA.finditer(cutter.file.data):
        if any(found.start() in proof for proof in cutter.found.proofs):
            *words, last = found[0].decode().split("_")
            wrong = [[*words, last, "of_le"], [*words, f"{last}s"], [*words[:-1], last, words[-1].rpartition(".")[2]]]
            yield Edit(found.start(), found.end(), "_".join(chance.choice(wrong[: 2 + (len(words) > 1)])))


def dropped_steps(cutter, _chance):
    places = (StepInBlock(block, index) for block in cutter.found.blocks for index in range(len(block)))
    return filter(None, (place.removal() for place in places))


def wrong_closers(cutter, chance):
    for block in cutter.found.blocks:
        if "\n" not in cutter.file.text(block[-1].span):
            yield Edit.replace(block[-1].span, chance.choice(CLOSERS))
