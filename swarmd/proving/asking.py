"""One run of a provider on a goal: its prompt and its workspace."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from swarmd.config import LiveSettings
from swarmd.core.lean_workspaces import LeanWork, LeanWorkspaces, help_facts
from swarmd.core.workers import PREPARING_SECONDS
from swarmd.goals.source import Briefing, Problem
from swarmd.providers import prompting
from swarmd.providers.base import Assignment, LeanGoal, Task
from swarmd.providers.registry import Providers
from swarmd.providers.runner import Runner, RunResult
from swarmd.proving.claims import CLAIM_MARGIN, ClaimKeeper
from swarmd.proving.held_goal import HeldGoal
from swarmd.proving.judging import AnswerJudge
from swarmd.proving.sketch import Sketch

MAX_PREVIOUS = 20_000  # characters of a refused answer that the next prompt shows


@dataclass(frozen=True)
class Question:
    provider: str
    task: Task
    rung: int  # on the provider's ladder of effort
    previous: str = ""  # the last answer that was refused
    errors: str = ""  # and why
    lessons: Sequence[str] = ()
    sketch: Sketch | None = None


@dataclass(frozen=True, kw_only=True)
class GoalAsker:
    settings: LiveSettings
    providers: Providers
    runner: Runner
    workspaces: LeanWorkspaces
    claims: ClaimKeeper

    async def ask(self, held: HeldGoal, judge: AnswerJudge, question: Question) -> RunResult:
        """Runs the provider once.

        Raises `Unavailable` or `OverCap` where it cannot, and `ClaimLost` where it must not.
        """
        settings, provider, problem = self.settings.current.prove, self.providers[question.provider], judge.problem
        is_proof = question.task is Task.PROVE
        check = (
            partial(judge.verified, may_mend=False) if is_proof else partial(problem.check_split, main=held.snapshot)
        )
        prompt, work = (
            "",
            LeanWork(problem.output, goal=problem.statement, check=check, env={"SWARMD_GOAL_ID": held.id}),
        )
        if not provider.is_built_in:
            held.work.enter("gathering what the provider needs", PREPARING_SECONDS)
            briefing = await problem.briefing()
            prompt = self._prompt(held, problem, briefing, question)
            work = replace(work, files=briefing.files, compiled=briefing.compiled)
        held.work.enter("waiting for memory", PREPARING_SECONDS)
        async with self.workspaces.open(held.project, provider, work) as workspace:
            held.work.enter(f"{provider.name} is trying to {question.task} it", self._seconds)
            await self.claims.confirm(held.id, held.lease, self._seconds)
            assignment = Assignment(
                question.task,
                held.id,
                workspace,
                prompt,
                self._seconds,
                question.rung,
                settings.model,
                settings.effort,
                judge=judge.judgement if is_proof else None,
                goal=LeanGoal(held.project, problem.statement, problem.lemmas),
            )
            return await self.runner.run(provider.name, assignment)

    @property
    def _seconds(self) -> float:
        """How long a run may take."""
        settings = self.settings.current.prove
        return min(settings.seconds, settings.claim_seconds - CLAIM_MARGIN)

    def _prompt(self, held: HeldGoal, problem: Problem, briefing: Briefing, question: Question) -> str:
        provider = self.providers[question.provider]
        return prompting.render(
            provider.prompt_name(question.task),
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
            sketch=question.sketch and question.sketch.offered()[: 2 * MAX_PREVIOUS],
            house_rules=briefing.has_house_rules,
            **help_facts(held.project, provider, self._seconds, can_check=True),
        )
