"""What a swarm repository's own checks ask of a proof, beyond being sound. Other repositories ask nothing."""

import re
import unicodedata

from swarmd.errors import WorkError
from swarmd.lean.compiler import MAX_FEEDBACK, Compiled
from swarmd.lean.project import Project, Statement
from swarmd.pool.lean_text import header
from swarmd.pool.statement import closed_type, theorem_name

FORBIDDEN = re.compile(r"\b(?:sorry|admit|sorryAx|native_decide|axiom|unsafe|implemented_by|extern)\b")
AUTO_IMPLICIT = re.compile(r"set_option\s+(?:autoImplicit|relaxedAutoImplicit)\s+true")


async def check_goal(project: Project, goal: Statement, goal_id: str) -> None:
    """Some goals cannot pass whatever their proof, and nothing should be spent on those."""
    if not project.snapshot.has_house_rules:
        return
    if found := FORBIDDEN.search(goal_id):
        raise WorkError(f"house rule: its index entry would hold the forbidden word `{found[0]}`")
    if not project.layout.root:
        await _bind(project, goal, goal.source)


async def check_proof(project: Project, goal: Statement, proof: str, compiled: Compiled) -> None:
    if not project.snapshot.has_house_rules:
        return
    if found := FORBIDDEN.search(proof):
        raise WorkError(f"house rule: the word `{found[0]}` may not appear in the module, even in a comment")
    if AUTO_IMPLICIT.search(unicodedata.normalize("NFC", proof)):
        raise WorkError("house rule: the module may not switch on auto-bound implicits")
    warnings = compiled.warnings
    if not warnings and not project.layout.root:  # a suite's checks build no binding module
        warnings = (await _bind(project, goal, proof)).warnings
    if warnings:
        raise WorkError("house rule: the build must have no warnings:\n" + "\n".join(warnings)[:MAX_FEEDBACK])


async def _bind(project: Project, goal: Statement, module_source: str) -> Compiled:
    """The repository restates the goal's type as text in a module that imports the proof."""
    module, name = goal.compiled.module, theorem_name(goal.source)
    lines = [
        *(f"import {each}" for each in (*header(goal.source).imports, module)),
        *re.findall(r"^open .*", goal.source, re.MULTILINE),
        "set_option linter.unusedVariables false in",
        f"theorem {name}_binding_check : {closed_type(goal.source)} := {name}",
    ]
    try:
        return await project.compile("Binding", "\n".join(lines) + "\n", {module: module_source})
    except WorkError as error:
        raise WorkError(f"house rule: the binding module `{lines[-1]}` must compile: {error}") from None
