import json

import pytest

from swarmd.goals.unsorry import records
from tests.support.swarm import (
    EASY,
    PROJECT,
    LocalRepo,
    candidate,
    easy,
    goal_files,
    theorem,
)


def test_goals_add_reports_each_refusal_and_adds_the_rest_however_the_files_were_saved(swarms, tmp_path):
    swarm = swarms(LocalRepo(tmp_path / "bare.git", {"README.md": "No goals folder yet.\n"}))
    twin = "theorem twin : secret = 1 := by\n  sorry\n"
    lines = [
        {"id": "twin-a", "lean": f"def secret := 1\n{twin}"},
        {"id": "twin-b", "lean": f"def secret := 0 + 1\n{twin}"},
        {"id": "again", "lean": theorem("again", EASY.replace("(n", "(m").replace("n + n = 2 * n", "m + m = 2 * m"))},
        {"id": "ill-typed", "lean": theorem("bad", ": 1 = true")},
        {"id": "finished", "lean": theorem("finished", easy(1), "omega")},
        {"id": "two", "lean": theorem("one", easy(2)) + theorem("two", easy(3))},
    ]
    files = {
        "double.lean": b"\xef\xbb\xbf\r\n" + theorem("double", EASY).replace("\n", "\r\n").encode(),
        "latin.lean": b"-- caf\xe9\n",
        "more.jsonl": "\r\n\r\n".join([*map(json.dumps, lines), "{"]).encode(),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    report = swarm.cli("goals", "add", *(tmp_path / name for name in files), "--json", expect=1).json
    reasons = {each["id"].rpartition("/")[2]: each["reason"] for each in report["refused"]}
    assert report["added"] == ["double", "twin-a", "twin-b"]
    assert swarm.repo.read("goals/double.lean") == theorem("double", EASY)
    expected = {
        "again": "again is a duplicate of double",
        "ill-typed": "does not compile",
        "finished": "no theorem that ends in `sorry`",
        "latin": "latin.lean: not UTF-8",
        "two": "more than one theorem",
        "more.jsonl:13": "not a goal",
    }
    assert {id: words in reasons[id] for id, words in expected.items()} == dict.fromkeys(reasons, True)


@pytest.mark.long
def test_any_theorem_that_lean_reads_is_added_proved_and_indexed_under_its_real_name(swarm, tmp_path):
    files = {
        "indented": ("namespace Deep\n  theorem inner {} := by\n    sorry\nend Deep\n", "indented", "Deep.inner"),
        "documented": ("/-- A theorem. -/ theorem told {} := by sorry\n", "documented", "told"),
        "opened": ("open Nat in theorem opened {} := sorry\n", "opened", "opened"),
        "admitted": ("theorem admitted {} := by admit\n", "admitted", "admitted"),
        "φ_comm": ("theorem φ_comm {} := by sorry\n", "phi-comm", "φ_comm"),
        "my goal": ("theorem «my goal» {} := by sorry\n", "my-goal", "«my goal»"),
        "odd": ("theorem «a;b}}@c» {} := by sorry\n", "odd", "«a_b__c»"),
        "AddComm": ("theorem Nat.foo {} := by sorry\n", "add-comm", "Nat.foo"),
        "helped": ("theorem first : True := trivial\nprivate theorem last {} := sorry", "helped", "last"),
    }
    for number, (stem, (template, _, _)) in enumerate(files.items(), 1):
        (tmp_path / f"{stem}.lean").write_text(template.format(easy(number)))
    swarm.cli("goals", "add", *(tmp_path / f"{stem}.lean" for stem in files))
    swarm.cli("run", "--until-idle")
    entries = [records.fields(swarm.repo.read(path).encode(), "lemma") for path in swarm.files("library/index")]
    assert {entry["goal"]: entry["name"] for entry in entries} == {id: name for _, id, name in files.values()}
    swarm.lake_build()


def test_goals_add_tells_the_maintainer_of_a_name_that_lean_bound_by_itself(swarm, tmp_path):
    swarm.push({"lakefile.toml": PROJECT["lakefile.toml"].replace("autoImplicit = false", "")})
    (tmp_path / "typo.lean").write_text(theorem("typo", "(count : Nat) (h : cuont < 1) : count < 1"))
    said = swarm.cli("goals", "add", tmp_path / "typo.lean").stdout
    assert "check typo: Lean has bound `cuont` by itself" in said
    assert swarm.status_of("typo") == "open"


async def test_a_daemon_that_only_maintains_neither_counts_nor_adds_goals(project):
    project.push(goal_files("double"))
    async with project.running() as daemon:
        added = await daemon.ask("goals_add", files={"double.lean": theorem("double", easy(1))})
        assert added["exit"] == 2
        assert (await daemon.ask("goals"))["exit"] == 2
        assert project.writes() == []


def test_a_pause_holds_a_cycle_that_is_asked_for(swarm):
    swarm.sources_with("true")
    swarm.cli("pause")
    assert "paused by the operator" in swarm.cli("source", "--if-pool-empty").stdout
    assert swarm.calls() == []


def test_a_goal_that_could_not_be_pushed_holds_its_id_and_lands_at_the_next_start(swarm):
    refusal, file = swarm.repo.hook("pre-receive", "exit 1"), swarm.folder / "double.lean"
    swarm.configure(repo={"poll_seconds": 3600})
    file.write_text(theorem("double", EASY))
    swarm.cli("goals", "add", file, expect=3)
    file.write_text(theorem("double", easy(1)))
    assert "taken by a goal on its way to main" in swarm.cli("goals", "add", file, expect=1).stdout
    refusal.unlink()
    swarm.cli("run", "--until-idle")
    assert swarm.repo.read("goals/double.lean") == theorem("double", EASY)
    assert swarm.status_of("double") == "proved"


def test_a_theme_is_named_when_it_has_no_candidates_and_a_block_comment_describes_one(swarm):
    file = "backlog/candidates/sums/times-3.lean"
    swarm.push(goal_files("done", status="archived"), {file: f"/- Three\n   times. -/\n{candidate(3)['lean']}"})
    swarm.configure(sourcing={"enabled": True})
    assert "backlog/candidates/smus/" in swarm.cli("source", "--theme", "smus").stdout
    assert swarm.cli("source", "--theme", "sums/", "--json").json["added"] == ["times-3"]
    assert "Three times." in swarm.repo.read("backlog/times-3.md")
