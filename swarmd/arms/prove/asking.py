"""One run of a provider on a goal: its prompt and its workspace."""

from functools import partial

from swarmd.arms.parts import PREPARING_SECONDS
from swarmd.arms.prove.attempt import CLAIM_MARGIN, Attempt
from swarmd.arms.prove.judging import objection
from swarmd.arms.workspaces import lean_workspace
from swarmd.lean.meaning import imported_definitions
from swarmd.providers import prompting
from swarmd.providers.base import Assignment, LeanGoal, Task
from swarmd.providers.runner import Ran


async def ask(attempt: Attempt, name: str, task: Task, rung: int) -> Ran:
    parts, project, goal, settings = attempt.parts, attempt.project, attempt.goal, attempt.parts.settings.prove
    provider, seconds = parts.runner.providers[name], min(settings.seconds, settings.claim_seconds - CLAIM_MARGIN)
    attempt.work.enter("gathering what the provider needs", PREPARING_SECONDS)
    prompt, files = ("", []) if provider.is_built_in else await _briefing(attempt, task)
    attempt.work.enter("waiting for memory", PREPARING_SECONDS)
    async with lean_workspace(parts, project, name, project.layout.module_path(goal.id), files, goal) as space:
        attempt.work.enter(f"{name} is trying to {task} it", seconds)
        await attempt.hold_on(seconds)
        assignment = Assignment(
            task,
            goal.id,
            space,
            prompt,
            seconds,
            rung,
            settings.model,
            settings.effort,
            check=partial(objection, attempt) if task is Task.PROVE else None,
            goal=LeanGoal(project, attempt.statement, attempt.lemmas),
        )
        ran = await parts.runner.run(name, assignment)
    attempt.runs += not provider.is_built_in
    attempt.seconds += ran.proposal.seconds
    return ran


async def _briefing(attempt: Attempt, task: Task) -> tuple[str, list[str]]:
    """The prompt, and the files that the workspace needs."""
    parts, project, goal, state = attempt.parts, attempt.project, attempt.goal, attempt.state
    lemmas, previous = await attempt.lemmas(), attempt.previous
    if parts.settings.prove.lessons and not attempt.lessons:
        attempt.lessons = await parts.reader.lessons(project.snapshot, goal.id)
    sources = [attempt.statement.source, *(f"import {lemma.module}" for lemma in lemmas)]
    imports = await project.modules.imports_of(sources, watch=False)
    prompt = prompting.render(
        task,
        parts.settings.prompts_dir,
        goal_id=goal.id,
        goal_path=goal.lean,
        goal=attempt.statement.source,
        module=project.layout.module(goal.id),
        output=project.layout.module_path(goal.id).removeprefix(project.layout.root),
        lean_version=project.env.toolchain.version,
        definitions=await imported_definitions(project, attempt.statement),
        lemmas=lemmas,
        lessons=attempt.lessons,
        previous=previous.output[:20_000] if previous else "",
        errors=state.error if state.attempts or state.rounds or previous else "",
        recompose=project.snapshot.subs_proved(goal.id),
        house_rules=project.snapshot.has_house_rules,
    )
    return prompt, [goal.lean, *imports.paths.values()]
