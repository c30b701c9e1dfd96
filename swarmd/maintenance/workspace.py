"""Where an agent works on a job: a checkout in the sandbox.

The checkouts lie outside the scratch folder, so that an agent's edits outlive a crash as its answer in the spool does.
"""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import anyio

from swarmd.config import LiveSettings
from swarmd.git.checkout import Checkout
from swarmd.git.mirror import Mirror
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.results import BadAnswer, Shape, parse_result
from swarmd.maintenance.validation import Revision, Validator
from swarmd.providers import prompting
from swarmd.providers.base import Assignment, Task, Workspace
from swarmd.providers.registry import Providers
from swarmd.providers.runner import Runner
from swarmd.runtime.digest import key_of
from swarmd.runtime.files import remove_tree
from swarmd.store.spool import Spool

TASKS = (Task.REVIEW, Task.REPAIR)


@dataclass(frozen=True)
class AgentRequest:
    task: Task
    revision: Revision
    round: object  # tells this question from any other that the same attempt asks about the same commit
    facts: Mapping[str, object]  # for the prompt's template


@dataclass(frozen=True, kw_only=True)
class JobWorkspace:
    settings: LiveSettings
    spool: Spool
    mirror: Mirror
    providers: Providers
    runner: Runner
    validator: Validator

    async def ask[S: Shape](self, context: JobContext, request: AgentRequest, shape: type[S]) -> S:
        """Runs the agent and returns its answer, unless that was paid for already and is still in the spool."""
        subject, receipt = context.job.subject, self._receipt(context, request)
        kept = await self.spool.get(request.task, subject) if receipt.exists() else None
        return parse_result(shape, kept.output if kept else await self._run(context, request, shape))

    async def edits(self, context: JobContext, request: AgentRequest) -> bytes:
        """What the agent changed in the files while it answered `request`, as a patch."""
        output = self._receipt(context, request).read_text("utf-8")
        return await Checkout(self._folder(context.job.subject)).edits(self.providers.sandbox, leaving_out=output)

    def unjudged(self) -> set[str]:
        """The subjects that have a paid answer in the spool."""
        return {subject for task in TASKS for subject in self.spool.subjects(task)}

    async def clear(self, subject: str) -> None:
        for task in TASKS:
            self.spool.drop(task, subject)
        folder = self._folder(subject)
        if folder.exists():
            await anyio.to_thread.run_sync(remove_tree, folder)

    async def clear_all_but(self, subjects: Collection[str]) -> None:
        """Clears what other subjects have left. No step may be starting meanwhile."""
        for subject in self.unjudged().difference(subjects):
            await self.clear(subject)
        for folder in set(self._root.glob("*")) - {self._folder(subject) for subject in subjects}:
            await anyio.to_thread.run_sync(remove_tree, folder)

    async def _run(self, context: JobContext, request: AgentRequest, shape: type[Shape]) -> str:
        rules, job, revision = self.settings.maintain, context.job, request.revision
        await self.clear(job.subject)
        tools = await self.validator.tools(context, revision)
        checkout = Checkout(self._folder(job.subject))
        await checkout.create(self.mirror, revision.commit, revision.base)
        output = f"swarmd-result-{os.urandom(6).hex()}.json"  # a name under which no pull request can plant a verdict
        self._receipt(context, request).write_text(output, "utf-8")
        prompts_dir = self.settings.current.prompts_dir
        prompt = prompting.render(request.task, prompts_dir, job=job, rules=rules, output=output, **request.facts)
        context.show_stage(f"asking {rules.provider} to {request.task}", rules.seconds)
        async with self.runner.workspace(output) as scratch:
            assignment = Assignment(
                request.task,
                job.subject,
                Workspace(checkout.root, checkout.root / output, scratch.private, tools.readable, tools.env),
                prompt,
                rules.seconds,
                rung=context.entry.attempts,
                schema=shape.model_json_schema(),
            )
            result = await self.runner.run(rules.provider, assignment)
        if not result.proposal.output:
            raise BadAnswer("the agent gave no result", result.outcome.detail or "it wrote nothing")
        return result.proposal.output

    def _receipt(self, context: JobContext, request: AgentRequest) -> Path:
        """A file that says which question the checkout and the spool's answer are for. It holds the answer's name."""
        entry = context.entry
        key = key_of(entry.id, entry.attempts, request.task, request.revision.commit, request.round)
        return self._folder(entry.job.subject) / key

    @property
    def _root(self) -> Path:
        return self.settings.current.state_dir.resolve() / "checkouts"

    def _folder(self, subject: str) -> Path:
        return self._root / key_of(subject)
