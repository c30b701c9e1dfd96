from tests.support.swarm import (
    FALSE,
    PROVES,
    easy,
    goal_files,
)


def test_prove_alone_does_one_goal_or_the_one_named_and_says_when_it_failed(swarm):
    swarm.push(*(goal_files(f"goal-{n}", easy(n)) for n in range(3)), goal_files("wrong", FALSE, aff=-9))
    swarm.proves_with(PROVES, attempts=1, decompose=False)
    swarm.sources_with("true")
    assert swarm.cli("prove", "--once", "--json").json["proved"] == 1
    swarm.cli("prove", "--goal", "goal-2")
    assert "backing off" in swarm.cli("prove", "--goal", "wrong", expect=1).stdout
    assert "did you mean goal-1?" in swarm.cli("prove", "--goal", "goal-11", expect=2).stderr
    assert [call[2] for call in swarm.calls()] == ["goal-0", "goal-2", "wrong"]
