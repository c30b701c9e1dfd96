"""Puts the parts of a provider's answer into the goal file's own text. It only cuts where Lean has said to."""

import textwrap
from collections.abc import Collection, Iterator

from swarmd.lean.reading import Declaration, Kind, LeanCommand, Objection
from swarmd.lean.text import Edit, LeanFile

OPENINGS = (":= by", ":=")


def with_tactics(goal: LeanFile, name: str, script: str) -> str:
    """The goal file with this script as the whole proof of its theorem."""
    _, theorem = goal.find(name)
    body = textwrap.indent(textwrap.dedent(script).strip("\n").rstrip(), goal.indentation(theorem.proper.start) + "  ")
    return goal.edited([Edit(theorem.statement.stop, theorem.value.stop, f" := by\n{body}")])


def bare_script(answer: str) -> str:
    """Tactics without the `:= by` that may lead them. It becomes blanks, so that their columns stay."""
    for word in (":=", "by"):
        if answer.split(maxsplit=1)[:1] == [word]:
            answer = answer.replace(word, "  ", 1)
    return answer


def is_script(answer: LeanFile) -> bool:
    """Whether the answer is no list of commands, and so must be tactics."""
    has_names = any(each.name for command in answer.commands for each in command.declarations)
    return bool(answer.outline.errors) and not has_names


def objections(answer: LeanFile) -> Iterator[Objection]:
    """The objections to an answer. Where it restates the goal's declaration, its modifiers are not taken, and pass."""
    for command in answer.commands:
        yield from (command.objections if command.original is None else command.objections_beyond_modifiers)


def proofs_in(answer: LeanFile, goal: LeanFile, open_names: Collection[str]) -> list[LeanCommand]:
    """The commands of the answer that stand for the goal's open theorems."""
    restated = (command for command in answer.commands if command.original is not None)
    return [command for command in restated if _open_in(_original(command, goal), open_names)]


def spliced(goal: LeanFile, answer: LeanFile, open_names: Collection[str], takes_statement: bool = False) -> str:
    """The goal file with the answer's proofs in place of its own, and the answer's helpers made private.

    A helper goes before the goal's command that it stood before. With `takes_statement`, the theorem is worded as the
    answer words it, which a proof needs that has renamed its binders.
    """
    proofs = proofs_in(answer, goal, open_names)
    last = answer.commands.index(proofs[-1])
    latest_place = _original(proofs[-1], goal).span
    edits: dict[int, list[Edit]] = {}  # by the goal's command, in case an answer has one twice
    insertions: list[Edit] = []
    helpers: list[str] = []
    place = 0
    for command in answer.commands[: last + 1]:
        if command.original is None:
            if _is_taken(command):
                helpers.append(answer.text(command.span, _privatising(command)))
            continue
        original = _original(command, goal)
        place = min(max(place, original.span.start), latest_place.start)
        insertions += [Edit.insert(place, f"{helper}\n\n{goal.indentation(place)}") for helper in helpers]
        helpers = []
        if _open_in(original, open_names):
            edits[command.original] = list(_proving(goal, answer, command, open_names, takes_statement))
    for command in answer.commands[last + 1 :]:
        if command.keyword == "end" and not command.is_copied:  # it closes a section that a helper opened
            insertions.append(Edit.insert(latest_place.stop, f"\n\n{answer.text(command.span)}"))
    return goal.edited([*insertions, *(edit for each in edits.values() for edit in each)])


def with_private_helpers(module: LeanFile) -> str:
    """A whole module with its helpers made private, and without the commands that declare nothing."""
    edits: list[Edit] = []
    for command in module.commands:
        if command.original is None:
            edits += _privatising(command) if _is_taken(command) else [Edit.replace(command.span, "")]
    return module.edited(edits)


def _original(command: LeanCommand, goal: LeanFile) -> LeanCommand:
    assert command.original is not None
    return goal.commands[command.original]


def _open_in(command: LeanCommand, open_names: Collection[str]) -> list[Declaration]:
    return [each for each in command.declarations if each.name in open_names]


def _is_taken(command: LeanCommand) -> bool:
    return command.kind is not Kind.REMARK and not command.is_copied


def _privatising(command: LeanCommand) -> list[Edit]:
    return [Edit.replace(each.visibility, "private ") for each in command.declarations if not each.is_private]


def _proving(
    goal: LeanFile, answer: LeanFile, command: LeanCommand, open_names: Collection[str], takes_statement: bool
) -> Iterator[Edit]:
    """The edits that give the goal's command the proofs of the answer's."""
    original = _original(command, goal)
    for prefix in command.prefixes:
        if not prefix.is_copied:
            start = original.span.start
            yield Edit.insert(start, f"{answer.text(prefix.span)}\n{goal.indentation(start)}")
    for theirs, ours in zip(command.declarations, original.declarations, strict=False):
        if ours.name not in open_names:
            continue
        if takes_statement:
            yield Edit.replace(ours.proper, answer.text(theirs.proper))
        else:
            gap = _gap_before_proof(goal, ours, answer, theirs)
            yield Edit(ours.statement.stop, ours.value.stop, gap + answer.text(theirs.value))


def _gap_before_proof(goal: LeanFile, ours: Declaration, answer: LeanFile, theirs: Declaration) -> str:
    """A space, or a new line where the proof's later lines line up with its first, so that it keeps its column."""
    first_line, has_more, _ = answer.text(theirs.value).partition("\n")
    column = len(answer.line_before(theirs.value.start))
    has_moved = column != len(goal.line_before(ours.statement.stop)) + 1
    if has_moved and has_more and first_line.strip() not in OPENINGS:
        return "\n" + " " * column
    return " "
