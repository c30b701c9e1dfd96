"""Ways to cut what fails out of an unfinished proof, leaving `sorry` for what is then missing. No I/O.

It cuts only where Lean has said that a step, a proof or an item of a list stands.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from swarmd.lean.reading import Dissection, Fault, ProofStep, Span
from swarmd.lean.text import Edit, SourceText

UNKNOWN_NAME = re.compile(r"[Uu]nknown (?:identifier|constant) [`'](\S+)[`']")
TURNSTILE = "⊢"


@dataclass(frozen=True)
class Cut:
    edit: Edit
    # It is a guess, to be kept only if the file then has no error up to this place, counted before the edit.
    must_reach: int | None = None

    def has_worked(self, start: int, after: Dissection) -> bool:
        if self.must_reach is None:
            return True
        stop = self.must_reach + len(self.edit.text.encode()) - (self.edit.stop - self.edit.start)
        return not any(start <= fault.offset < stop and not is_unfinished(fault) for fault in after.faults)


def is_unfinished(fault: Fault) -> bool:
    """Whether it says only that a block has ended with goals left."""
    return fault.text.startswith("unsolved goals")


@dataclass(frozen=True)
class StepInBlock:
    """A step, within its block."""

    block: Sequence[ProofStep]
    index: int

    @property
    def step(self) -> ProofStep:
        return self.block[self.index]

    @property
    def rest(self) -> Span:
        """From this step to the end of the block."""
        return Span(start=self.step.span.start, stop=self.block[-1].span.stop)

    @property
    def following(self) -> Span:
        """The next step, or this one if it is the last."""
        return self.block[min(self.index + 1, len(self.block) - 1)].span

    def removal(self) -> Edit | None:
        """The edit that drops the step, unless it is the block's only one."""
        span = self.step.span
        if self.step is not self.block[-1]:
            return Edit(span.start, self.following.start, "")
        return Edit(self.block[self.index - 1].span.stop, span.stop, "") if self.index else None


@dataclass(frozen=True)
class Cutter:
    file: SourceText
    found: Dissection

    def places(self, offset: int) -> list[StepInBlock]:
        """The steps that have this place in them, the innermost first."""
        found = (StepInBlock(block, index) for block in self.found.blocks for index in range(len(block)))
        return sorted((place for place in found if offset in place.step.span), key=lambda place: place.step.span.size)

    def unknown_name(self, fault: Fault) -> Span | None:
        """Where the name stands that the error does not know."""
        named = UNKNOWN_NAME.search(fault.text)
        if not named:
            return None
        for name in (named[1], named[1].rpartition(".")[2]):
            start = self.file.data.find(name.encode(), fault.offset, fault.offset + len(named[1].encode()) + 1)
            if start >= 0:
                return Span(start=start, stop=start + len(name.encode()))
        return None

    def cuts(self, fault: Fault, names: Sequence[str] = ()) -> Iterator[Cut]:
        """The ways to deal with an error, those that keep most first. `names` may stand for one that is unknown."""
        place = next(iter(self.places(fault.offset)), None)
        proof = min((each for each in self.found.proofs if fault.offset in each), key=lambda s: s.size, default=None)
        if is_unfinished(fault) and (block := self._block_opened_at(fault.offset, place)):
            yield Cut(self._finishing(block, fault.text.count(TURNSTILE)))
            return
        is_in_term = proof is not None and (place is None or proof.size < place.step.span.size)
        around = proof if is_in_term or place is None else place.step.span
        if around is None:  # in a statement or a definition
            yield from (Cut(Edit.replace(each, "")) for each in self.found.commands if fault.offset in each)
            return
        if name := self.unknown_name(fault):
            yield from (Cut(Edit.replace(name, other), around.stop) for other in names)
        yield from (Cut(edit, around.stop) for edit in self._without_item(fault.offset))
        if is_in_term and self.file.text(around) != "sorry":
            yield Cut(Edit.replace(around, "sorry"))
        elif place:
            yield from self._on_a_step(place)

    def start_of(self, fault: Fault) -> int:
        """Where the step with this error starts."""
        return next((place.step.span.start for place in self.places(fault.offset)), fault.offset)

    def wider_cuts(self, hole: Span) -> Iterator[Edit]:
        """For a hole that stays open: dropping the claim that it is in, or giving up the steps that led to it."""
        places = self.places(hole.start)
        for place in places:
            if self._is_claim(place) and (edit := place.removal()):
                yield edit
                break
        for place in places:
            earlier = (StepInBlock(place.block, index) for index in reversed(range(place.index + 1)))
            for each in earlier:
                if each.step.span != hole and not self._is_claim(each):
                    yield Edit.replace(each.rest, "sorry")

    def _is_claim(self, place: StepInBlock) -> bool:
        return self.file.text(place.step.span).startswith("have")

    def _on_a_step(self, place: StepInBlock) -> Iterator[Cut]:
        span, is_last = place.step.span, place.step is place.block[-1]
        is_hole = self.file.text(span) == "sorry"
        if (edit := place.removal()) and (is_hole or not is_last):
            yield Cut(edit, None if is_hole else place.following.stop)
        if place.step.first_half:
            yield Cut(Edit.replace(span, self.file.text(place.step.first_half)), span.stop)
        if not is_last:
            yield Cut(Edit.replace(span, "sorry"), place.following.stop)
        if not is_hole:
            yield Cut(Edit.replace(place.rest, "sorry"))
        else:  # a `sorry` that is alone, and wrong: there is no goal for its block
            outer = self.places(span.start)[1:2]
            yield from (Cut(edit) for each in outer if (edit := each.removal()))

    def _without_item(self, offset: int) -> Iterator[Edit]:
        for items in self.found.lists:
            for index in (index for index, item in enumerate(items) if offset in item):
                if index:
                    yield Edit(items[index - 1].stop, items[index].stop, "")
                else:
                    yield Edit(items[0].start, items[1].start if items[1:] else items[0].stop, "")

    def _block_opened_at(self, offset: int, place: StepInBlock | None) -> Sequence[ProofStep] | None:
        """The block that starts after the `by`, the dot or the case at this place."""
        later = (block for block in self.found.blocks if block[0].span.start > offset)
        block = min(later, key=lambda each: each[0].span.start, default=None)
        return block if block and (place is None or block[0].span.start in place.step.span) else None

    def _finishing(self, block: Sequence[ProofStep], goals: int) -> Edit:
        column = len(self.file.line_before(block[0].span.start))
        return Edit.insert(block[-1].span.stop, f"\n{' ' * column}sorry" * max(1, goals))


def without_line(source: str, number: int) -> str | None:
    """The text with `sorry` for a line that does not parse, and for those that go on from it. None: it is no step."""
    lines = source.split("\n")
    line = lines[number - 1] if 0 < number <= len(lines) else ""
    opening = re.match(r"( +(?:· )*)(?:have\b.*?:= by )?", line)
    if not opening or line[opening.end() :].strip() in ("", "sorry"):
        return None
    depth = len(opening[1])
    stop = number
    while stop < len(lines) and (not lines[stop][: depth + 1].strip()) and any(map(str.strip, lines[stop:])):
        stop += 1
    return "\n".join([*lines[: number - 1], f"{opening[0]}sorry", *lines[stop:]])
