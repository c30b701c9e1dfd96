"""What each command does, the same whether it came over the socket or runs in a daemon of its own."""

import contextlib
import os
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import anyio

from swarmd.arms.maintain.arm import MaintainArm
from swarmd.arms.maintain.intake import rules_of
from swarmd.arms.parts import EVERYTHING
from swarmd.arms.prove.attempt import Verdict
from swarmd.arms.source.admission import Admission
from swarmd.arms.source.arm import Harvest, Order
from swarmd.arms.source.cycle import SUBJECT
from swarmd.daemon import Daemon
from swarmd.errors import ConfigError, Outage, SwarmdError, WorkError
from swarmd.pool import candidates, selection
from swarmd.pool.candidates import Candidate, Refusal
from swarmd.pool.lean_text import decode
from swarmd.pool.selection import Why
from swarmd.pool.snapshot import Snapshot
from swarmd.providers.transcripts import transcript_path
from swarmd.publish.changes import NewGoals
from swarmd.runtime.logs import log
from swarmd.runtime.process import MB
from swarmd.runtime.secrets import redact
from swarmd.status import explain, report
from swarmd.status import jobs as job_reports
from swarmd.store import jobs, outbox, runs
from swarmd.store.database import Transaction
from swarmd.store.notes import Pause, goal_states, operator_pauses, provider_outages, spend_forgiven
from swarmd.store.outbox import Progress

Report = dict[str, Any]  # with the key "exit" where the exit code is not 0
GOALS_PER_PULL = 50
PAUSABLE = (EVERYTHING, "prove", "source", "dispatch", "maintain")
WILL_PASS = (Why.RUNNING, Why.IN_FLIGHT, Why.CLAIMED, Why.ENVIRONMENT, Why.SETBACK)


@dataclass
class Commands:
    """Each public coroutine is a command."""

    daemon: Daemon
    _proving: anyio.Lock = field(default_factory=anyio.Lock)

    def __post_init__(self) -> None:
        self.parts = self.daemon.parts

    async def __call__(self, command: str, arguments: dict[str, Any]) -> Report:
        try:
            if command.startswith("_") or command not in vars(Commands):
                raise ConfigError(f"this daemon has no command {command}; restart it to run the installed version")
            answer: Report = await getattr(self, command)(**arguments)
        except SwarmdError as error:
            return {"exit": error.exit_code, "error": redact(str(error))}
        except OSError as error:
            return {"exit": Outage.exit_code, "error": str(error)}
        except Exception as error:
            log.error("command.crashed", message=f"The command {command} crashed: {error!r}", exc_info=error)
            return {"exit": 1, "error": redact(f"the command crashed: {error!r}")}
        rehearsal = self.parts.door.rehearsal
        return answer if rehearsal is None else answer | {"dry_run": rehearsal}

    async def status(self, fleet: bool = False) -> Report:
        found = await report.status(self.parts, self.daemon.arms)
        if fleet:
            found["hosts"] = await report.roll_call(self.parts, self.daemon.arms)
        return found | {"exit": int(not found["healthy"])}

    async def goals(self) -> Report:
        return census(await self.parts.reader.fetch())

    async def goals_add(self, files: dict[str, str]) -> Report:
        """`files` has each one's bytes as Latin-1, since the daemon's user may not be able to read them."""
        parts = self.parts
        await self.daemon.watcher.look()
        offered = await anyio.to_thread.run_sync(_offered, files)
        admission = Admission(parts, await parts.lean.project(parts.reader, parts.reader.snapshot))
        await admission.consider(offered)
        goals = await admission.unique_on(await parts.reader.fetch())
        size = len(goals) if parts.settings.lands_directly else GOALS_PER_PULL
        pulls = []
        for start in range(0, len(goals), size or 1):
            change = NewGoals(f"goals-{os.urandom(3).hex()}", tuple(goals[start : start + size]), is_sourced=False)
            pulls += await self._published(await parts.store.run(change.store))
        refused = [asdict(refusal) for refusal in admission.refused]
        return {"added": [goal.id for goal in goals], "refused": refused, "pulls": pulls, "exit": int(bool(refused))}

    async def source(self, if_pool_empty: bool, cycles: int, theme: str | None, max_goals: int | None) -> Report:
        if not (sourcer := self.daemon.sourcer):
            raise ConfigError("sourcing.enabled: sourcing is switched off, or this is a fork")
        await self._take_stock()
        found = nothing_sourced()
        for _ in range(cycles):
            outcome = await sourcer.cycle(Order(if_pool_empty, False, theme, max_goals))
            if not isinstance(outcome, Harvest):
                return found | {"reason": outcome.reason, "exit": Outage.exit_code if outcome.outage else 0}
            found["cycles"] += 1
            found["added"] += outcome.added
            found["refused"] += map(asdict, outcome.refused)
            if outcome.entry:
                found["pulls"] += await self._published(outcome.entry)
                await sourcer.tend_lease()
            if outcome.failure:
                return found | {"reason": outcome.failure, "exit": 1}
        return found

    async def prove(self, goal: str | None, once: bool) -> Report:
        prover = self.daemon.prover
        if prover.name not in self.daemon.arms:
            raise ConfigError("prove.enabled: the prove arm is switched off")
        async with self._proving:
            await self.daemon.watcher.look()
            if goal:
                await explain.explain_goal(prover, goal)  # refuses an unknown id
                await self.parts.store.run(_end_backoff, goal)
            before, concluded, prover.survey.scope = Counter(prover.verdicts), prover.concluded, goal
            prover.wake.set()
            try:
                while not (reason := await self._has_finished(goal, concluded + 1 if once else None)):
                    with anyio.move_on_after(1):
                        await self.parts.next_announcement()
            finally:
                prover.survey.scope = None
        done = prover.verdicts - before
        is_proved = goal in self.parts.reader.snapshot.proofs or self.parts.door.rehearsal is not None
        has_advanced = done[Verdict.PROVED] or done[Verdict.SPLIT]
        has_failed = not (is_proved or (once and has_advanced)) if goal else done[Verdict.FAILED] and not has_advanced
        counts = {verdict.value: done[verdict] for verdict in Verdict if verdict is not Verdict.POSTPONED}
        return counts | {"reason": reason, "exit": int(bool(has_failed))}

    async def explain(self, subject: str) -> Report:
        await self._take_stock()
        if subject == SUBJECT:
            return asdict(await explain.explain_sourcing(self.daemon.sourcer))
        if subject.startswith("#") and subject[1:].isdecimal():
            maintainer = self.daemon.maintainer
            if maintainer and (found := await job_reports.explain_item(maintainer, int(subject[1:]))):
                return asdict(found)
            return asdict(await explain.explain_pull(self.daemon.prover, int(subject[1:])))
        return asdict(await explain.explain_goal(self.daemon.prover, subject))

    async def runs(self, run: str | None, goal: str | None, limit: int) -> Report:
        found = await self.parts.store.run(runs.recent, limit, goal, run)
        if run is None:
            return {"runs": found}
        if len(found) != 1:
            raise ConfigError(f"{len(found) or 'no'} runs have an id that ends in {run}")
        path, transcript = transcript_path(self.parts.settings.state_dir, found[0]["id"]), None
        with contextlib.suppress(FileNotFoundError):
            transcript = await anyio.Path(path).read_text("utf-8", errors="replace")
        return {"runs": found, "transcript": transcript}

    async def job_add(self, name: str, content: str) -> Report:
        """`content` has the file's bytes as Latin-1."""
        job, ids = await self._maintainer().intake.file(content.encode("latin-1"), name)
        may = ", ".join(sorted(filter(job.may, job.actions))) or "write nothing"
        message = f"Queued job {', '.join(map(str, ids))} ({job.intent}), which may {may}."
        return self._done("job.added", message) | {"jobs": ids}

    async def job_list(self, limit: int) -> Report:
        return {"jobs": await self.parts.store.run(jobs.listing, limit)}

    async def job_show(self, job: int) -> Report:
        return await self.parts.store.run(job_reports.show, job)

    async def job_cancel(self, job: int) -> Report:
        await self.parts.store.run(job_reports.cancel, job)
        return self._done("job.cancelled", f"Cancelled job {job}.")

    async def pause(self, target: str) -> Report:
        await self.parts.store.run(operator_pauses.put, self._pausable(target), Pause("paused by the operator"))
        return self._done("daemon.paused", f"Paused {target}; running work will finish.")

    async def resume(self, target: str) -> Report:
        def lift(tx: Transaction) -> None:
            for pauses in (operator_pauses, provider_outages):
                pauses.drop(tx, *(pauses.all(tx) if target == EVERYTHING else [target]))
            tx.announce()

        self._pausable(target)
        await self.parts.store.run(lift)
        if await self.parts.store.run(operator_pauses.get, EVERYTHING):
            return self._done("daemon.resumed", f"Resumed {target}, but all is still paused, until `swarmd resume`.")
        return self._done("daemon.resumed", f"Resumed {target}.")

    async def retry(self, goal: str) -> Report:
        def forget(tx: Transaction) -> None:
            goal_states.drop(tx, goal)
            spend_forgiven.put(tx, goal, tx.now)
            for entry in outbox.entries(tx):
                if entry.subject == goal:
                    again = replace(entry.progress, not_before=0, reruns=0)
                    outbox.advance(tx, entry.id, Progress() if entry.progress.closed else again)

        if goal not in (await self.parts.reader.fetch()).goals:
            raise ConfigError(f"there is no goal {goal} on main")
        await self.parts.store.run(forget)
        self.daemon.prover.survey.forgive(goal)
        self.parts.lean.forget_failures()
        return self._done("goal.retried", f"{goal} will be tried afresh.")

    async def drain(self) -> Report:
        self.parts.is_draining = True
        self._done("daemon.draining", "Draining: running work will finish, and nothing new starts.")
        while self.parts.work or not all(arm.is_settled for arm in self.daemon.arms.values()):
            await self.parts.next_announcement()
        self.daemon.stopping.set()
        return {"message": "Drained; the daemon is stopping."}

    async def reload(self) -> Report:
        self.daemon.reload()
        return {"message": f"Reloaded {self.parts.settings.file}."}

    def _done(self, event: str, message: str) -> Report:
        if self.daemon.arms:
            log.info(event, message=message)
        self.parts.nudge()
        return {"message": message}

    def _maintainer(self) -> MaintainArm:
        rules_of(self.parts)
        assert self.daemon.maintainer
        return self.daemon.maintainer

    def _pausable(self, target: str) -> str:
        settings = self.parts.settings
        known = dict.fromkeys([*PAUSABLE, *settings.providers, *settings.prove.providers, settings.sourcing.provider])
        known |= dict.fromkeys([settings.maintain.provider] if settings.maintain else [])
        if target not in known:
            raise ConfigError(f"{target} is neither an arm nor a provider; choose from {', '.join(known)}")
        return target

    async def _take_stock(self) -> None:
        """What the watch and prove arms would know, where they are not running."""
        prover = self.daemon.prover
        if not self.parts.reader.snapshot.commit:
            await self.daemon.watcher.look()
        if prover.name not in self.daemon.arms and self.parts.settings.prove.enabled:
            facts = await prover.survey.facts()
            free, _ = await prover.survey.choose(facts, 1)
            prover.dry_at = None if free else facts.snapshot.commit

    async def _has_finished(self, goal_id: str | None, enough: int | None) -> str | None:
        prover, dispatcher, snapshot = self.daemon.prover, self.daemon.dispatcher, self.parts.reader.snapshot
        if goal_id in snapshot.proofs and goal_id not in prover.working:
            return f"{goal_id} is proved"
        has_enough = enough is not None and prover.concluded >= enough
        if not ((prover.is_settled or (has_enough and prover.limit is None)) and dispatcher.is_settled):
            return None
        if outage := next((arm.rest for arm in (dispatcher, prover) if arm.rest.outage), None):
            raise Outage(outage.reason)
        if has_enough and not dispatcher.rest.unfinished:
            return "one goal was asked for"
        if prover.rest.unfinished or dispatcher.rest.unfinished:
            return None
        if goal_id and self.parts.door.rehearsal is None:
            facts = await prover.survey.facts()
            tree = (goal for goal in facts.snapshot.open if selection.in_scope(goal.id, goal_id, facts.snapshot))
            holds = [selection.hold(goal, facts) for goal in tree]
            if goal_id in facts.in_flight or any(held is None or held.why in WILL_PASS for held in holds):
                return None if prover.rest.state != "paused" else prover.rest.reason
        return prover.rest.reason

    async def _published(self, entry_id: int) -> list[int]:
        """Waits until the change is on main or in a pull request, and gives that one's number."""
        parts, dispatcher = self.parts, self.daemon.dispatcher
        await parts.courier.send(entry_id)
        parts.nudge()
        while found := await parts.store.run(outbox.entries, entry_id):
            progress = found[0].progress
            if progress.pull:
                return [progress.pull]
            if progress.problem or (
                dispatcher.is_settled and (dispatcher.rest.outage or not dispatcher.rest.unfinished)
            ):
                if parts.door.rehearsal is not None:
                    break
                raise Outage(
                    f"the goals are stored, but not yet published: {progress.problem or dispatcher.rest.reason}"
                )
            with anyio.move_on_after(1):
                await parts.next_announcement()
        return []


def census(snapshot: Snapshot) -> Report:
    invalid = [{"path": path, "reason": reason} for path, reason in sorted(snapshot.invalid.items())]
    return {"commit": snapshot.commit, "counts": snapshot.counts, "invalid": invalid}


def nothing_sourced() -> Report:
    return {"cycles": 0, "added": [], "refused": [], "pulls": [], "reason": ""}


def _offered(files: dict[str, str]) -> list[Candidate | Refusal]:
    offered: list[Candidate | Refusal] = []
    for name, content in files.items():
        data = content.encode("latin-1")
        try:
            if name.lower().endswith(".lean"):
                offered.append(candidates.from_file(name, data))
            else:
                found = candidates.parse_candidates(decode(data, name, 32 * MB), name)
                offered += found or [Refusal(name, "it holds no goal")]
        except WorkError as error:
            offered.append(Refusal(name, str(error)))
    return offered


def _end_backoff(tx: Transaction, goal_id: str) -> None:
    if state := goal_states.get(tx, goal_id):
        goal_states.put(tx, goal_id, replace(state, not_before=0))
