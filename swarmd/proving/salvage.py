"""Mends a refused proof with no model: keeps what compiles, cuts each failing step down to a hole, and fills the holes.

What comes of it is judged like any other answer. Where holes stay open, the sketch is for the next prompt.
"""

import contextlib
import difflib
import itertools
from dataclasses import dataclass
from functools import cached_property

from swarmd.errors import WorkError
from swarmd.lean.answers import parse_answer, spliced_modules
from swarmd.lean.cuts import Cutter, without_line
from swarmd.lean.project import Project, Statement
from swarmd.lean.reading import Dissection, Fault
from swarmd.lean.text import Edit, SourceText
from swarmd.proving.sketch import Sketch
from swarmd.runtime.digest import key_of
from swarmd.tactics.holes import QUICK_COST, HoleProver, key_of_hole
from swarmd.tactics.prover import MOVES_IN_A_SEARCH, with_linters_off
from swarmd.tactics.trials import Budget, Trials, Unusable

MAX_UNPARSED = 6  # lines
MAX_CUTS = 30
MAX_NAMES = 4  # that are tried for one that is unknown
MAX_WIDER_CUTS = 5  # for each hole


@dataclass(frozen=True)
class Compiling:
    """A module that has no errors, though it may have holes."""

    source: str
    found: Dissection


@dataclass(frozen=True)
class Salvager:
    project: Project
    goal: Statement
    seconds: float

    async def salvage(self, answer: str) -> Sketch | None:
        """None where nothing of the answer can be kept."""
        with contextlib.suppress(WorkError):
            modules = await spliced_modules(self.project, self.goal, await self._parsing(answer))
            for module in modules:
                await self.project.screen(self.goal, module)  # only what passes may be run
            async with Trials.on(self.project, self.goal.module, modules[0], Budget(self.seconds)) as trials:
                errors = [len((await trials.dissect(module, self._for_running)).faults) for module in modules]
                cut = await self._cut(trials, modules[errors.index(min(errors))])
                if self._keeps_something(cut):
                    return await self._filled(trials, cut)
        return None

    async def _parsing(self, text: str) -> str:
        """The answer with `sorry` for each line that does not parse, and the kernel for each native computation."""
        answer = await parse_answer(self.project, self.goal, text)
        for _ in range(MAX_UNPARSED):
            errors = answer.file.outline.errors
            if not errors:
                break
            # What is missing from one line is often noticed only on the next.
            lines = (without_line(answer.file.source, errors[0].line - back) for back in (0, 1, 2))
            tries = [await parse_answer(self.project, self.goal, each) for each in lines if each]
            if not tries:
                break
            answer = max(tries, key=lambda each: min((error.line for error in each.file.outline.errors), default=10**9))
        file, native = answer.file, b"native_decide"
        offsets = {objection.offset for command in file.commands for objection in command.objections}
        at_native = (offset for offset in offsets if file.data.startswith(native, offset))
        return file.edited(Edit(offset, offset + len(native), "decide +kernel") for offset in at_native)

    async def _cut(self, trials: Trials, source: str) -> Compiling:
        """Deals with one error after another until there is none. Raises `Unusable` if it cannot."""
        for _ in range(MAX_CUTS):
            found = await trials.dissect(source, self._for_running)
            if not found.faults:
                return Compiling(source, found)
            source = await self._past(trials, Cutter(SourceText(source), found), found.faults[0])
        raise Unusable("it has too many errors")

    async def _past(self, trials: Trials, cutter: Cutter, fault: Fault) -> str:
        """The file after the first cut that gets past this error."""
        for cut in cutter.cuts(fault, await self._names_for(trials, cutter, fault)):
            source = cutter.file.edited([cut.edit])
            if cut.has_worked(cutter.start_of(fault), await trials.dissect(source, self._for_running)):
                return source
        raise Unusable("its error cannot be cut out")

    @cached_property
    def _for_running(self) -> Budget:
        """The answer's own steps have a time of their own, so that a slow proof leaves the holes theirs."""
        return Budget(3 * self.seconds)

    @staticmethod
    async def _names_for(trials: Trials, cutter: Cutter, fault: Fault) -> list[str]:
        """Theorems that a name which Lean does not know may have been meant for."""
        span = cutter.unknown_name(fault)
        name = cutter.file.text(span) if span else ""
        if "_" not in name and "." not in name:  # it is a hypothesis that is missing
            return []
        return difflib.get_close_matches(name, await trials.names_like(name), MAX_NAMES)

    def _keeps_something(self, cut: Compiling) -> bool:
        """Whether it is more than the goal as it was. Else a proof would be none of the model's."""
        stated = {key_of_hole(hole) for hole in self.goal.reading.holes}
        has_helpers = len(cut.found.commands) > len(self.goal.file.commands)
        return has_helpers or {key_of_hole(hole) for hole in cut.found.holes} != stated

    async def _filled(self, trials: Trials, cut: Compiling) -> Sketch:
        prover = HoleProver(trials, self.seconds / MOVES_IN_A_SEARCH)
        if await prover.prove_each(cut.source, cut.found, QUICK_COST):
            with contextlib.suppress(Unusable):
                cut = await self._with_wider_cuts(prover, cut)
            await prover.prove_each(cut.source, cut.found)
        module = prover.filled(cut.source, cut.found)
        found = await trials.dissect(module, Budget(3 * self.seconds))
        if found.faults:
            module, found = cut.source, cut.found
        if not found.holes:
            module = with_linters_off(module, found.warnings)
        steps = sum(map(len, cut.found.blocks)) - len(cut.found.holes)
        return Sketch(module, tuple(hole.described() for hole in found.holes), steps, key_of(self.goal.source))

    async def _with_wider_cuts(self, prover: HoleProver, cut: Compiling) -> Compiling:
        """Gives up more of the proof wherever that leaves fewer holes open. It uses at most half of the time."""
        trials, tried = prover.trials, set[tuple[str, ...]]()
        kept_seconds = trials.budget.seconds / 2
        while hole := next((each for each in prover.open_in(cut.found) if key_of_hole(each) not in tried), None):
            tried.add(key_of_hole(hole))
            file = SourceText(cut.source)
            for edit in itertools.islice(Cutter(file, cut.found).wider_cuts(hole.span), MAX_WIDER_CUTS):
                if trials.budget.seconds < kept_seconds:
                    return cut
                wider = await self._cut(trials, file.edited([edit]))
                if not self._keeps_something(wider):
                    continue
                if len(await prover.prove_each(wider.source, wider.found, QUICK_COST)) < len(prover.open_in(cut.found)):
                    cut = wider
                    break
        return cut
