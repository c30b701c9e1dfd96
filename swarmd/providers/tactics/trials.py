"""Try many tactic scripts on one statement in one Lean process, against a wall clock."""

import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from textwrap import indent

import anyio

from swarmd.errors import WorkError
from swarmd.lean.messages import Message, Scratchpad
from swarmd.pool.lean_text import header, with_imports
from swarmd.providers.tactics.goal import Goal

AXIOMS = {"propext", "Classical.choice", "Quot.sound"}
IMPORT_SECONDS = 600
# Ends most hopeless attempts after a second or two, which is cheaper than a new process.
HEARTBEATS = 20_000
# Lean buffers what it writes to a pipe. This pushes out the messages before it.
FLUSH = f'#print "{" " * 8192}"\n'


class Unusable(WorkError):
    """Lean did not get as far as the first attempt."""


class Verdict(Enum):
    PROVED = auto()
    FAILED = auto()
    SLOW = auto()
    DIED = auto()


@dataclass(frozen=True)
class Trial:
    script: str
    verdict: Verdict
    messages: tuple[Message, ...] = ()  # about the script and the goal's definitions

    @property
    def suggestion(self) -> str | None:
        """What `exact?` found."""
        found = (re.match(r"Try this:\s*(?:\[apply\])?(.*)", said.text, re.DOTALL) for said in self.messages)
        return next((" ".join(match[1].split()) for match in found if match), None)


@dataclass
class _Sheet:
    """A module of attempts. Each stage ends in a command that prints, on a known line."""

    parts: list[str] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)

    def add(self, text: str, report: str = '#print "ready"') -> None:
        start = self.ends[-1] + 2 if self.ends else 1
        self.ends.append(start + text.count("\n") + 1)
        self.parts.append(f"{text}\n{report}\n{FLUSH}")


def _sheet(goal: Goal, scripts: Sequence[str], imports: Sequence[str]) -> _Sheet:
    preamble = with_imports(goal.preamble, list(imports))
    body = header(preamble).end
    sheet = _Sheet()
    sheet.add(preamble[:body])
    # A name with a leading underscore is hidden from `exact?`, so no attempt leans on a failed one.
    theorem = f"{goal.options}theorem {goal.theorem.name}"
    sheet.add(
        f"set_option Elab.async false\n{preamble[body:]}\n{theorem}._statement{goal.signature} := sorry\n"
        f"set_option maxHeartbeats {HEARTBEATS}"
    )
    for number, script in enumerate(scripts):
        # Failing quietly spares Lean the printing of goals, and it gives up on a file after 100 errors.
        # The `sorry` keyword would silence a linter that the published proof has to satisfy.
        sheet.add(
            f"{theorem}._try{number}{goal.signature} := by\n"
            f"  try\n{indent(script, '    ')}\n  all_goals exact sorryAx _ true",
            f"#print axioms {goal.theorem.name}._try{number}",
        )
    return sheet


async def _listen(stream: AsyncIterator[Message], end: int, seconds: float) -> tuple[Verdict, list[Message]]:
    """How the stage that reports on line `end` went, and what Lean said about it."""
    heard = []
    with anyio.move_on_after(seconds):
        async for message in stream:
            heard.append(message)
            if message.line == end:
                axioms = re.findall(r"[^\s,\[\]]+", message.text.partition("depends on axioms:")[2])
                sound = AXIOMS.issuperset(axioms) and all(said.severity != "error" for said in heard)
                return Verdict.PROVED if sound else Verdict.FAILED, heard
        return Verdict.DIED, heard
    return Verdict.SLOW, heard


def _require(verdict: Verdict, heard: list[Message]) -> None:
    if verdict is not Verdict.PROVED:
        errors = (f"the statement does not elaborate: {m.text}" for m in heard if m.severity == "error")
        ending = "died" if verdict is Verdict.DIED else "ran out of time"
        raise Unusable(next(errors, f"Lean {ending} before it had read the statement"))


def winner(trials: Sequence[Trial]) -> Trial | None:
    return next((trial for trial in trials if trial.verdict is Verdict.PROVED), None)


@dataclass
class Trials:
    """`seconds` is what is left for all runs together. The clock stands still while Lean imports."""

    pad: Scratchpad
    seconds: float

    async def run(
        self, goal: Goal, scripts: Sequence[str], patience: float, imports: Sequence[str] = ()
    ) -> list[Trial]:
        """Try the scripts in order, each for at most `patience` seconds, until one proves the goal."""
        trials: list[Trial] = []
        while len(trials) < len(scripts) and self.seconds > 0 and not winner(trials):
            trials += await self._in_one_process(goal, scripts[len(trials) :], patience, imports)
        return trials

    async def _in_one_process(
        self, goal: Goal, scripts: Sequence[str], patience: float, imports: Sequence[str]
    ) -> list[Trial]:
        sheet = _sheet(goal, scripts, imports)
        trials: list[Trial] = []
        async with self.pad.elaborate("".join(sheet.parts)) as stream:
            _require(*await _listen(stream, sheet.ends[0], IMPORT_SECONDS))
            deadline = anyio.current_time() + self.seconds
            try:
                verdict, shared = await _listen(stream, sheet.ends[1], self.seconds)
                if verdict is Verdict.SLOW:
                    return []
                _require(verdict, shared)
                for script, end in zip(scripts, sheet.ends[2:], strict=True):
                    verdict, heard = await _listen(stream, end, min(patience, deadline - anyio.current_time()))
                    about_script = [said for said in heard if said.line != end - 1]
                    trials.append(Trial(script, verdict, (*shared, *about_script)))
                    if verdict is not Verdict.FAILED:
                        break
            finally:
                self.seconds = deadline - anyio.current_time()
        return trials
