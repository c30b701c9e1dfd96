"""From a provider's answer to the module that is published. Code writes that module, and the verifier judges it.

An answer may be a whole module, the theorem alone, or just the tactics. The module is the goal file's own text with
the answer's proof in it. Only where that fails is more of the answer's wording tried: its statement, then all of it.
"""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

import anyio

from swarmd.errors import WorkError
from swarmd.lean import splice
from swarmd.lean.header import with_imports
from swarmd.lean.modules import header_of
from swarmd.lean.project import Project, Statement, refuse_any
from swarmd.lean.reading import Kind, LeanCommand
from swarmd.lean.text import Edit, LeanFile

Judge = Callable[[str], Awaitable[str]]  # gives the module as it is accepted, or raises `WorkError`


@dataclass(frozen=True)
class Answer:
    """A provider's text, as Lean parses it where the goal's theorem stands."""

    file: LeanFile
    goal: LeanFile
    further_imports: list[str]
    is_script: bool  # it was bare tactics, and `file` is the goal file with them in it
    has_the_goals_imports: bool

    @property
    def has_reworded_a_definition(self) -> bool:
        reworded = (each for each in self.file.commands if each.original is not None and not each.is_copied)
        return any(command.kind is not Kind.THEOREM for command in reworded)

    @property
    def left_out(self) -> list[LeanCommand]:
        """The goal file's commands that it does not have."""
        restated = {command.original for command in self.file.commands}
        return [command for index, command in enumerate(self.goal.commands) if index not in restated]

    @property
    def may_stand_alone(self) -> bool:
        """Whether it could be a whole module, and one that differs from what splicing makes of it."""
        if self.is_script:
            return False
        if self.file.outline.errors:  # it may not parse only under the goal's notation
            return True
        if any(command.kind is Kind.THEOREM and command.declarations[-1].has_sorry for command in self.left_out):
            return False
        return bool(self.left_out) or self.has_reworded_a_definition or not self.has_the_goals_imports


async def sound_module(project: Project, goal: Statement, answer: str, assumed: Mapping[str, str] = {}) -> str:
    """A module that proves the goal by this answer. Raises `WorkError` with a reason that says what to mend."""

    async def judge(module: str) -> str:
        await project.verify(goal, module, assumed)
        return module

    return await first_accepted(project, goal, answer, assumed, judge)


async def parse_answer(project: Project, goal: Statement, text: str, assumed: Mapping[str, str] = {}) -> Answer:
    """Parses an answer, and runs none of it. Bare tactics are first put into the goal file."""
    header = await header_of(text)
    further = await _further_imports(project, goal, header.imports)
    home = goal.theorem.name
    async with project.session(goal.module, with_imports(goal.source, further), assumed) as session:
        file, goal_file = await session.outline(text, goal.source, home=home)
        if is_script := splice.is_script(file):
            script = await anyio.to_thread.run_sync(splice.bare_script, text[header.end :])
            text = await anyio.to_thread.run_sync(splice.with_tactics, goal.file, home, script)
            file, _ = await session.outline(text, goal.source, home=home)
    has_the_goals_imports = set(header.imports) >= set((await header_of(goal.source)).imports)
    return Answer(file, goal_file, further, is_script, has_the_goals_imports)


async def _further_imports(project: Project, goal: Statement, wanted: tuple[str, ...]) -> list[str]:
    """Those of the answer's imports that would add something to the goal's."""
    present = set((await header_of(goal.source)).imports)
    if not (further := [module for module in dict.fromkeys(wanted) if module not in present]):
        return []
    async with project.session(goal.module, goal.source) as session:
        return await session.not_imported(further)


async def first_accepted(project: Project, goal: Statement, text: str, assumed: Mapping[str, str], judge: Judge) -> str:
    answer = await parse_answer(project, goal, text, assumed)
    try:
        return await _spliced(goal, answer, judge)
    except WorkError as error:
        refusal = error
    if answer.may_stand_alone:
        try:
            return await _whole(project, goal, text, assumed, judge)
        except WorkError:
            if answer.has_reworded_a_definition:
                raise  # this names the definition, where the goal's own text only fails to fit the proof
    raise refusal


async def _whole(project: Project, goal: Statement, text: str, assumed: Mapping[str, str], judge: Judge) -> str:
    """The answer as it stands, but for its helpers, which become private."""
    async with project.session(goal.module, text, assumed) as session:
        whole, _ = await session.outline(text, goal.source)
    refuse_any(whole.errors)
    return await judge(await anyio.to_thread.run_sync(splice.with_private_helpers, whole))


async def _spliced(goal: Statement, answer: Answer, judge: Judge) -> str:
    *earlier, last = await anyio.to_thread.run_sync(_splicings, goal, answer)
    for module in earlier:
        with contextlib.suppress(WorkError):
            return await judge(module)
    return await judge(last)


async def spliced_modules(project: Project, goal: Statement, text: str) -> list[str]:
    """The modules that an answer is tried as, none of them judged yet."""
    return await anyio.to_thread.run_sync(_splicings, goal, await parse_answer(project, goal, text))


async def runnable_module(project: Project, goal: Statement, text: str) -> str:
    """A provider's text as a module that can be run. A whole one stays as it is, and so keeps its line numbers."""
    answer = await parse_answer(project, goal, text)
    if answer.has_the_goals_imports and not answer.is_script and not answer.left_out:
        return text
    refuse_any(answer.file.errors)
    if splice.proofs_in(answer.file, answer.goal, {goal.theorem.name}):
        return (await anyio.to_thread.run_sync(_splicings, goal, answer))[-1]
    if (await header_of(text)).imports:
        return text
    theorem, _ = goal.file.find(goal.theorem.name)  # a few commands, to be read where the theorem stands
    return goal.file.edited([Edit.replace(theorem.span, text)])


def _splicings(goal: Statement, answer: Answer) -> list[str]:
    """The goal file with the answer's proof, and then, if that differs, with its wording of the theorem too."""
    names = {each.name for each in goal.reading.theorems}
    proofs = splice.proofs_in(answer.file, answer.goal, names)
    refuse_any(answer.file.errors)
    refuse_any(splice.objections(answer.file))
    if not proofs:
        raise WorkError(f"the module does not declare the theorem `{goal.theorem.name}`; keep its name and namespace")
    wordings = [False] if all(command.has_same_statement for command in proofs) else [False, True]
    modules = (splice.spliced(answer.goal, answer.file, names, takes_statement) for takes_statement in wordings)
    return [with_imports(module, answer.further_imports) for module in modules]
