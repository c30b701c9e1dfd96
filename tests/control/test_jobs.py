"""The daemon as a process of its own: killed at each stage, and driven through `swarmd`."""

import math
import re
import subprocess
import sys
from collections import Counter

import pytest

from tests.support.maintain import REPAIRS, REVIEWS, action, answer, job_file
from tests.support.swarm import SWARMD

# Once each, a script has the daemon killed by leaving a file and waiting.
DIES = (
    '[ -e "$SHARED/died-$SWARMD_TASK" ] || { touch "$SHARED/died-$SWARMD_TASK"; echo x > "$SHARED/arrived"; sleep 99; }'
)


def run_through_kills(project):
    """Kills the daemon just after the forge has acted on the first write of each kind, and starts it again."""
    seen = set()

    def act(request):
        response = project.repo.proxy.forward(request)
        kind = request.method, re.sub(r"[0-9a-f]{40}|\d+", "", request.path)
        if request in project.writes() and kind not in seen:
            seen.add(kind)
            project.processes[-1].kill()
        return response

    for method in ("POST", "PUT", "PATCH", "DELETE"):
        project.repo.proxy.intercept(method, "", act, math.inf)
    kills = 0
    while (daemon := project.start("run", "--until-idle")).communicate() and daemon.returncode:
        assert daemon.returncode == -9
        kills += 1
    adding = [write for write in project.writes() if not re.search("/statuses/|/reactions", write.path)]
    sent = Counter((write.method, write.path, write.body) for write in adding)
    assert [write for write, times in sent.items() if times > 1 and write[0] != "PATCH"] == []
    edits = [write.body for write in project.writes() if write.method == "PATCH"]
    assert all(map(bytes.__ne__, edits, edits[1:], strict=False))
    return kills


@pytest.mark.long
async def test_kill_9_at_each_stage_of_automerge_loses_nothing_and_repeats_nothing(project):
    project.configure(maintain={"validation": ["true"], "validation_is_check": True})
    project.agent(review=f"{REVIEWS}\n{DIES}", repair=f"{REPAIRS}\n{DIES}")
    number = project.pull({"new.py": "x = 1\n# BUG\n"}, "automerge")
    for _ in ("review", "repair"):
        daemon = project.start()
        await project.arrival()
        daemon.kill()
        daemon.wait()
    assert run_through_kills(project) == 5  # an edit, the push, the status, the merge and the label's removal
    assert project.is_merged(number)
    assert project.repo.read("new.py") == "x = 1\n"
    assert project.runs() == ["review", "repair", "review"]
    assert "Done" in project.shown(number)


@pytest.mark.long
def test_kill_9_at_each_write_of_a_cluster_loses_nothing_and_repeats_nothing(project):
    first, second = (project.repo.open_issue(user="stranger") for _ in range(2))
    plan = action("label", second, label="duplicate"), action("close", second, duplicate_of=first)
    project.agent(repair=f"touch fix.py\n{answer(*plan)}")
    actions = ["comment", "label", "close", "fix", "raise_pr"]
    text = job_file(project.repo.name, "repair_cluster", [first, second], actions, allow_fix_pr=True)
    (file := project.folder / "job.md").write_text(text)
    assert project.cli("job", "add", file, "--json").json["jobs"] == [1]

    assert run_through_kills(project) == 7  # label, comment, close, push, pull request, status and an edit
    assert not project.is_open(second)
    assert len(project.repo.pulls("all")) == 1
    assert project.runs() == ["repair", "review"]
    assert re.search(r"state +done", project.cli("job", "show", "1").stdout)


def test_checking_a_job_needs_no_configuration_and_none_of_the_daemons_libraries(tmp_path):
    (tmp_path / "good.md").write_text(job_file("a/b", "implement_issue", [1], ["fix"]))
    (tmp_path / "bad.md").write_text(job_file("a/b", "pr_repair", [1], ["fix"]))
    command = [sys.executable, "-X", "importtime", SWARMD, "job", "check", "--json"]
    good, bad = (
        subprocess.run([*command, name], cwd=tmp_path, capture_output=True, text=True) for name in ("good.md", "bad.md")
    )
    assert good.stdout == '{"intent": "implement_issue", "lane": "issue_implementation"}\n'
    assert not re.search("sqlalchemy|httpx|anyio|structlog", good.stderr)
    assert bad.returncode == 2
    assert "bad.md: unsupported job_intent: pr_repair" in bad.stderr


def test_the_flag_outranks_the_variables_and_none_is_clamped(project):
    daemon = project.start("run", "--max-live-workers", "3", env={"SWARMD_MAX_LIVE_WORKERS": "2"})
    daemon.wait_for("daemon.started")
    assert {lane["cap"] for lane in project.cli("status", "--json").json["lanes"].values()} == {3}
    daemon.kill()
    daemon.wait()
    assert "max_live_workers" in project.cli("run", env={"CLAWSWEEPER_MAX_LIVE_WORKERS": "5"}, expect=2).stderr
