"""Maintenance on real Gitea and the GitHub stand-in: acknowledgement, requests per review, and publishing."""

import statistics
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import httpx
import sqlalchemy as sa

from benchmarks.table import Row
from swarmd.maintenance import item_records
from swarmd.maintenance.item import ItemRecord, LiveItem, ReviewResult, Verdict
from swarmd.store import tables
from tests.support.forges import Host
from tests.support.gitea import running_gitea
from tests.support.github import running_github
from tests.support.maintain import FILES, Project

REVIEWS, PUBLICATIONS = 5, 30
FEW, MANY = 100, 40_000


def _project(folder: Path, host: Host) -> Project:
    project = Project(folder, host.create_repo(FILES, default_branch="master"))
    project.listen()
    project.configure(repo={"poll_seconds": 3600})  # so that only the webhook brings news
    return project


async def _reviews(project: Project) -> tuple[float, int]:
    """The slowest acknowledgement, and the most requests from the command to the published verdict."""
    seconds, requests = [], []
    async with project.running() as daemon, daemon.serving_webhook() as port:
        await daemon.lifecycle.settled()
        async with httpx.AsyncClient(trust_env=False) as client:
            for _ in range(REVIEWS):
                number = project.pull()
                event = project.comment_event(number, project.say(number, "review"))
                project.repo.proxy.requests.clear()
                started = time.perf_counter()
                await client.post(f"http://127.0.0.1:{port}", **event)
                seconds.append(time.perf_counter() - started)
                assert any(write.status == 201 for write in project.writes()), "it was not acknowledged"
                await daemon.lifecycle.settled()
                assert "passed" in project.shown(number)
                requests.append(len(project.repo.proxy.api_requests))
    return max(seconds), max(requests)


async def _publishing(few: Project, many: Project) -> list[tuple[float, int]]:
    """For each store, the median seconds and the requests of one publication. The two take turns."""
    async with few.running() as small, many.running() as large:
        sides = []
        for project, daemon, size in ((few, small, FEW), (many, large, MANY)):
            await daemon.ask("pause", target="maintain")
            await daemon.lifecycle.settled()
            item = LiveItem.of(await daemon.forge.pull(project.pull()))
            review = ReviewResult(item.version, item.head, Verdict.PASS, "Looks right. " * 40)
            record = item_records.RECORD.dump_python(ItemRecord(review=review, is_shown=True), mode="json")
            rows = [{"number": item.number + index, "record": record, "failures": 0} for index in range(size)]
            await daemon.store.run(lambda tx, rows=rows: tx.connection.execute(sa.insert(tables.items), rows))
            sides.append((project, daemon, item.number, review, []))
        for index in range(PUBLICATIONS):
            for project, daemon, number, review, seconds in sides:
                store, result = daemon.store, replace(review, summary=f"Review {index}.")
                project.repo.proxy.requests.clear()
                started = time.perf_counter()
                await store.run(item_records.amend, number, lambda old, result=result: replace(old, proposed=result))
                await daemon.item_sync.sync_due(32)
                seconds.append(time.perf_counter() - started)
                assert result.summary in project.shown(number)
    return [(statistics.median(seconds), len(project.repo.proxy.api_requests)) for project, *_, seconds in sides]


async def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch, running_gitea() as gitea, running_github() as github:
        folder = Path(scratch)
        with closing(_project(folder / "gitea", gitea)) as project:
            slowest, on_gitea = await _reviews(project)
        with closing(_project(folder / "github", github)) as project:
            _, on_github = await _reviews(project)
        with closing(_project(folder / "few", gitea)) as few, closing(_project(folder / "many", gitea)) as many:
            (small, small_requests), (large, large_requests) = await _publishing(few, many)
    return [
        Row(
            f"Webhook to acknowledgement on Gitea, slowest of {REVIEWS}",
            f"{slowest:.2f} s",
            "",
            "under 1 s",
            slowest < 1,
        ),
        Row(
            "API requests for one review, from command to verdict",
            f"{on_gitea} on Gitea, {on_github} on the GitHub stand-in",
            "ClawSweeper: about 30, by its documentation",
        ),
        Row(
            f"Publishing one review among {MANY:,} records",
            f"{large * 1000:.0f} ms, {large_requests} requests",
            f"among {FEW}: {small * 1000:.0f} ms, {small_requests} requests",
            "the same requests, and within 25% of the time",
            large_requests == small_requests and large <= 1.25 * small,
        ),
    ]
