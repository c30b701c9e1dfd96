"""Answers that main alone decides are given without the daemon, and are never stale."""

from pathlib import Path

from tests.support.forges import git
from tests.support.swarm import (
    easy,
    goal_files,
)


def test_a_remembered_answer_is_given_only_while_main_and_the_configuration_are_unchanged(swarm):
    swarm.push(goal_files("double"))
    swarm.sources_with("true")
    first = swarm.cli("source", "--if-pool-empty", "--json").json
    (swarm.state / "swarmd.db").write_text("The daemon's own code would refuse this.")
    assert swarm.cli("source", "--if-pool-empty", "--json").json == first
    assert swarm.cli("goals", "--json").json["counts"]["open"] == 1
    swarm.cli("source", "--if-pool-empty", env={"UNSORRY_MAX_GOALS": "7"}, expect=2)

    for path in swarm.state.glob("swarmd.db*"):
        path.unlink()
    swarm.push(goal_files("double", status="blocked"))
    assert swarm.cli("source", "--if-pool-empty", "--json").json["cycles"] == 1


def test_after_main_has_moved_the_answer_is_fresh_and_still_needs_no_store(swarm):
    swarm.push(goal_files("double"))
    swarm.sources_with("true")
    swarm.cli("goals")
    (swarm.state / "swarmd.db").write_text("The daemon's own code would refuse this.")
    commit = swarm.push(goal_files("other", easy(1)), {"goals/torn.aisp": "junk"})
    assert swarm.cli("source", "--if-pool-empty").stdout == "2 open goal(s) still to solve\n"
    pool = swarm.cli("goals", "--json").json
    assert (pool["commit"], [each["path"] for each in pool["invalid"]]) == (commit, ["goals/torn.aisp"])
    assert swarm.calls() == []


def test_an_origin_that_is_out_of_reach_is_an_outage_and_not_the_last_answer(swarm):
    swarm.push(goal_files("double"))
    swarm.cli("goals")
    Path(swarm.repo.url).rename(swarm.folder / "elsewhere.git")
    assert "cannot fetch" in swarm.cli("goals", expect=3).stderr


def test_a_private_origin_is_asked_with_the_forges_credential(swarms, gitea):
    swarm = swarms(gitea.create_repo(goal_files("double"), private=True))
    swarm.cli("goals")
    (swarm.state / "swarmd.db").write_text("The daemon's own code would refuse this.")
    swarm.push(goal_files("other", easy(1)))
    assert swarm.cli("goals", "--json").json["counts"]["open"] == 2


def test_a_default_branch_that_was_renamed_is_followed(swarm):
    swarm.push(goal_files("double"))
    swarm.cli("goals")
    git(swarm.repo.url, "branch", "--move", "main", "trunk")
    commit = swarm.repo.push("trunk", goal_files("other", easy(1)))
    assert swarm.cli("goals", "--json").json["commit"] == commit


def test_goals_that_this_daemon_cannot_prove_are_named_every_time(swarm):
    swarm.push(goal_files("words", phase="translate"))
    swarm.sources_with("true")
    assert ["cannot prove words" in swarm.cli("source", "--if-pool-empty").stdout for _ in range(2)] == [True, True]
