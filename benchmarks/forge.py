"""Requests and git operations for each proved goal, and what an idle daemon spends."""

import contextlib
import random
import tempfile
from pathlib import Path

import anyio

from benchmarks.table import Row
from benchmarks.trees import statement
from tests.support.gitea import running_gitea
from tests.support.github import running_github
from tests.support.swarm import (
    HOUSE_RULES,
    PROJECT,
    PROVES,
    Swarm,
    goal_files,
    until,
    until_published,
)

GOALS = 20
POLL_SECONDS = 10
CI_SECONDS = 2


async def measure():
    rows = []
    for server, rules in ((running_github, {}), (running_github, HOUSE_RULES), (running_gitea, {})):
        with server() as host, tempfile.TemporaryDirectory() as folder:
            goals = [goal_files(f"goal-{n}", statement(random.Random())) for n in range(GOALS)]
            repo = host.create_repo(PROJECT | rules | {path: text for each in goals for path, text in each.items()})
            repo.protect("main", ["gate"])
            with contextlib.closing(Swarm(Path(folder), repo)) as swarm:
                swarm.proves_with(PROVES)
                swarm.configure(repo={"poll_seconds": POLL_SECONDS})
                rows += await drive(swarm, host, f"{host.kind}, {'queued' if rules else 'direct'} pull requests")
    return rows


async def drive(swarm, host, name):
    repo, seen = swarm.repo, set()

    async def pass_checks():
        while True:
            await anyio.sleep(CI_SECONDS)
            for sha in {pull["head"]["sha"] for pull in await anyio.to_thread.run_sync(repo.pulls)} - seen:
                seen.add(sha)
                await anyio.to_thread.run_sync(repo.set_status, sha, "gate", "success")

    swarm.cli("pause")
    async with swarm.daemon() as daemon, anyio.create_task_group() as group:
        await daemon.lifecycle.settled()
        repo.proxy.requests.clear()  # those of starting up
        await daemon.ask("resume", target="all")
        group.start_soon(pass_checks)
        await until(daemon, lambda: daemon.view.snapshot.counts["proved"] == GOALS)
        await until_published(daemon)
        group.cancel_scope.cancel()
        api, git = len(repo.proxy.api_requests) / GOALS, len(repo.proxy.git_operations) / GOALS
    rows = [
        Row(
            f"Per proved goal: {name}",
            f"{api:.1f} requests, {git:.1f} git operations",
            "the harness: 8, 9",
            "4, 6",
            api <= 4 and git <= 6,
        )
    ]
    if name.startswith("github, queued"):
        swarm.configure(repo={"poll_seconds": 0.1})
        async with swarm.daemon() as daemon:
            await daemon.lifecycle.settled()
            spent, sent = host.spent(), len(repo.proxy.api_requests)
            await until(daemon, lambda: len(repo.proxy.api_requests) >= sent + 20)
            rows.append(
                Row("GitHub quota spent by 20 idle polls", str(host.spent() - spent), "", "0", host.spent() == spent)
            )
    return rows
