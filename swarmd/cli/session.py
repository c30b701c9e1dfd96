"""A daemon's life in this process: for good, until it is idle, or for the length of one command."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from swarmd import config
from swarmd.arms.prove.attempt import Verdict
from swarmd.cli import recall
from swarmd.cli.glance import leave_answers
from swarmd.commands.table import perform
from swarmd.daemon import Daemon, open_daemon
from swarmd.errors import ConfigError
from swarmd.runtime import systemd
from swarmd.runtime.clock import Clock
from swarmd.runtime.logs import log
from swarmd.runtime.reports import Report
from swarmd.runtime.supervisor import Arm
from swarmd.runtime.tasks import alongside
from swarmd.status.socket import serving

PUBLISHING = ("prove", "source", "goals_add")
ONLY_STORE_AND_GIT = ("goals", "runs", "pause", "resume", "retry", "job_add", "job_list", "job_show", "job_cancel")


async def session(
    file: Path, command: str, arguments: dict[str, Any], dry_run: bool, on_hangup: Callable[[Callable[[], None]], None]
) -> Report:
    if most := arguments.get("max_live_workers"):
        os.environ["SWARMD_MAX_LIVE_WORKERS"] = str(most)  # so that each reload checks it too
    settings = config.load(file)
    if most and not settings.maintain:
        raise ConfigError(f"--max-live-workers: {file} has no [maintain] section")
    if command == "goals_add":  # it runs no provider, so it needs none of their keys
        off = {name: getattr(settings, name).model_copy(update={"enabled": False}) for name in ("prove", "sourcing")}
        settings = settings.model_copy(update={**off, "maintain": None})
    opened = open_daemon(settings, Clock(), works=command not in ONLY_STORE_AND_GIT, dry_run=dry_run)
    async with opened as daemon, _leaving_answers(daemon):
        commands = partial(perform, daemon)
        if command not in ("run", *PUBLISHING):
            return await commands(command, arguments)
        arms = daemon.all_arms if command == "run" else _arms_for(daemon, command, arguments)
        async with daemon.running(arms), serving(daemon.parts.settings.state_dir, commands):
            if command != "run":
                return await commands(command, arguments)
            on_hangup(daemon.reload)
            return await _serve(daemon, arguments["until_idle"] or dry_run)


@asynccontextmanager
async def _leaving_answers(daemon: Daemon) -> AsyncIterator[None]:
    parts, settings = daemon.parts, daemon.parts.settings
    circumstances = recall.circumstances(str(settings.file))
    try:
        yield
    finally:
        if parts.reader.snapshot.goals and parts.settings is settings:
            needs_more_words = settings.sourcing.ignore_unworkable or daemon.prover.survey.unworkable
            memo = recall.Memo(
                circumstances=circumstances,
                url=parts.reader.mirror.url,
                branch=settings.repo.branch,
                open_goals_close_the_gate=settings.sources and not needs_more_words,
                commit="",
                answers={},
            )
            leave_answers(memo, settings.state_dir, parts.reader.snapshot)


def _arms_for(daemon: Daemon, command: str, arguments: dict[str, Any]) -> list[Arm]:
    if command != "prove" or not daemon.parts.settings.prove.enabled:
        return [daemon.watcher, daemon.dispatcher]
    prover = daemon.prover
    prover.survey.scope, prover.survey.scope_only, prover.limit = (
        arguments["goal"],
        True,
        1 if arguments["once"] else None,
    )
    return [daemon.watcher, prover, daemon.dispatcher]


def _web_page(daemon: Daemon) -> AbstractAsyncContextManager[object]:
    if daemon.parts.settings.http.port is None:
        return nullcontext()
    from swarmd.status.http import serving_page  # a web stack that most daemons need not load

    return serving_page(daemon.parts, daemon.arms)


def _webhook(daemon: Daemon) -> AbstractAsyncContextManager[object]:
    rules = daemon.parts.settings.maintain
    if not (daemon.maintainer and rules and rules.webhook_port is not None and not daemon.parts.door.is_rehearsing):
        return nullcontext()
    from swarmd.arms.maintain.webhook import serving_webhook

    return serving_webhook(daemon.maintainer)


async def _serve(daemon: Daemon, until_idle: bool) -> Report:
    async def stop_when_idle() -> None:
        if until_idle:
            await daemon.settled()
            daemon.stopping.set()

    parts, started = daemon.parts, daemon.parts.clock.monotonic()
    log.info("daemon.started", message=f"Started as {parts.agent} on {parts.settings.swarm_url}.")
    try:
        async with _web_page(daemon), _webhook(daemon), alongside(daemon.tell_systemd, stop_when_idle):
            await daemon.stopping.wait()
            await anyio.wait_all_tasks_blocked()  # lets `drain` send its answer
    finally:
        systemd.notify(STOPPING=1)
    summary = {
        "seconds": round(parts.clock.monotonic() - started, 1),
        "proved": daemon.prover.verdicts[Verdict.PROVED],
        "cycles": daemon.sourcer.cycles if daemon.sourcer else 0,
        "sourced": daemon.sourcer.sourced if daemon.sourcer else 0,
        "pool": parts.reader.snapshot.counts,
        "arms": {name: arm.rest.reason for name, arm in daemon.arms.items() if name not in ("watch", "upkeep")},
    }
    return parts.door.with_rehearsal(summary)
