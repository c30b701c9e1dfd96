"""A daemon's life in this process: for good, until it is idle, or for the length of one command."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import anyio

from swarmd import config
from swarmd.config import Settings
from swarmd.control.reports import RunSummary
from swarmd.control.socket import serving_socket
from swarmd.core.repo_arm import RepoArm
from swarmd.daemon import Daemon, open_daemon
from swarmd.errors import ConfigError
from swarmd.proving.held_goal import GoalOutcome
from swarmd.runtime import systemd
from swarmd.runtime.clock import Clock
from swarmd.runtime.logs import log
from swarmd.runtime.reports import Report
from swarmd.runtime.supervisor import Arm
from swarmd.runtime.tasks import alongside

PUBLISHING = ("prove", "source", "goals_add")
ONLY_STORE_AND_GIT = ("goals", "runs", "pause", "resume", "retry", "job_add", "job_list", "job_show", "job_cancel")

Reload = Callable[[], Awaitable[object]]


async def session(
    file: Path, command: str, arguments: dict[str, Any], dry_run: bool, on_hangup: Callable[[Reload], None]
) -> Report:
    settings = _settings_for(file, command, arguments)
    async with open_daemon(settings, Clock(), works=command not in ONLY_STORE_AND_GIT, dry_run=dry_run) as daemon:
        if command not in ("run", *PUBLISHING):
            return await daemon.commands.perform(command, arguments)
        arms = _arms_for(daemon, command, arguments)
        async with daemon.running(arms), serving_socket(daemon.settings.current.state_dir, daemon.commands.perform):
            if command != "run":
                return await daemon.commands.perform(command, arguments)
            on_hangup(daemon.lifecycle.reload)
            return await _serve(daemon, until_idle=arguments["until_idle"] or dry_run)


def _settings_for(file: Path, command: str, arguments: dict[str, Any]) -> Settings:
    most = arguments.get("max_live_workers")
    if most:
        os.environ["SWARMD_MAX_LIVE_WORKERS"] = str(most)  # so that each reload checks it too
    settings = config.load(file)
    if most and not settings.maintain:
        raise ConfigError(f"--max-live-workers: {file} has no [maintain] section")
    if command == "goals_add":  # it runs no provider, so it needs none of their keys
        off = {name: getattr(settings, name).model_copy(update={"enabled": False}) for name in ("prove", "sourcing")}
        return settings.model_copy(update={**off, "maintain": None})
    return settings


def _arms_for(daemon: Daemon, command: str, arguments: dict[str, Any]) -> list[Arm]:
    if command == "run":
        return daemon.enabled_arms
    if command == "prove" and daemon.settings.current.prove.enabled:
        daemon.prove_arm.confine(arguments["goal"], limit=1 if arguments["once"] else None)
        return [daemon.watch_arm, daemon.prove_arm, daemon.dispatch_arm]
    return [daemon.watch_arm, daemon.dispatch_arm]


async def _serve(daemon: Daemon, until_idle: bool) -> Report:
    async def stop_when_idle() -> None:
        if until_idle:
            await daemon.lifecycle.settled()
            daemon.lifecycle.stopping.set()

    started = daemon.clock.monotonic()
    log.info("daemon.started", message=f"Started as {daemon.agent} on {daemon.settings.current.swarm_url}.")
    try:
        async with daemon.serving_the_outside(), alongside(stop_when_idle):
            await daemon.lifecycle.stopping.wait()
            await anyio.wait_all_tasks_blocked()  # lets `drain` send its answer
    finally:
        systemd.notify(STOPPING=1)
    summary: RunSummary = {
        "seconds": round(daemon.clock.monotonic() - started, 1),
        "proved": daemon.prove_arm.outcomes[GoalOutcome.PROVED],
        "cycles": daemon.sourcer.cycles,
        "sourced": daemon.sourcer.sourced,
        "pool": daemon.view.snapshot.counts,
        "arms": {arm.name: arm.result.reason for arm in daemon.supervisor.listed if isinstance(arm, RepoArm)},
    }
    return daemon.commands.with_skipped(summary)
