"""One worker's turn at one claimed goal: providers from the cheapest up, then a split or a demotion."""

import contextlib
from dataclasses import dataclass, field, replace
from enum import StrEnum

from swarmd.arms.parts import PREPARING_SECONDS, Parts, Work
from swarmd.arms.splitting import checked_split
from swarmd.arms.workspaces import lean_workspace
from swarmd.errors import Outage, WorkError
from swarmd.lean import house_rules
from swarmd.lean.project import Project, Statement
from swarmd.pool import selection
from swarmd.pool.layouts import Provenance, new_run_id
from swarmd.pool.lean_text import Lemma, has_definitions, refuse_added_code
from swarmd.pool.records import Goal
from swarmd.pool.selection import Facts, GoalState, Prover
from swarmd.pool.statement import declared_name, statement_hash
from swarmd.providers import prompting
from swarmd.providers.base import LeanGoal, Task
from swarmd.providers.runner import Assignment, OverCap, Ran, Unavailable
from swarmd.publish.changes import Change, Decomposition, Demotion, Main, Proof
from swarmd.runtime.backoff import backoff
from swarmd.runtime.logs import log
from swarmd.runtime.secrets import for_publication
from swarmd.store import leases, runs
from swarmd.store.database import Transaction
from swarmd.store.leases import Lease
from swarmd.store.notes import goal_states, recompositions
from swarmd.store.spool import Proposal

MAX_DEPTH = 3
SPLIT_ATTEMPTS = 2
CLAIM_MARGIN = 120
SLACK_SECONDS = 2 * 3600  # for compiling imports and waiting for memory, beyond a stage's own time


class Verdict(StrEnum):
    PROVED = "proved"
    SPLIT = "split"
    FAILED = "failed"
    SKIPPED = "skipped"
    POSTPONED = "postponed"  # through no fault of the goal's


class ClaimLost(Exception):
    pass


@dataclass
class Attempt:
    parts: Parts
    work: Work
    goal: Goal
    project: Project
    state: GoalState
    lease: Lease
    statement: Statement = field(init=False)
    claim_expires: float = 0
    previous: Proposal | None = None  # the last output that was refused
    lemmas: list[Lemma] | None = None
    lessons: list[str] = field(default_factory=list)
    runs: int = 0
    seconds: float = 0

    async def check_goal(self) -> bool:
        """Whether the goal is worth claiming. If not, it is skipped until main changes it."""
        goal, project, snapshot = self.goal, self.project, self.project.snapshot
        self.stage("checking the goal")
        try:
            if goal.lean not in snapshot.blobs:
                raise WorkError(f"its file {goal.lean} is missing")
            source = await self.parts.reader.text(snapshot, goal.lean)
            self.statement = await project.statement(goal.id, source, goal.lean)
            declared_name(source)
            for path in (project.layout.module_path(goal.id), project.layout.index_path(statement_hash(source))):
                project.consulted.add(path)
                if entry := snapshot.index.get(path):
                    raise WorkError(f"its statement hash collides with that of {entry.goal}")
                if path in snapshot.blobs or path in snapshot.invalid:
                    raise WorkError(f"{path} exists already")
            if snapshot.has_house_rules:
                project.consulted.add(record := f"goals/{goal.id}.aisp")
                main = Main(self.parts.reader, snapshot, self.parts.agent, self.parts.clock.now())
                await main.check_hygiene(await self.parts.reader.files(snapshot, [record]))
                project.consulted.discard(record)  # a demotion changes it, and must not wipe what is known
                await house_rules.check_goal(project, self.statement, goal.id)
        except WorkError as error:
            log.warning("goal.skipped", message=f"Skipping {goal.id}: {error}")
            await self.remember(skipped=for_publication(str(error))[:1000])
            return False
        return True

    async def claim(self) -> None:
        if not (expires := await self.parts.claims.take(self.goal.id)):
            raise ClaimLost
        self.claim_expires = expires

    async def prove(self, facts: Facts) -> Verdict:
        parts, goal = self.parts, self.goal
        for proposal in (parts.runner.spool.get(Task.PROVE, goal.id), await self._recomposition()):
            if proposal and await self.judge(proposal):
                return Verdict.PROVED
        provers = facts.untried(self.state) if facts.now >= self.state.not_before else []
        is_complete = bool(provers)
        for prover in provers:
            try:
                if await self._turn(prover):
                    return Verdict.PROVED
            except Unavailable:
                is_complete = False
                continue
            except OverCap as error:
                await self.remember(error=str(error))
            # The last turn of a round is noted only with its conclusion, which a crash must not skip.
            if not (is_complete and prover is provers[-1]):
                await self.remember(tried=(*self.state.tried, prover.signature))
        return await self._conclude(facts) if is_complete else Verdict.POSTPONED

    async def _turn(self, prover: Prover) -> bool:
        allowed = 1 if prover.deterministic else self.parts.settings.prove.attempts
        while (failed := self.state.attempts.get(prover.name, 0)) < allowed:
            ran = await self._ask(prover.name, Task.PROVE, rung=failed)
            if ran.proposal.output and await self.judge(ran.proposal):
                return True
            if ran.outcome.ending.is_outage:
                continue  # the runner now refuses to start it, and that ends this turn
            if not ran.proposal.output:
                self.state = replace(self.state, error=ran.outcome.detail or "it wrote no proof")
                self.previous = replace(ran.proposal, output=self.previous.output if self.previous else "")
            if prover.deterministic:
                break
            await self.remember(attempts={**self.state.attempts, prover.name: failed + 1})
        return False

    async def _ask(self, provider: str, task: Task, rung: int) -> Ran:
        parts, project, goal, settings = self.parts, self.project, self.goal, self.parts.settings.prove
        seconds = min(settings.seconds, settings.claim_seconds - CLAIM_MARGIN)
        if self.lemmas is None:
            self.lemmas = await parts.catalogue.lemmas(project, self.statement.source, goal)
        is_built_in = parts.runner.providers[provider].is_built_in
        prompt, files = ("", []) if is_built_in else await self._briefing(task)
        self.stage("waiting for memory", PREPARING_SECONDS)
        output = project.layout.module_path(goal.id)
        # A program in the sandbox runs Lean by itself. The others go through the verifier, which is admitted there.
        runs_lean = parts.runner.providers[provider].runs_own_lean
        async with (
            lean_workspace(parts, project, output, files) as space,
            parts.lean.memory.admit(project.env.memory_mb) if runs_lean else contextlib.nullcontext(),
        ):
            self.stage(f"{provider} is trying to {task} it", seconds)
            await self._hold_on(seconds)
            about = {"SWARMD_GOAL_ID": goal.id, "SWARMD_GOAL_FILE": str(space.root / goal.lean)}
            assignment = Assignment(
                task,
                goal.id,
                replace(space, env={**space.env, **about}),
                prompt,
                seconds,
                rung,
                settings.model,
                settings.effort,
                check=self._objection if task is Task.PROVE else None,
                goal=LeanGoal(self.statement.source, project, self.lemmas),
            )
            ran = await parts.runner.run(provider, assignment)
        self.runs += not is_built_in
        self.seconds += ran.proposal.seconds
        return ran

    async def _hold_on(self, seconds: float) -> None:
        """Just before a run: the goal must still be ours, for as long as the run can take."""
        parts, goal = self.parts, self.goal
        if parts.clock.now() + seconds + CLAIM_MARGIN / 2 > self.claim_expires:
            await self.claim()
        if goal.id in (await parts.reader.current()).proofs:
            raise ClaimLost
        await parts.store.run(leases.require, self.lease)

    async def _briefing(self, task: Task) -> tuple[str, list[str]]:
        """The prompt, and the files that the workspace needs."""
        parts, project, goal, lemmas = self.parts, self.project, self.goal, self.lemmas or []
        if parts.settings.prove.lessons and not self.lessons:
            self.lessons = await parts.reader.lessons(project.snapshot, goal.id)
        sources = [self.statement.source, *(f"import {lemma.module}" for lemma in lemmas)]
        imports = await project.imports_of(sources, watch=False)
        prompt = prompting.render(
            task,
            parts.settings.prompts_dir,
            goal_id=goal.id,
            goal_path=goal.lean,
            goal=self.statement.source,
            module=project.layout.module(goal.id),
            output=project.layout.module_path(goal.id).removeprefix(project.layout.root),
            lean_version=project.env.toolchain.version,
            lemmas=lemmas,
            lessons=self.lessons,
            previous=self.previous.output[:20_000] if self.previous else "",
            errors=self.state.error if self.state.attempts or self.state.rounds or self.previous else "",
            recompose=project.snapshot.subs_proved(goal.id),
            house_rules=project.snapshot.has_house_rules,
        )
        return prompt, [goal.lean, *imports.paths.values()]

    async def _objection(self, proof: str) -> str | None:
        try:
            refuse_added_code(self.statement.source, proof)
            compiled = await self.project.verify(self.statement, proof)
            if self.project.snapshot.has_house_rules:
                await house_rules.check_proof(self.project, self.statement, proof, compiled)
        except WorkError as error:
            return str(error)
        return None

    async def judge(self, proposal: Proposal) -> bool:
        """Verifies a proposed proof. A sound one is stored, then published."""
        goal, project = self.goal, self.project
        self.stage("verifying")
        if objection := await self._objection(proposal.output):
            log.info("proof.refused", message=f"Refused a proof of {goal.id}: {objection[:300]}", run=proposal.run_id)
            self.previous, self.state = proposal, replace(self.state, error=objection)
            await self.parts.store.run(runs.judge, proposal.run_id, "refused", objection)
            self.parts.runner.spool.drop(Task.PROVE, goal.id)
            return False
        source, inputs = self.statement.source, (goal.lean, *project.consulted)
        proof = Proof(
            goal.id,
            proposal.output,
            declared_name(source),
            statement_hash(source),
            project.layout,
            await self._provenance(proposal),
            inputs,
            project.snapshot.fingerprint(inputs),
        )

        def keep(tx: Transaction) -> int:
            leases.require(tx, self.lease)  # else it stays in the spool, to be judged again under a new one
            runs.judge(tx, proposal.run_id, "proved")
            goal_states.drop(tx, goal.id)
            recompositions.drop(tx, goal.id)
            return proof.store(tx)

        entry = await self.parts.store.run(keep)
        self.parts.runner.spool.drop(Task.PROVE, goal.id)
        log.info("goal.proved", message=f"Proved {goal.id} with {proposal.provider}.", run=proposal.run_id)
        await self._publish(entry)
        return True

    async def _conclude(self, facts: Facts) -> Verdict:
        """Every provider has had its turn. Only a model's failure says anything about the goal."""
        parts, goal = self.parts, self.goal
        failed = [prover.name for prover in facts.provers if self.state.attempts.get(prover.name)]
        change: Change | None = None
        recomposition = ""
        if failed:
            last = self.previous if self.previous and self.previous.provider in failed else None
            by = await self._provenance(last or Proposal("", failed[-1], ""))
            by, error = replace(by, run_id=new_run_id(by.ended)), self.state.error
            if split := await self._split(failed[-1]):
                change, recomposition = Decomposition(goal.id, tuple(split[0]), by, error), split[1]
            elif not parts.settings.fork.upstream:
                change = Demotion(goal.id, by, error)
            self.state = replace(self.state, error=error)
        rounds = self.state.rounds + 1 if failed else facts.max_rounds
        self._advance(
            tried=tuple(prover.signature for prover in facts.provers if prover.deterministic or not failed),
            attempts={},
            rounds=rounds if failed else self.state.rounds,
            not_before=parts.clock.now() + backoff(rounds, 1800, 86400) if failed else 0,
            demoted=self.state.demoted + (selection.DEMOTION if failed and change is None else 0),
        )

        def keep(tx: Transaction) -> int | None:
            leases.require(tx, self.lease)
            goal_states.put(tx, goal.id, self.state)
            if recomposition:
                recompositions.put(tx, goal.id, recomposition)
            return change.store(tx) if change else None

        entry = await parts.store.run(keep)
        parts.runner.spool.drop(Task.DECOMPOSE, goal.id)
        log.info("goal.failed", message=f"Could not prove {goal.id}: {self.state.error[:300]}")
        if entry:
            await self._publish(entry)
        return Verdict.SPLIT if recomposition else Verdict.FAILED

    async def _split(self, provider: str) -> tuple[list[str], str] | None:
        parts, goal = self.parts, self.goal
        is_splittable = goal.depth < MAX_DEPTH and goal.id not in self.project.snapshot.subs
        if not (parts.settings.prove.decompose and is_splittable) or has_definitions(self.statement.source):
            return None
        for _ in range(SPLIT_ATTEMPTS):
            try:
                kept = parts.runner.spool.get(Task.DECOMPOSE, goal.id)
                proposal = kept or (await self._ask(provider, Task.DECOMPOSE, rung=100)).proposal
            except OverCap:
                return None
            if not proposal.output:
                return None
            self.stage("checking a split")
            try:
                taken = await parts.catalogue.taken(parts.reader.snapshot)
                return await checked_split(self.project, self.statement, goal, taken, proposal.output)
            except WorkError as error:
                log.info("split.refused", message=f"Refused a split of {goal.id}: {error}"[:400], run=proposal.run_id)
                self.previous, self.state = proposal, replace(self.state, error=str(error))
                await parts.store.run(runs.judge, proposal.run_id, "refused", str(error))
                parts.runner.spool.drop(Task.DECOMPOSE, goal.id)
        return None

    async def _recomposition(self) -> Proposal | None:
        if not self.project.snapshot.subs_proved(self.goal.id):
            return None
        source = await self.parts.store.run(recompositions.get, self.goal.id)
        return Proposal(new_run_id(self.parts.clock.now()), "recomposition", source) if source else None

    async def _publish(self, entry: int) -> None:
        self.stage("publishing", PREPARING_SECONDS)
        with contextlib.suppress(Outage):  # it is stored, and the dispatch arm goes on trying
            await self.parts.courier.send(entry)

    async def _provenance(self, proposal: Proposal) -> Provenance:
        return Provenance(
            proposal.run_id,
            (await self.parts.door.credit()).solver,
            self.parts.agent,
            proposal.provider,
            self.parts.clock.now(),
            round(self.seconds or proposal.seconds),
            max(1, self.runs),
            len(self.lessons),
            proposal.model,
            proposal.effort,
        )

    def stage(self, stage: str, seconds: float = 0) -> None:
        self.work.stage = stage
        self.work.due = self.parts.clock.monotonic() + seconds + SLACK_SECONDS

    def _advance(self, **changes: object) -> None:
        inputs = tuple(sorted(self.project.consulted))
        fingerprint = selection.fingerprint(self.project.snapshot, self.goal, inputs)
        self.state = replace(self.state, inputs=inputs, fingerprint=fingerprint, **changes)  # type: ignore[arg-type]

    async def remember(self, **changes: object) -> None:
        self._advance(**changes)
        await self.parts.store.run(goal_states.put, self.goal.id, self.state)
