"""One run of a provider on a goal: its prompt and its workspace."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from swarmd.config import LiveSettings
from swarmd.core.lean_workspaces import LeanWorkspaces
from swarmd.core.workers import PREPARING_SECONDS
from swarmd.errors import WorkError
from swarmd.goals.source import Briefing, Problem
from swarmd.providers import prompting
from swarmd.providers.base import Assignment, LeanGoal, Task
from swarmd.providers.registry import Providers
from swarmd.providers.runner import Runner, RunResult
from swarmd.proving.claims import CLAIM_MARGIN, ClaimKeeper
from swarmd.proving.held_goal import HeldGoal

MAX_PREVIOUS = 20_000  # characters of a refused answer that the next prompt shows


@dataclass(frozen=True)
class Question:
    provider: str
    task: Task
    rung: int  # on the provider's ladder of effort
    previous: str = ""  # the last answer that was refused
    errors: str = ""  # and why
    lessons: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class GoalAsker:
    settings: LiveSettings
    providers: Providers
    runner: Runner
    workspaces: LeanWorkspaces
    claims: ClaimKeeper

    async def ask(self, held: HeldGoal, problem: Problem, question: Question) -> RunResult:
        """Runs the provider once.

        Raises `Unavailable` or `OverCap` where it cannot, and `ClaimLost` where it must not.
        """
        settings, provider = self.settings.current.prove, self.providers[question.provider]
        seconds = min(settings.seconds, settings.claim_seconds - CLAIM_MARGIN)
        prompt, files = "", list[str]()
        if not provider.is_built_in:
            held.work.enter("gathering what the provider needs", PREPARING_SECONDS)
            briefing = await problem.briefing()
            prompt, files = self._prompt(held, problem, briefing, question), list(briefing.files)
        held.work.enter("waiting for memory", PREPARING_SECONDS)
        async with self.workspaces.open(held.project, provider, problem.output, files, held.goal) as workspace:
            held.work.enter(f"{provider.name} is trying to {question.task} it", seconds)
            await self.claims.confirm(held.id, held.lease, seconds)
            assignment = Assignment(
                question.task,
                held.id,
                workspace,
                prompt,
                seconds,
                question.rung,
                settings.model,
                settings.effort,
                check=partial(_objection, problem) if question.task is Task.PROVE else None,
                goal=LeanGoal(held.project, problem.statement, problem.lemmas),
            )
            return await self.runner.run(provider.name, assignment)

    def _prompt(self, held: HeldGoal, problem: Problem, briefing: Briefing, question: Question) -> str:
        return prompting.render(
            question.task,
            self.settings.current.prompts_dir,
            goal_id=held.id,
            goal_path=held.goal.lean,
            goal=problem.statement.source,
            module=problem.statement.module,
            output=problem.output.removeprefix(held.project.layout.root),
            lean_version=held.project.env.toolchain.version,
            definitions=briefing.definitions,
            lemmas=briefing.lemmas,
            lessons=question.lessons,
            previous=question.previous[:MAX_PREVIOUS],
            errors=question.errors,
            recompose=held.snapshot.subs_proved(held.id),
            house_rules=briefing.has_house_rules,
        )


async def _objection(problem: Problem, answer: str) -> str | None:
    """Why this answer would be refused, if it would."""
    try:
        await problem.verify(answer)
    except WorkError as error:
        return str(error)
    return None
