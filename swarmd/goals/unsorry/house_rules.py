"""What a swarm repository's own checks ask of a proof, beyond being sound. Other repositories ask nothing.

Those checks search the text, so these do too: they foretell that swarm's verdict, and nothing else rests on them.
"""

import re
import unicodedata

import anyio

from swarmd.errors import WorkError
from swarmd.goals.unsorry.paths import has_house_rules
from swarmd.goals.unsorry.statement import closed_type, required_name
from swarmd.lean.answers import first_accepted
from swarmd.lean.compiler import Compiled
from swarmd.lean.header import header
from swarmd.lean.project import Project, Statement, refuse_any
from swarmd.lean.reading import Kind

FORBIDDEN = re.compile(r"\b(?:sorry|admit|sorryAx|native_decide|axiom|unsafe|implemented_by|extern)\b")
AUTO_IMPLICIT = re.compile(r"set_option\s++(?:autoImplicit|relaxedAutoImplicit)\s++true")


async def publishable_module(project: Project, goal: Statement, answer: str) -> str:
    """The module to publish for this answer: sound, and within the house rules. Raises `WorkError` with the reason."""

    async def judge(module: str) -> str:
        module = await without_forbidden_comments(project, goal, module)
        await check_proof(project, goal, module, await project.verify(goal, module))
        return module

    return await first_accepted(project, goal, answer, {}, judge)


def indexed_name(project: Project, goal: Statement) -> str:
    """The theorem's name for the index. The protocol takes that of the file's first theorem, up to any dot."""
    if not has_house_rules(project.tree):
        return goal.theorem.name
    first = next(command for command in goal.file.commands if command.kind is Kind.THEOREM)
    return required_name(goal.file.text(first.declarations[0].proper))


async def check_goal(project: Project, goal: Statement, goal_id: str) -> None:
    """Refuses a goal that cannot pass whatever its proof, so that nothing is spent on it."""
    if not has_house_rules(project.tree):
        return
    if found := FORBIDDEN.search(goal_id):
        raise WorkError(f"house rule: its index entry would hold the forbidden word `{found[0]}`")
    indexed_name(project, goal)
    if not project.layout.root:
        await _bind(project, goal, goal.source)


async def without_forbidden_comments(project: Project, goal: Statement, module: str) -> str:
    """The module less each comment that has a forbidden word. A goal file's own comments often do."""
    if not has_house_rules(project.tree):
        return module
    if not await anyio.to_thread.run_sync(lambda: FORBIDDEN.search(module)):
        return module
    file = await project.screen(goal, module)

    def stripped() -> str:
        lines = zip(module.split("\n"), file.without_comments(FORBIDDEN.search).source.split("\n"), strict=True)
        return "\n".join(old if new == old else new.rstrip() for old, new in lines if new == old or new.strip())

    return await anyio.to_thread.run_sync(stripped)


async def check_proof(project: Project, goal: Statement, proof: str, compiled: Compiled) -> None:
    if not has_house_rules(project.tree):
        return
    await anyio.to_thread.run_sync(_check_words, proof)
    warnings = compiled.warnings
    if not warnings and not project.layout.root:  # a suite's checks build no binding module
        warnings = (await _bind(project, goal, proof)).warnings
    refuse_any(warnings, "house rule: the build must have no warnings:\n")


def _check_words(proof: str) -> None:
    if found := FORBIDDEN.search(proof):
        raise WorkError(f"house rule: the word `{found[0]}` may not appear in the module")
    if AUTO_IMPLICIT.search(unicodedata.normalize("NFC", proof)):
        raise WorkError("house rule: the module may not switch on auto-bound implicits")


async def _bind(project: Project, goal: Statement, module_source: str) -> Compiled:
    """Compiles the module in which the repository imports a proof and restates the goal's type as text."""
    lines = await anyio.to_thread.run_sync(_binding, goal)
    try:
        return await project.modules.compile("Binding", "\n".join(lines) + "\n", {goal.module: module_source})
    except WorkError as error:
        raise WorkError(f"house rule: the binding module `{lines[-1][:1000]}` must compile: {error}") from None


def _binding(goal: Statement) -> list[str]:
    name = required_name(goal.source)
    return [
        *(f"import {each}" for each in (*header(goal.source).imports, goal.module)),
        *(line for line in goal.source.split("\n") if line.startswith("open ")),
        "set_option linter.unusedVariables false in",
        f"theorem {name}_binding_check : {closed_type(goal.source)} := {name}",
    ]
