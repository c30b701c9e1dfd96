"""Makes the two archives beside this file. It runs on release 0.1.0, with that release's test helpers:

    cp make.py CHECKOUT/tests/test_make.py && OUT=FOLDER CHECKOUT/.venv/bin/pytest CHECKOUT/tests/test_make.py

Each archive has the state folder, the origin as a git bundle, and for PostgreSQL a dump of the store.
"""

import os
import subprocess
import tarfile
from pathlib import Path

import anyio
import pytest

from swarmd.runtime.programs import find_program
from tests.support.lean import CACHE
from tests.support.maintain import FILES, REPAIRS
from tests.support.swarm import PROJECT, PROVES, WAITS, easy, goal_files


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_make(projects, github, postgres, store):
    github._numbers = iter(["-released"])
    files = PROJECT | FILES | goal_files("opened", easy(1), aff=1) | goal_files("unpushed", easy(2))
    files |= goal_files("spooled", easy(3))
    project = projects(github, github.create_repo(files))
    project.repo.protect("main", ["gate"])
    project.proves_with(f'{PROVES}; [ "$SWARMD_GOAL_ID" != spooled ] || {{ {WAITS}; }}', enabled=True)
    project.agent(repair=f"{REPAIRS}\n[ -e validating.py ] || {{ {WAITS}; }}")
    project.configure(cache_dir=CACHE, workers=6, identity={"agent": "released"})
    project.configure(maintain={"validation": ["sleep 999"], "max_live_workers": 4})
    if store == "postgres":
        project.configure(store={"url": (url := postgres.database())})

    def refuse(request):
        return None if b"feature/goal-unpushed" in request.body else project.repo.proxy.forward(request)

    project.repo.proxy.intercept("POST", "git-receive-pack", refuse, times=10**6)
    daemon = project.start()
    for name in ("pull.opened", "publish.delayed"):
        if name not in [event["event"] for event in daemon.events]:
            daemon.wait_for(name)
    project.pull({"validating.py": "# BUG\nx = 1\n"}, "automerge")
    project.pull({"answered.py": "# BUG\ny = 1\n"}, "automerge")
    assert {await project.arrival(), await project.arrival()} == {"spooled", "repair"}
    while "validating" not in [work["stage"] for work in project.cli("status", "--json").json["running"]]:
        await anyio.sleep(0.1)
    project.cli("pause", "source")
    daemon.terminate()
    assert daemon.wait() == 0

    project.repo.git("fetch", "origin", "+refs/heads/*:refs/heads/*")
    project.repo.git("bundle", "create", project.folder / "origin.bundle", "--branches")
    names = ["state", "origin.bundle"]
    if store == "postgres":
        dump = [find_program("pg_dump"), "--inserts", "--no-owner", "--file", project.folder / "store.sql", url]
        subprocess.run(dump, check=True)
        names.append("store.sql")

    def without_host_details(member):
        # The next start clones the mirror afresh. The others name this host's folders and ports.
        is_left_out = {"transcripts", "mirror.git", "answers.json"} & set(Path(member.name).parts)
        return None if is_left_out else member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(Path(os.environ["OUT"], f"{store}.tar.gz"), "w:gz") as archive:
        for name in names:
            archive.add(project.folder / name, name, filter=without_host_details)
