"""Looks for a proof of each `sorry` of a file, and writes those that it finds in their places."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from swarmd.lean.reading import Dissection, Hole, ProofStep, Span
from swarmd.lean.text import Edit, SourceText
from swarmd.tactics.moves import MOST_COST
from swarmd.tactics.proof_text import indented
from swarmd.tactics.search import Search
from swarmd.tactics.trials import State, Trials, Unusable

QUICK_COST = 3.6  # every hole gets the moves up to this before any gets the dearer ones
MAX_HOLES = 40

HoleKey = tuple[str, ...]


def key_of_hole(hole: Hole) -> HoleKey:
    return hole.goal, *hole.context


@dataclass
class HoleProver:
    """It remembers each goal that it has met, so a file can be edited and given to it again at little cost."""

    trials: Trials
    patience: float
    note: Callable[[str], None] = lambda _line: None
    proofs: dict[HoleKey, str] = field(default_factory=dict)
    _searches: dict[HoleKey, Search] = field(default_factory=dict)

    async def prove_each(self, source: str, found: Dissection, most_cost: float = MOST_COST) -> list[Hole]:
        """Gives the holes that stay open."""
        with contextlib.suppress(Unusable):
            for cost in sorted({min(QUICK_COST, most_cost), most_cost}):
                for position, hole in enumerate(found.holes[:MAX_HOLES]):
                    await self._prove(State(source, position), key_of_hole(hole), cost, len(self.open_in(found)))
        return self.open_in(found)

    def open_in(self, found: Dissection) -> list[Hole]:
        return [hole for hole in found.holes if key_of_hole(hole) not in self.proofs]

    def filled(self, source: str, found: Dissection) -> str:
        return filled(SourceText(source), found, self.proofs)

    async def _prove(self, state: State, key: HoleKey, most_cost: float, sharing: int) -> None:
        """Gives the hole its share of the time that is left."""
        budget = self.trials.budget
        if key in self.proofs or budget.seconds <= 0:
            return
        if key not in self._searches:
            self._searches[key] = Search(self.trials, self.patience, note=self.note)
            await self._searches[key].start(state)
        if proof := await self._searches[key].run(
            most_cost, keeping=budget.seconds * (1 - 1 / sharing if most_cost == MOST_COST else 0.7)
        ):
            self.proofs[key] = proof


def filled(file: SourceText, found: Dissection, proofs: Mapping[HoleKey, str]) -> str:
    """The file with each proof in its hole."""
    by_span: defaultdict[Span, list[Hole]] = defaultdict(list)  # Lean comes to `all_goals sorry` once for each goal
    for hole in found.holes:
        by_span[hole.span].append(hole)
    edits = []
    for span, holes in by_span.items():
        if all(key_of_hole(hole) in proofs for hole in holes):
            script = _any_of(list(dict.fromkeys(proofs[key_of_hole(hole)] for hole in holes)))
            edits.append(Edit.replace(span, _in_place_of(holes[0], script, file, found)))
    return file.edited(edits)


def _any_of(scripts: Sequence[str]) -> str:
    if len(scripts) == 1:
        return scripts[0]
    return "\n".join(["solve", *(f"| {indented(script).lstrip()}" for script in scripts)])


def _in_place_of(hole: Hole, script: str, file: SourceText, found: Dissection) -> str:
    """The script, laid out so that it parses where the hole stands, and works on that goal alone."""
    before = file.line_before(hole.span.start)
    block = next((block for block in found.blocks if any(step.span == hole.span for step in block)), None)
    is_one_tactic = not any(mark in script for mark in ("\n", "<;>", "all_goals"))
    if hole.is_term:
        opening, closing = ("by ", "") if hole.span in found.proofs else ("(by ", ")")
    elif is_one_tactic or (block and _ends(block, hole, file)):
        opening, closing = "", ""
    elif block and not before.strip():  # other goals follow
        opening, closing = "· ", ""
    else:
        opening, closing = "(focus ", ")"
    return opening + indented(script, len(before) + len(opening)).lstrip() + closing


def _ends(block: Sequence[ProofStep], hole: Hole, file: SourceText) -> bool:
    """Whether the hole is the block's last step, in the block's own column, so that more steps can follow it."""
    column, first_column = (len(file.line_before(span.start)) for span in (hole.span, block[0].span))
    return block[-1].span == hole.span and column == first_column
