import pytest

from swarmd.providers import lean_tool
from tests.support.models import Call, Run, Say, Write
from tests.support.swarm import EASY, HOUSE_RULES, PROVES, goal_files, theorem

MODULE = "library/Unsorry/Double.lean"
LIBRARY = {
    "library/Unsorry/Defs.lean": "def twice (n : Nat) := n + n\n",
    "library/Unsorry/Facts.lean": "import Unsorry.Defs\ntheorem twice_is_even (n : Nat) : twice n % 2 = 0 := by\n"
    "  unfold twice; omega\n",
}
TWICE = goal_files("double", "(n : Nat) : twice n = 2 * n ∧ n ≤ n", header="import Unsorry.Defs\n\n")


async def answers(swarm, *calls):
    """Runs each command in one provider's sandbox, and gives what it printed, with its exit code."""
    script = "\n".join(f'{{ {call}; echo "[$?]"; }} > "$SHARED/said-{n}" 2>&1' for n, call in enumerate(calls))
    swarm.proves_with(script, attempts=1, decompose=False)
    await swarm.until_idle()
    return [(swarm.shared / f"said-{n}").read_text() for n in range(len(calls))]


async def test_check_gives_the_verifiers_verdict_with_the_house_rules(swarm):
    swarm.push(HOUSE_RULES, goal_files("double"))
    missing, wrong, warned, sorried, right, usage = await answers(
        swarm,
        "swarmd-lean check",
        "echo rfl | swarmd-lean check -",
        "echo 'simp only [Nat.two_mul, Nat.mul_zero]' > a; swarmd-lean check a",
        "swarmd-lean check $SWARMD_GOAL_FILE",
        r"printf '\357\273\277omega\r\n' > $SWARMD_OUTPUT; cd /; swarmd-lean check",
        "swarmd-lean prove",
    )
    assert missing.endswith("Double.lean: No such file or directory\n[1]\n")
    assert wrong.endswith("(line 2 is: rfl)\n[1]\n")
    assert "house rule" in warned
    assert sorried.endswith("[1]\n")
    assert right == "accepted\n[0]\n"
    assert usage.endswith("[2]\n")
    assert swarm.status_of("double") == "proved"


async def test_goals_try_and_search_see_the_goal_and_the_whole_project(swarm):
    swarm.push(LIBRARY, TWICE)
    goals, tried, scratch, by_name, by_type, in_lean, runs_code, built = await answers(
        swarm,
        r"printf 'constructor\n· sorry\n· exact h' | swarmd-lean goals -",
        r"printf 'constructor\n· sorry\n· have : n < 3 := sorry\n  omega' | swarmd-lean try -",
        "echo 'example : twice 1 = 2 := by sorry' | swarmd-lean goals -",
        "swarmd-lean search twice even",
        "swarmd-lean search 'twice _ % 2'",
        "swarmd-lean search 'Nat.gcd a b = Nat.gcd b a'",
        "echo '#eval IO.println 1' | swarmd-lean goals -",
        "cat library/Unsorry/Facts.lean > /dev/null && lake env lean $SWARMD_GOAL_FILE",
    )
    assert "The `sorry` on line 5\nn : Nat\n⊢ twice n = 2 * n" in goals
    assert "(line 6 is: · exact h)\nIts goal was:" in goals
    assert "⊢ n ≤ n" in goals
    assert "The `sorry` on line 5 is proved by\n" in tried
    assert tried.endswith("stays open:\nn : Nat\n⊢ n < 3\n[1]\n")
    assert "⊢ twice 1 = 2" in scratch
    assert by_name == by_type == "twice_is_even (n : Nat) : twice n % 2 = 0\n  -- in Unsorry.Facts\n[0]\n"
    assert in_lean.startswith("Nat.gcd_comm ")
    assert "`#eval`" in runs_code
    assert runs_code.endswith("[1]\n")
    assert built.endswith("[0]\n")


async def test_calls_are_bounded_and_an_answer_that_passed_is_not_lost(swarm, monkeypatch):
    monkeypatch.setattr(lean_tool, "MAX_CALLS", 1)
    swarm.push(goal_files("double"))
    _, second = await answers(swarm, f"{PROVES}; swarmd-lean check", "echo rfl > $SWARMD_OUTPUT; swarmd-lean check")
    assert "has had its 1 calls" in second
    assert swarm.status_of("double") == "proved"


@pytest.mark.parametrize("kind", ["claude", "codex", "openai"])
async def test_each_agent_checks_mends_and_lands_its_proof_in_one_run_on_a_host_with_room_for_one_lean(
    swarm, model, kind
):
    wrong, right = (theorem("double", EASY, proof) for proof in ("rfl", "omega"))
    if kind == "openai":
        steps = [Call("check", {"source": wrong}), Call("check", {"source": right})]
    else:
        steps = [Write(MODULE, wrong), Run("swarmd-lean check"), Write(MODULE, right), Run("swarmd-lean check")]
    model.script = lambda _ask: [*steps, Say("Done.")]
    swarm.push(goal_files("double"))
    swarm.configure(providers={"agent": model.table(kind)}, prove={"providers": ["agent"]}, lean={"host_memory_mb": 1})
    await swarm.until_idle()

    assert swarm.repo.read(MODULE) == right
    assert "(line 2 is: rfl)" in "".join(model.asks[-1].results)
    assert [run["outcome"] for run in swarm.cli("runs", "--json").json["runs"]] == ["proved"]
    assert "You have 30 minutes" in model.asks[0].prompt
    assert ("src/lean" in model.asks[0].prompt) == (kind != "openai")
