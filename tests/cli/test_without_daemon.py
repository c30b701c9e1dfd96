"""With no daemon running, a command fetches main itself, so its answer is never stale."""

from pathlib import Path

from tests.support.forges import git
from tests.support.swarm import easy, goal_files


def test_the_gate_is_judged_on_main_as_it_is_now(swarm):
    swarm.push(goal_files("double"))
    swarm.sources_with("true")
    assert swarm.cli("source", "--if-pool-empty").stdout == "1 open goal(s) still to solve\n"
    commit = swarm.push(goal_files("other", easy(1)), {"goals/torn.aisp": "junk"})
    assert swarm.cli("source", "--if-pool-empty").stdout == "2 open goal(s) still to solve\n"
    pool = swarm.cli("goals", "--json").json
    assert pool["commit"] == commit
    assert [each["path"] for each in pool["invalid"]] == ["goals/torn.aisp"]
    assert swarm.calls() == []
    swarm.push(goal_files("double", status="blocked"), goal_files("other", status="blocked"), {"goals/torn.aisp": None})
    assert swarm.cli("source", "--if-pool-empty", "--json").json["cycles"] == 1


def test_an_origin_that_is_out_of_reach_is_an_outage_and_not_the_last_answer(swarm):
    swarm.push(goal_files("double"))
    swarm.cli("goals")
    Path(swarm.repo.url).rename(swarm.folder / "elsewhere.git")
    assert "cannot fetch" in swarm.cli("goals", expect=3).stderr


def test_a_private_origin_is_asked_with_the_forges_credential(swarms, gitea):
    swarm = swarms(gitea.create_repo(goal_files("double"), private=True))
    assert swarm.cli("goals", "--json").json["counts"]["open"] == 1


def test_a_default_branch_that_was_renamed_is_followed(swarm):
    swarm.push(goal_files("double"))
    swarm.cli("goals")
    git(swarm.repo.url, "branch", "--move", "main", "trunk")
    commit = swarm.repo.push("trunk", goal_files("other", easy(1)))
    assert swarm.cli("goals", "--json").json["commit"] == commit


def test_goals_that_this_daemon_cannot_prove_are_named(swarm):
    swarm.push(goal_files("words", phase="translate"))
    swarm.sources_with("true")
    assert "cannot prove words" in swarm.cli("source", "--if-pool-empty").stdout
