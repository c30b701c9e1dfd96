import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from swarmd.control.doctor import doctor
from tests.support.forges import git
from tests.support.swarm import EASY, PROJECT, PROVES, goal_files, theorem


async def failures(swarm, expect):
    report = await doctor(swarm.file)
    failed = {check["name"]: check for check in report["checks"] if not check["ok"]}
    assert report["exit"] == expect, report
    assert all(check["detail"] and check["fix"] for check in failed.values())
    return failed


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


def test_a_sound_set_up_passes_with_nothing_spent_or_written(swarm):
    swarm.push(goal_files("double"))
    swarm.proves_with(PROVES)
    before = contents(swarm.repo.url)
    checks = swarm.cli("doctor", "--json").json["checks"]
    assert [check["name"] for check in checks if check["ok"]] == [
        *("configuration", "user", "sandbox", "git fetch", "git push", "toolchain"),
        *("provider prover", "store", "disk state_dir", "disk cache_dir"),
    ]
    assert contents(swarm.repo.url) == before
    assert not swarm.calls()
    assert not swarm.state.exists()


async def test_it_works_beside_the_daemon(swarm):
    async with swarm.daemon() as daemon:
        await daemon.lifecycle.settled()
        assert await failures(swarm, 0) == {}


async def test_a_bad_key_is_named(swarm):
    swarm.configure(prove={"wrokers": 2})
    assert "prove.wrokers" in (await failures(swarm, 2))["configuration"]["detail"]


async def test_it_goes_on_after_a_failure_and_finds_each_one(swarm, monkeypatch):
    monkeypatch.setenv("ELAN_HOME", str(swarm.folder))
    swarm.push({"lean-toolchain": "not a toolchain\n"})
    providers = {"typo": {"kind": "command", "argv": ["no-such-program"]}, "keyless": {"kind": "claude"}}
    swarm.configure(prove={"providers": ["tactics", *providers]}, providers=providers, disk={"min_free_mb": 1 << 40})
    swarm.state.mkdir()
    (swarm.state / "swarmd.db").write_bytes(damage := b"not a database" * 100)
    failed = await failures(swarm, 2)
    assert set(failed) == {
        "toolchain",
        "provider typo",
        "provider keyless",
        "store",
        "disk state_dir",
        "disk cache_dir",
    }
    assert (swarm.state / "swarmd.db").read_bytes() == damage


async def test_every_suites_toolchain_is_looked_for_and_curl_where_mathlib_needs_it(swarm, monkeypatch):
    manifest = {"packages": [{"name": "mathlib", "type": "git", "url": "https://example.invalid/mathlib", "rev": "0"}]}
    swarm.push({"targets/old/_verify/lean-toolchain": "not a pin\n", "lake-manifest.json": json.dumps(manifest)})
    monkeypatch.setattr("swarmd.lean.toolchain.Toolchain.env", {"PATH": "/nowhere"})
    assert set(await failures(swarm, 2)) == {"toolchain of targets/old", "curl"}


async def test_a_sandbox_that_cannot_start_is_found(swarm, monkeypatch):
    monkeypatch.setattr("swarmd.runtime.sandbox.find_program", lambda _name: Path("/bin/false"))
    assert set(await failures(swarm, 2)) == {"sandbox"}


async def test_an_agent_program_is_started_in_the_sandbox_and_asks_no_model(swarm, model):
    table = model.table("claude")
    swarm.configure(prove={"providers": ["mine"]}, providers={"mine": table})
    assert await failures(swarm, 0) == {}
    assert not model.asks
    swarm.configure(providers={"mine": table | {"program": "/bin/false"}})
    assert "does not start" in (await failures(swarm, 2))["provider mine"]["detail"]


@pytest.mark.parametrize("repo", [{"url": "nowhere.git"}, {"branch": "nothing"}])
async def test_a_wrong_address_or_branch_is_the_operators_to_change(swarm, repo):
    swarm.configure(repo=repo)
    assert set(await failures(swarm, 2)) == {"git fetch"}


async def test_servers_that_are_down_are_an_outage_unless_something_is_wrong_as_well(swarm, closed_port):
    swarm.configure(
        repo={"url": f"http://127.0.0.1:{closed_port}/a/b.git"},
        forge={"kind": "gitea", "token": {"file": (token := swarm.folder / "token")}},
        store={"url": f"postgresql://me@127.0.0.1:{closed_port}/swarmd"},
    )
    assert "cannot read the secret" in (await failures(swarm, 2))["token"]["detail"]
    token.write_text("made-up-token")
    assert set(await failures(swarm, 3)) == {"token", "git fetch", "store"}


async def test_a_tokens_rights_are_tried_without_a_write(host, swarms):
    repo = host.create_repo(PROJECT, users={"bot": "write", "alice": "read"}, private=True)
    branches = repo.branches()
    swarm = swarms(repo)
    assert await failures(swarm, 0) == {}
    # Gitea lets any reader begin a push, so a dry run passes there.
    denied = {"token", "git push"} if host.kind == "github" else {"token"}
    assert set(await failures(swarms(repo, user="alice"), 2)) == denied
    repo.token_file().write_text("made-up-token")
    failed = await failures(swarm, 2)
    assert set(failed) == {"token", "git fetch"}
    assert "made-up-token" not in str(failed)
    assert repo.branches() == branches


async def test_a_daemon_that_only_maintains_needs_no_toolchain_but_its_webhooks_secret(github, swarms):
    swarm = swarms(github.create_repo({"lean-toolchain": "not a toolchain"}))
    rules = {"provider": swarm.script("mine", PROVES), "webhook_port": 0, "webhook_secret": {"file": "secret"}}
    swarm.configure(prove={"enabled": False}, maintain=rules)
    assert set(await failures(swarm, 2)) == {"webhook"}


async def test_it_touches_nothing_for_a_state_folder_of_another_user(swarm, monkeypatch):
    swarm.state.mkdir()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    report = await doctor(swarm.file)
    assert [(check["name"], check["ok"]) for check in report["checks"]] == [("configuration", True), ("user", False)]


async def test_a_checkout_as_the_origin_is_found_out_and_the_remedy_works(swarm):
    git(swarm.folder, "clone", "--quiet", swarm.repo.url, "my checkout")
    swarm.configure(repo={"url": "my checkout"})
    remedy = (await failures(swarm, 2))["git push"]["detail"].split("`")[1]
    assert remedy in swarm.cli("init", swarm.folder / "other", "--repo", swarm.folder / "my checkout").stdout
    subprocess.run(remedy, shell=True, check=True)
    assert await failures(swarm, 0) == {}
    (file := swarm.folder / "double.lean").write_text(theorem("double", EASY))
    swarm.cli("goals", "add", file)
    assert (swarm.folder / "my checkout" / "goals" / "double.aisp").exists()


@pytest.mark.parametrize(
    ("text", "mode", "table", "complaint"),
    [
        ("#!/bin/sh\n", 0o644, {"argv": ["./run.sh"]}, "is not executable"),
        ("#!/bin/sh\r\n", 0o755, {"argv": ["./run.sh"]}, "CRLF"),
        ("", 0o644, {"argv": ["sh", "run.sh"]}, "the sandbox hides"),
        ("", 0o644, {"argv": ["sh", "run.sh"], "readable": ["rnu.sh"]}, "there is no"),
    ],
)
async def test_a_script_that_could_not_start_is_found_out(swarm, text, mode, table, complaint):
    (script := swarm.folder / "run.sh").write_bytes(text.encode())
    script.chmod(mode)
    swarm.configure(providers={"mine": {"kind": "command", **table}}, prove={"providers": ["mine"]})
    assert complaint in (await failures(swarm, 2))["provider mine"]["detail"]


async def test_each_read_that_maintenance_needs_is_tried_on_both_forges(projects, host):
    project = projects(host)
    project.pull()
    checks = {check["name"]: check for check in (await doctor(project.file))["checks"]}
    assert [name for name, check in checks.items() if not check["ok"]] == []
    assert checks["forge reads"]["detail"].endswith("checks, branch rules, comments, writers, reviews, approvals")
    assert checks["forge rules"]["detail"] == "pull requests merge into master by squash"


async def test_every_read_that_is_refused_is_named(project):
    project.pull()
    for method, path in [("GET", "/check-runs"), ("GET", "/issues/comments"), ("POST", "/graphql")]:
        project.repo.proxy.reply(method, path, 403, {"message": "Resource not accessible by personal access token"})
    failed = (await failures(project, 2))["forge reads"]
    assert "does not show its checks, comments, approvals" in failed["detail"]
    assert "classic token" in failed["fix"]


async def test_a_forks_upstream_is_read_too(swarms, github):
    upstream = github.create_repo(PROJECT)
    swarm = swarms(upstream.fork("frank"), user="frank")
    swarm.configure(fork={"upstream": upstream.name})
    swarm.repo.proxy.reply("GET", f"/repos/{upstream.name}/actions/runs", 403, {"message": "No"})
    assert f"{upstream.name} does not show its checks" in (await failures(swarm, 2))["forge reads"]["detail"]


@pytest.mark.parametrize(
    ("rule", "words"), [("required_signatures", "only signed commits"), ("required_linear_history", "neither a squash")]
)
async def test_a_rule_that_no_proof_could_meet_is_a_failure(swarms, github, rule, words):
    swarm = swarms(github.create_repo(PROJECT))
    swarm.repo.state.methods = {"merge"}
    swarm.repo.protect("main", rules=[{"type": rule}])
    assert words in (await failures(swarm, 2))["forge rules"]["detail"]


async def test_branches_that_cannot_be_deleted_are_mentioned(project):
    project.repo.protect("swarmd/*", rules=[{"type": "deletion"}])
    [rules] = [check for check in (await doctor(project.file))["checks"] if check["name"] == "forge rules"]
    assert "may not delete its branches" in rules["detail"]
