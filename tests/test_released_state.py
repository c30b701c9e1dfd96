"""What release 0.1.0 left behind, stopped in the middle of its work, is carried on with no new run for what was paid.

It had a proof in the spool, a proof whose push had failed, a proof in pull request #1, a pause, and two repairs: #2 was
being validated, and #3 had its agent's answer and checkout but nothing in the store yet.
"""

import tarfile
from pathlib import Path

import psycopg
import pytest

from tests.support.lean import CACHE
from tests.support.swarm import FAILS, until

RELEASED = Path(__file__).parent / "data" / "release-0.1.0"


def restore_forge(project):
    repo = project.repo
    repo.git("fetch", project.folder / "origin.bundle", "refs/heads/*:refs/heads/*")
    repo.git("push", "origin", "refs/heads/*:refs/heads/*")
    (proof,) = [branch for branch in repo.branches() if branch.startswith("feature/goal-opened")]
    repo.open_pull(proof, "prove(opened): opened by released", user="bot")
    for branch in ("change-1", "change-2"):
        repo.label(repo.open_pull(branch), "swarmd:automerge")


def restore_database(project, postgres):
    url = postgres.database()
    lines = (project.folder / "store.sql").read_text().splitlines()
    with psycopg.connect(url) as connection:
        connection.execute("\n".join(line for line in lines if not line.startswith("\\")))  # less psql's own commands
    project.configure(store={"url": url})


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_work_that_the_release_left_is_carried_on_to_the_end(projects, github, request, store):
    project = projects(github, github.create_repo(name="repo-released"))
    with tarfile.open(RELEASED / f"{store}.tar.gz") as archive:
        archive.extractall(project.folder, filter="data")
    restore_forge(project)
    if store == "postgres":
        restore_database(project, request.getfixturevalue("postgres"))
    project.proves_with(FAILS, enabled=True)
    project.sources_with(FAILS)
    project.agent(repair=FAILS)
    project.configure(cache_dir=CACHE, identity={"agent": "released"})
    project.configure(maintain={"validation": ["! grep BUG *.py"], "validation_is_check": True})

    async with project.running() as daemon:
        await until(daemon, lambda: daemon.view.snapshot.counts["proved"] == 3 and not daemon.view.pulls)
        await daemon.lifecycle.settled()
        status = await daemon.ask("status")

    assert [project.is_merged(number) for number in (1, 2, 3)] == [True, True, True]
    assert project.repo.read("validating.py") == "x = 1\n"
    assert project.repo.read("answered.py") == "y = 1\n"
    assert project.calls() == [("agent", "review")] * 2  # of the two repaired heads, which nobody had paid for
    assert status["arms"]["source"]["state"] == "paused"
    assert status["unpublished"] == []
