"""Many jobs with an instant provider: a fleet's throughput and caps, and one daemon's footprint.

`python -m benchmarks.fleet JOBS ITEMS` runs other sizes, where 0 leaves that part out.
"""

import contextlib
import logging
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import anyio
import psutil
import structlog

from benchmarks.table import Row
from swarmd import config
from swarmd.daemon import open_daemon
from swarmd.maintenance import job_queue
from swarmd.maintenance.job import Intent, Job
from swarmd.runtime.clock import Clock
from swarmd.runtime.process import MB
from swarmd.store.database import open_store, store_url
from tests.support.github import running_github
from tests.support.maintain import FILES, answer
from tests.support.postgres import running_postgres
from tests.support.swarm import PROJECT, SWARMD, LocalRepo, Swarm

HOSTS, JOBS, ITEMS = 8, 2000, 10_000
LANE_CAP, UNAFFORDABLE = 6, 20
CLAIM_SECONDS = 15


def _hosts(folder, github, count, usd, **store):
    """Git goes to a local origin, as the claims that it is compared with do."""
    repo, origin = github.create_repo(FILES), LocalRepo(folder / "origin.git", FILES)
    hosts = [Swarm(folder / f"host{number}", repo) for number in range(count)]
    for host in hosts:
        note = f'grep -o "errand-[0-9]*" | head -1 >> "{host.shared}/served"'
        agent = {"kind": "command", "argv": ["sh", "-c", f"{note}\n{answer()}"], "writable": [host.shared]}
        host.configure(providers={"agent": agent | {"usd_per_run": 1}}, budget={"day_usd": usd, "day_runs": 10 * usd})
        host.configure(workers=LANE_CAP, maintain={"provider": "agent", "max_live_workers": LANE_CAP})
        host.configure(repo={"url": origin.url, "poll_seconds": 10}, prove={"enabled": False})
        host.configure(store=store, identity={"agent": host.folder.name})
    return hosts


def _enqueue(tx, repo, count):
    for name in (f"errand-{number}" for number in range(count)):
        job_queue.enqueue(tx, Job(repo, name, Intent.CLUSTER, frozenset(), instructions=name))


def _done(tx):
    return tx.connection.exec_driver_sql("select count(*) from jobs where state = 'done'").scalar()


async def _work(hosts, wanted, queued, sample):
    """Runs the daemons until `wanted` jobs are done. Gives the seconds since the first, and each job's runs."""
    settings = config.load(hosts[0].file)
    settings.state_dir.mkdir()
    async with contextlib.AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(store_url(settings.store, settings.state_dir), Clock(), ""))
        await store.run(_enqueue, hosts[0].repo.name, queued)
        daemons = []
        for host in hosts:
            stack.callback(host.close)
            log = stack.enter_context((host.folder / "log").open("w"))
            command = [SWARMD, "--config", host.file, "run"]
            daemons.append(stack.enter_context(subprocess.Popen(command, env=host.env, stdout=log, stderr=log)))
            stack.callback(daemons[-1].terminate)
        done, began, advanced = 0, time.monotonic(), time.monotonic()
        while done < wanted:
            await anyio.sleep(0.25)
            before, done, now = done, await store.run(_done), time.monotonic()
            began, advanced = began if before else now, advanced if done == before else now
            assert now < advanced + 120, f"stuck after {done} jobs: {(hosts[0].folder / 'log').read_text()[-1000:]}"
            await sample(store, daemons, done)
        await anyio.sleep(3)  # time in which to overspend
    served = (file.read_text().split() for host in hosts for file in host.shared.glob("served"))
    return now - began, Counter(name for names in served for name in names)


async def _claims_per_second(folder):
    """Each contender claims a goal of its own and releases it, again and again."""

    async def contend(host):
        nonlocal pairs
        async with open_daemon(config.load(host.file), Clock(), works=False) as daemon:
            claims = daemon.claims
            await daemon.view.fetch_main()
            while time.monotonic() < end:
                if await claims.take(f"goal-{host.folder.name}"):
                    while not await claims.release():
                        pass
                    pairs += time.monotonic() < end

    origin, pairs, end = LocalRepo(folder / "origin.git", PROJECT), 0, time.monotonic() + CLAIM_SECONDS
    async with anyio.create_task_group() as group:
        for number in range(HOSTS):
            group.start_soon(contend, Swarm(folder / f"host{number}", origin))
    return pairs / CLAIM_SECONDS


async def _fleet(folder, github, count):
    async def sample(store, *_):
        running.append((await store.run(job_queue.overview)).running.total())

    running = []
    with running_postgres() as postgres:
        hosts = _hosts(folder / "fleet", github, HOSTS, count, url=postgres.database())
        seconds, runs = await _work(hosts, count, count + UNAFFORDABLE, sample)
    rate, claims = count / seconds, await _claims_per_second(folder / "claims")
    return [
        Row(
            f"{HOSTS} daemons on one database, {count:,} jobs",
            f"{runs.total():,} runs of {len(runs):,} jobs; at most {max(running)} at once; ${runs.total():,} spent",
            f"a lane cap of {LANE_CAP}; a cap of ${count:,}, with {UNAFFORDABLE} more jobs queued",
            "each once, and no cap exceeded",
            runs.total() == len(runs) == count and max(running) <= LANE_CAP,
        ),
        Row(
            "Their throughput, each job with its fetch, checkout and sandbox",
            f"{rate:.1f} jobs a second",
            f"git claims alone, {HOSTS} contenders: {claims:.1f} claims and releases a second",
            "above that of git claims",
            rate > claims,
        ),
    ]


async def _footprint(folder, github, count):
    async def sample(_, daemons, done):
        process = psutil.Process(daemons[0].pid)
        tenths[10 * done // count].append((process.memory_info().rss / MB, process.num_fds(), process.num_threads()))

    tenths = [[] for _ in range(11)]
    _, runs = await _work(_hosts(folder / "alone", github, 1, count), count, count, sample)
    # The work under way makes each figure swing. A leak would raise its lowest point.
    early, late = ([min(column) for column in zip(*tenths[n], strict=True)] for n in (1, 9))
    shape = "{:.0f} MB, {:.0f} files, {:.0f} threads"
    return [
        Row(
            f"One daemon's memory, open files and threads over {count:,} jobs, at their lowest",
            f"last tenth: {shape.format(*late)}",
            f"second tenth: {shape.format(*early)}",
            "each within 10%",
            runs.total() == count and all(new <= 1.1 * old for old, new in zip(early, late, strict=True)),
        )
    ]


async def measure(count=JOBS, items=ITEMS) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch, running_github() as github:
        rows = await _fleet(Path(scratch), github, count) if count else []
        return rows + (await _footprint(Path(scratch), github, items) if items else [])


if __name__ == "__main__":
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    print(*anyio.run(measure, *map(int, sys.argv[1:])), sep="\n")
