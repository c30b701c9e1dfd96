"""From a provider's answer to the module that is published. Code writes that module, and the verifier judges it.

An answer may be a whole module, the theorem alone, or just the tactics. The module is the goal file's own text with
the answer's proof in it. Only where that fails is more of the answer's wording tried: its statement, then all of it.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

import anyio

from swarmd.errors import WorkError
from swarmd.lean import splice
from swarmd.lean.header import with_imports
from swarmd.lean.modules import header_of
from swarmd.lean.project import Project, Statement, refuse_any
from swarmd.lean.reading import Kind
from swarmd.lean.text import LeanFile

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
    def may_stand_alone(self) -> bool:
        """Whether it could be a whole module, and one that differs from what splicing makes of it."""
        if self.is_script:
            return False
        if self.file.outline.errors:  # it may not parse only under the goal's notation
            return True
        restated = {command.original for command in self.file.commands}
        left_out = [command for index, command in enumerate(self.goal.commands) if index not in restated]
        if any(command.kind is Kind.THEOREM and command.declarations[-1].has_sorry for command in left_out):
            return False
        return bool(left_out) or self.has_reworded_a_definition or not self.has_the_goals_imports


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
    refuse_any(whole.outline.errors)
    return await judge(await anyio.to_thread.run_sync(splice.with_private_helpers, whole))


async def _spliced(goal: Statement, answer: Answer, judge: Judge) -> str:
    """The goal file with the answer's proof, or else with its wording of the theorem too."""
    names = {each.name for each in goal.reading.theorems}
    proofs = splice.proofs_in(answer.file, answer.goal, names)

    def module(takes_statement: bool) -> str:
        return with_imports(splice.spliced(answer.goal, answer.file, names, takes_statement), answer.further_imports)

    refuse_any(answer.file.outline.errors)
    refuse_any(splice.objections(answer.file))
    if not proofs:
        raise WorkError(f"the module does not declare the theorem `{goal.theorem.name}`; keep its name and namespace")
    try:
        return await judge(await anyio.to_thread.run_sync(module, False))
    except WorkError:
        if all(command.has_same_statement for command in proofs):
            raise
    return await judge(await anyio.to_thread.run_sync(module, True))
