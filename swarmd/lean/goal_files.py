"""Writes the goal files that come of a provider's text: a sourced goal, and the sub-goals of a split."""

from collections.abc import Iterable
from dataclasses import dataclass

from swarmd.errors import WorkError
from swarmd.lean.header import header
from swarmd.lean.project import Statement, refuse_any
from swarmd.lean.reading import Kind, LeanCommand
from swarmd.lean.text import Edit, LeanFile

MAX_SUBS = 8
# These bear only on how a proof is found, so a goal file has no use for them.
FOR_PROOFS = ("set_option", "attribute", "seal", "unseal")


@dataclass(frozen=True)
class SourcedFile:
    source: str
    is_proved: bool  # the candidate had a proof of it, with no `sorry` anywhere


@dataclass(frozen=True)
class SubGoalFile:
    name: str  # its theorem's
    source: str


def sourced_file(candidate: LeanFile, goal_id: str) -> SourcedFile:
    """Cuts a candidate down to its imports, scope commands, definitions and one theorem, with no comments."""
    refuse_any(candidate.outline.errors, "the goal does not compile: ")
    theorems = [each for each in candidate.commands if each.kind is Kind.THEOREM and len(each.declarations) == 1]
    if not theorems:
        raise WorkError("there is no theorem")
    wanted = goal_id.replace("-", "_")
    theorem = next((each for each in theorems if each.declarations[0].name.rpartition(".")[2] == wanted), theorems[-1])
    before, after = _around(candidate, theorem)
    # To drop an instance or a notation in silence would change what the statement means.
    shaping = [command for command in before if command.kind is not Kind.THEOREM]
    refuse_any(objection for command in shaping for objection in command.objections)
    if any(command.kind is Kind.INSTANCE for command in shaping):
        raise WorkError("a goal file holds only plain definitions and one theorem, and so no instance")
    plain = candidate.without_comments()
    kept = [each for each in shaping if each.kind is not Kind.REMARK and each.keyword not in FOR_PROOFS]
    parts = [*(plain.text(each.span) for each in kept), _stated(plain, theorem), *_closing(plain, after)]
    has_sorry = any(each.has_sorry for command in candidate.commands for each in command.declarations)
    return SourcedFile(_module(candidate.source, parts), is_proved=not has_sorry)


def is_splittable(goal: Statement) -> bool:
    """Whether the goal file declares nothing but theorems. Each sub-goal would repeat the rest, and clash."""
    return all(command.kind in (Kind.THEOREM, Kind.SCOPE, Kind.REMARK) for command in goal.file.commands)


def split_files(parent: Statement, proposal: LeanFile) -> tuple[list[SubGoalFile], str]:
    """The sub-goal files of a proposed split, each in the parent's scope, and the rest of the proposal."""
    lemmas = (each for each in proposal.commands if each.kind is Kind.THEOREM and each.original is None)
    subs = [each for each in lemmas if len(each.declarations) == 1 and each.declarations[0].has_sorry]
    if not 2 <= len(subs) <= MAX_SUBS:
        raise WorkError(f"a split needs 2 to {MAX_SUBS} theorems that end in `sorry`, not {len(subs)}")
    goal = parent.file
    theorem, _ = goal.find(parent.theorem.name)
    before, after = _around(goal, theorem)
    opening = [goal.text(command.span) for command in before if command.kind is Kind.SCOPE]
    opens = "".join(f"{goal.text(each.span)}\n" for each in theorem.prefixes if each.keyword == "open")
    plain = proposal.without_comments()
    files = []
    for sub in subs:
        source = _module(goal.source, [*opening, opens + _stated(plain, sub), *_closing(goal, after)])
        files.append(SubGoalFile(sub.declarations[0].name, source))
    return files, proposal.edited(Edit.replace(sub.span, "") for sub in subs)


def _around(file: LeanFile, command: LeanCommand) -> tuple[list[LeanCommand], list[LeanCommand]]:
    index = file.commands.index(command)
    return file.commands[:index], file.commands[index + 1 :]


def _stated(file: LeanFile, theorem: LeanCommand) -> str:
    """The theorem with no modifiers, and `sorry` for its proof."""
    prefixes = "".join(f"{file.text(each.span)}\n" for each in theorem.prefixes if each.keyword not in FOR_PROOFS)
    return f"{prefixes}theorem {file.text(theorem.declarations[0].statement)} := by\n  sorry"


def _closing(file: LeanFile, after: Iterable[LeanCommand]) -> list[str]:
    """The later commands that open or close a scope, so that those before the theorem are closed."""
    return [file.text(command.span) for command in after if command.keyword in ("namespace", "section", "end")]


def _module(source: str, parts: Iterable[str]) -> str:
    """A file with the header of `source` and these parts, each without its blank lines."""
    head = header(source)
    imports = "\n".join(f"import {module}" for module in head.imports) if head.is_plain else head.text
    tidied = (
        "\n".join(line.rstrip() for line in part.split("\n") if line.strip()).lstrip() for part in [imports, *parts]
    )
    return "\n\n".join(filter(None, tidied)) + "\n"
