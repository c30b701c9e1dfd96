"""One round on one claimed goal: the answers that it brings, and what is learnt from each that is refused."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from swarmd.config import LiveSettings
from swarmd.core.repo_view import RepoView
from swarmd.core.workers import PREPARING_SECONDS
from swarmd.errors import WorkError
from swarmd.goals.source import CheckedSplit, Problem
from swarmd.landing.drafting import orphans
from swarmd.providers.base import Task
from swarmd.providers.registry import Providers
from swarmd.providers.runner import OverCap, RunResult, Unavailable
from swarmd.proving import retry_policy
from swarmd.proving.asking import GoalAsker, Question
from swarmd.proving.goal_states import GoalStates, Recalled
from swarmd.proving.held_goal import HeldGoal
from swarmd.proving.judging import AnswerJudge
from swarmd.proving.retry_policy import GoalState, Prover
from swarmd.proving.selection import SelectionFacts
from swarmd.runtime.logs import log
from swarmd.store import runs
from swarmd.store.database import Store
from swarmd.store.runs import new_run_id
from swarmd.store.spool import Proposal, Spool

SPLIT_ATTEMPTS = 2
TOP_RUNG = 100


@dataclass(frozen=True)
class Effort:
    """What a round has taken so far."""

    paid_runs: int = 0
    seconds: float = 0
    lessons: Sequence[str] = ()  # from earlier runs on main, as shown in its prompts


@dataclass(kw_only=True)
class Round:
    settings: LiveSettings
    store: Store
    spool: Spool
    view: RepoView
    providers: Providers
    states: GoalStates
    asker: GoalAsker
    held: HeldGoal
    problem: Problem
    facts: SelectionFacts
    state: GoalState
    effort: Effort = field(default_factory=Effort)
    last_refused: Proposal | None = None
    is_complete: bool = False  # every prover has had its turn

    @cached_property
    def judge(self) -> AnswerJudge:
        seconds = self.settings.current.prove.salvage_seconds
        return AnswerJudge(self.held.id, self.problem, self.held.project, self.store, seconds)

    async def answers(self, recalled: Recalled) -> AsyncGenerator[Proposal]:
        """Yields the answers that are kept from before, and then asks the provers, from the cheapest up.

        The caller stops at the first that it accepts. So whatever follows a `yield` here deals with a refused one.
        """
        for proposal in await self._kept_answers(recalled):
            yield proposal
        if recalled.orphan:  # another statement has its id now
            await self.store.run(orphans.drop, self.held.id)
        provers = self._provers_due()
        has_skipped_one = False
        for prover in provers:
            try:
                while self._may_ask(prover):
                    run = await self._ask(prover.name, Task.PROVE, rung=retry_policy.failed_runs(self.state, prover))
                    if run.proposal.output:
                        yield run.proposal
                    if run.outcome.ending.is_outage:
                        continue  # it does not count. The runner now refuses the prover, which ends this turn
                    await self._note_failed_run(prover, run)
                    if prover.deterministic or not run.outcome.is_attempt:  # asking again would end the same way
                        break
            except Unavailable:
                has_skipped_one = True
                continue
            except OverCap as error:
                await self._save(replace(self.state, error=str(error)))
            # The last turn of a round is stored only with the round's conclusion, which a crash must not skip.
            if has_skipped_one or prover is not provers[-1]:
                await self._save(retry_policy.after_turn(self.state, prover))
        self.is_complete = bool(provers) and not has_skipped_one

    async def refuse(self, task: Task, proposal: Proposal, reason: str) -> None:
        """Records a refused answer and the reason, so that the next prompt can show them."""
        self.last_refused = proposal
        self.state = replace(self.state, error=reason)
        await self.store.run(runs.judge, proposal.run_id, "refused", reason)
        self.spool.drop(task, self.held.id)

    @property
    def failed_models(self) -> list[str]:
        """The provers whose failure in this round says something about the goal."""
        return [prover.name for prover in self.facts.provers if retry_policy.failed_runs(self.state, prover)]

    async def find_split(self, provider: str) -> CheckedSplit | None:
        """Asks the provider to split the goal, and returns the first split that passes."""
        if not (self.settings.current.prove.decompose and self.problem.can_split):
            return None
        for _ in range(SPLIT_ATTEMPTS):
            proposal = await self._next_split(provider)
            if proposal is None:
                return None
            self.held.work.enter("checking a split", PREPARING_SECONDS)
            try:
                return await self.problem.check_split(proposal.output, self.view.snapshot)
            except WorkError as error:
                message = f"Refused a split of {self.held.id}: {error}"
                log.info("split.refused", message=message[:400], run=proposal.run_id)
                await self.refuse(Task.DECOMPOSE, proposal, str(error))
        return None

    async def _next_split(self, provider: str) -> Proposal | None:
        if kept := await self.spool.get(Task.DECOMPOSE, self.held.id):
            return kept
        try:
            run = await self._ask(provider, Task.DECOMPOSE, TOP_RUNG)
        except OverCap as error:
            log.warning("split.unpaid", message=f"Not asking for a split of {self.held.id}: {error}.")
            return None
        return run.proposal if run.proposal.output else None

    async def _kept_answers(self, recalled: Recalled) -> list[Proposal]:
        """The answers that cost nothing: one in the spool, an orphaned proof, and a proof from the sub-goals."""
        kept = [await self.spool.get(Task.PROVE, self.held.id), recalled.orphan]
        if recalled.recomposition and self.held.snapshot.subs_proved(self.held.id):
            kept.append(Proposal(new_run_id(self.facts.now), "recomposition", recalled.recomposition))
        return [proposal for proposal in kept if proposal]

    def _provers_due(self) -> list[Prover]:
        if self.facts.now < self.state.not_before:  # it was chosen only for what is kept
            return []
        return retry_policy.yet_to_try(self.facts.provers, self.state, self.facts.max_rounds)

    def _may_ask(self, prover: Prover) -> bool:
        allowed = 1 if prover.deterministic else self.settings.current.prove.attempts
        return retry_policy.failed_runs(self.state, prover) < allowed

    async def _ask(self, provider: str, task: Task, rung: int) -> RunResult:
        is_paid = not self.providers[provider].is_built_in
        if is_paid and self.settings.current.prove.lessons and not self.effort.lessons:
            self.effort = replace(self.effort, lessons=await self.problem.lessons())
        has_failed_before = self.state.attempts or self.state.rounds or self.last_refused
        previous = self.last_refused.output if self.last_refused else ""
        errors = self.state.error if has_failed_before else ""
        sketch = await self.judge.best_sketch() if is_paid else None
        if sketch and (not previous or self.judge.has_left_a_sketch(previous)):  # it has what matters of them
            previous, errors = "", ""
        question = Question(provider, task, rung, previous, errors, self.effort.lessons, sketch)
        run = await self.asker.ask(self.held, self.judge, question)
        effort = self.effort
        self.effort = replace(
            effort, paid_runs=effort.paid_runs + is_paid, seconds=effort.seconds + run.proposal.seconds
        )
        return run

    async def _note_failed_run(self, prover: Prover, run: RunResult) -> None:
        if not run.proposal.output:
            self.state = replace(self.state, error=run.outcome.detail or "it wrote no proof")
            earlier_output = self.last_refused.output if self.last_refused else ""
            self.last_refused = replace(run.proposal, output=earlier_output)
        if run.outcome.is_attempt and not prover.deterministic:
            await self._save(retry_policy.after_failed_run(self.state, prover))

    async def _save(self, state: GoalState) -> None:
        self.state = self.held.stamped(state)
        await self.states.save(self.held.id, self.state, self.held.lease)
