"""Where an agent works and the operator's commands run: a checkout, in the sandbox."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import anyio

from swarmd.arms.maintain.turn import Turn
from swarmd.arms.parts import Parts
from swarmd.errors import Outage, WorkError
from swarmd.git.checkout import Checkout
from swarmd.jobs.results import S, parse_result
from swarmd.providers.base import Assignment, Task, Workspace
from swarmd.providers.prompting import render
from swarmd.runtime import cache
from swarmd.runtime.digest import key_of
from swarmd.runtime.files import remove_tree, scratch_folder, write_tree
from swarmd.runtime.process import MB, Command, Limits, run
from swarmd.runtime.programs import SYSTEM_PATH
from swarmd.runtime.sandbox import Access
from swarmd.runtime.secrets import redact

LOG_TAIL = 8000
DEPS = "deps"  # inside a cache entry, so that the set-up cannot reach the marker which the daemon writes there
TOOL_FOLDERS = ("bin", ".venv/bin", "node_modules/.bin")


class SetupFailed(WorkError):
    """Often a package registry's fault, which takes longer to pass than an agent's."""


def _folder(parts: Parts, subject: str) -> Path:
    """Outside the runner's scratch space, so that an agent's edits outlive a crash as its answer does."""
    return parts.settings.state_dir.resolve() / "checkouts" / key_of(subject)


async def clear(parts: Parts, subject: str) -> None:
    for task in (Task.REVIEW, Task.REPAIR):
        parts.runner.spool.drop(task, subject)
    if (folder := _folder(parts, subject)).exists():
        await anyio.to_thread.run_sync(remove_tree, folder)


def unjudged(parts: Parts) -> set[str]:
    return parts.runner.spool.subjects(Task.REVIEW) | parts.runner.spool.subjects(Task.REPAIR)


async def sweep(parts: Parts, keep: Iterable[str]) -> None:
    """Only while no turn is starting."""
    keep = set(keep)
    for subject in unjudged(parts) - keep:
        await clear(parts, subject)
    for folder in set(_folder(parts, "").parent.glob("*")) - {_folder(parts, subject) for subject in keep}:
        await anyio.to_thread.run_sync(remove_tree, folder)


@dataclass(frozen=True)
class Bench:
    turn: Turn
    commit: str
    base: str
    start: str = ""  # the commit before the agent's edits

    async def ask(self, task: Task, shape: type[S], round: object, **facts: object) -> tuple[S, Checkout, str]:
        """Runs the agent, unless this same `round` has its answer already. Also gives the answer's file name."""
        turn, parts, subject = self.turn, self.turn.parts, self.turn.job.subject
        checkout = Checkout(_folder(parts, subject))
        receipt = checkout.folder / key_of(turn.entry.id, turn.entry.attempts, task, self.commit, round)
        if receipt.exists() and (kept := parts.runner.spool.get(task, subject)):
            return parse_result(shape, kept.output), checkout, receipt.read_text("utf-8")
        await clear(parts, subject)
        readable, env, _ = await self._tools()
        await checkout.create(turn.branches.mirror, self.commit, self.base)
        output = f"swarmd-result-{os.urandom(6).hex()}.json"  # a name under which no pull request can plant a verdict
        receipt.write_text(output, "utf-8")
        prompt = render(task, parts.settings.prompts_dir, job=turn.job, rules=turn.rules, output=output, **facts)
        turn.stage(f"asking {turn.rules.provider} to {task}", turn.rules.seconds)
        async with parts.runner.workspace(output) as scratch:
            space = Workspace(checkout.root, checkout.root / output, scratch.private, readable, env)
            work = Assignment(task, subject, space, prompt, turn.rules.seconds, schema=shape.model_json_schema())
            ran = await parts.runner.run(turn.rules.provider, replace(work, rung=turn.entry.attempts))
        if not ran.proposal.output:
            raise WorkError(f"the agent gave no result: {ran.outcome.detail or 'it wrote nothing'}")
        return parse_result(shape, ran.proposal.output), checkout, output

    async def validate(self) -> str:
        """How the validation commands fail on a fresh checkout; empty when they pass."""
        turn = self.turn
        if not turn.rules.validation:
            return ""
        readable, env, failure = await self._tools()
        if failure:
            return failure
        async with scratch_folder(turn.parts.runner.scratch) as folder:
            await (checkout := Checkout(folder)).create(turn.branches.mirror, self.commit, self.base)
            for script in turn.rules.validation:
                turn.stage("validating", turn.rules.command_seconds)
                if failure := await self._shell(script, checkout.root, env, Access(readable, [checkout.root])):
                    return failure
        return ""

    async def _tools(self) -> tuple[list[Path], dict[str, str], str]:
        """Where the agent's own lock files fail the set-up, gives the tools from before them, and that failure."""
        try:
            return *await self._tools_at(self.commit), ""
        except SetupFailed as error:
            turn = self.turn
            edited = await turn.branches.modes(self.start or self.commit, self.commit)
            may_pass = turn.entry.attempts == 0 and turn.rules.attempts > 1  # so one wait comes before the blame
            if may_pass or edited.keys().isdisjoint(turn.rules.lock_files):
                raise
            return *await self._tools_at(self.start), str(error)

    async def _tools_at(self, commit: str) -> tuple[list[Path], dict[str, str]]:
        """The set-up command sees the lock files and nothing else, so its result depends only on its key."""
        rules, mirror = self.turn.rules, self.turn.branches.mirror

        def variables(entry: Path | None = None) -> dict[str, str]:
            path = [str(folder / inner) for folder in (entry, *rules.readable) if folder for inner in TOOL_FOLDERS]
            return {"PATH": ":".join([*path, SYSTEM_PATH])} | ({"SWARMD_DEPS": str(entry)} if entry else {})

        async def build(entry: Path) -> None:
            (deps := entry / DEPS).mkdir()
            write_tree(deps, locks)
            access = Access(rules.readable, [deps], network=True)
            if failure := await self._shell(rules.setup or "", deps, variables(deps), access):
                raise SetupFailed(f"the set-up command failed: {failure[-1000:]}")

        if not rules.setup:
            return list(rules.readable), variables()
        found = await mirror.read_many([f"{commit}:{name}" for name in rules.lock_files], 32 * MB)
        locks = {name: data for name, data in zip(rules.lock_files, found, strict=True) if isinstance(data, bytes)}
        key = key_of(DEPS, mirror.url, rules.setup, rules.readable, locks)
        self.turn.stage("setting up", 2 * rules.command_seconds)
        entry = await cache.ensure(self.turn.parts.lean.cache_root / "environments" / key, build)
        return [*rules.readable, entry / DEPS], variables(entry / DEPS)

    async def _shell(self, script: str, folder: Path, env: dict[str, str], access: Access) -> str:
        command = self.turn.parts.runner.sandbox.wrap(
            Command(["sh", "-c", f"exec 2>&1\n{script}"], env, folder), access
        )
        result = await run(command, Limits(self.turn.rules.command_seconds, output=LOG_TAIL))
        if result.stderr.startswith(b"bwrap: "):
            raise Outage(f"the sandbox cannot start: {result.complaint}")
        ending = replace(result, stdout=b"").complaint
        return "" if result.ok else redact(f"$ {script}\n{result.stdout.decode(errors='replace')}\n({ending})")
