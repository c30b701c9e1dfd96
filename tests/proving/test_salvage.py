import pytest

from swarmd.lean.answers import sound_module
from swarmd.proving.salvage import Salvager
from tests.support.models import Say
from tests.support.swarm import LOCKED, goal_files, theorem, writes

STATEMENT = "(a b : Nat) (h : a ≤ b) : a + box.n ≤ 7 + b ∧ a * box.n = 7 * a"
KEY = "have key : box.n = 7 := box.is_seven\n"


@pytest.fixture
def swarm(swarm):
    swarm.configure(prove={"salvage_seconds": 10})
    return swarm


async def salvaged(project, script, statement=STATEMENT):
    goal = await project.read_goal("wanted", theorem("wanted", statement, header=LOCKED))
    return goal, await Salvager(project, goal, seconds=120).salvage(script)


@pytest.mark.parametrize(
    ("script", "kept"),
    [
        (f"{KEY}constructor\n· rfl\n· rw [key, Nat.mul_comm]", "· rw [key, Nat.mul_comm]"),
        (f"{KEY}constructor\n· omega\n· rw [key, Nat.mul_com]", "rw [key, Nat.mul_comm]"),
        (f"{KEY}constructor\n· omega\n· simp only [key, no_such_lemma_at_all, Nat.mul_comm]", "[key, Nat.mul_comm]"),
        (f"{KEY}constructor\n· omega", "· omega"),
        (f"{KEY}constructor\nrfl\nrw [key, Nat.mul_comm]", "\n  rw [key, Nat.mul_comm]"),
        (f"{KEY}refine ⟨by omega, ?_⟩\nrw [key]\nsimp only [h]\nexact Nat.mul_comm _ _\nomega", "exact Nat.mul_comm"),
        (f"{KEY}have two : a + 7 ≤ 7 + b := Nat.le_refl _\nrw [key]\nexact ⟨two, Nat.mul_comm _ _⟩", "exact ⟨two,"),
        (f"{KEY}have wrong : b < a := by omega\nrw [key]\nexact ⟨by omega, Nat.mul_comm _ _⟩", "exact ⟨by omega"),
        (f"{KEY}rw [key]\nconstructor <;> nlinarith [h,\n  key]", "rw [key]"),
        (f"{KEY}rw [key]\nrefine ⟨?_, by omega⟩\ncalc a + 7 ≤ b + 7 := by rfl\n  _ = 7 + b := sorry", "calc a + 7"),
        (f"{KEY}rw [key]\nconstructor <;> sorry", "constructor"),
        ("have key : box.n = 7 := box.is_seven; rw [key]; exact ⟨by rfl, by rfl⟩", "exact ⟨by"),
        (f"{KEY}have : 2 ^ 5 = 32 := by native_decide\nrw [key]\nomega", "decide +kernel"),
    ],
    ids=[
        "a failing closer",
        "a misspelt lemma",
        "an invented lemma",
        "a missing case",
        "a closer among others",
        "needless steps",
        "a wrong term",
        "a false claim that nothing needs",
        "a tactic that the project lacks",
        "steps of calc",
        "one hole for two goals",
        "on one line",
        "native code",
    ],
)
async def test_what_compiles_is_kept_and_the_rest_is_proved_anew(bare, script, kept):
    goal, sketch = await salvaged(bare, script)
    assert sketch.goals == ()
    assert kept in await sound_module(bare, goal, sketch.module)


async def test_a_hole_that_stays_open_leaves_a_sketch_with_only_its_goal(bare):
    _, sketch = await salvaged(bare, "constructor\n· rfl\n· rfl", "(a : Nat) : a + 1 > a ∧ box.n % 2 = 1")
    assert sketch.module.endswith("constructor\n  · omega\n  · sorry\n")
    assert sketch.goals == ("a : Nat\n⊢ box.n % 2 = 1",)


@pytest.mark.parametrize("script", ["sorry", "rfl", "skip", "", "I could not prove it.", "#eval 1"])
async def test_an_answer_of_which_nothing_can_be_kept_is_not_made_into_the_models_proof(bare, script):
    assert (await salvaged(bare, script, "(a : Nat) : a < a + 1"))[1] is None


async def test_a_mended_proof_lands_after_one_run_and_is_credited_to_its_provider(swarm):
    swarm.push(goal_files("wanted", STATEMENT, header=LOCKED))
    swarm.proves_with(writes(f"{KEY}constructor\n· rfl\n· rw [key, Nat.mul_com]"))
    await swarm.until_idle()
    assert swarm.status_of("wanted") == "proved"
    assert len(swarm.calls()) == 1
    assert "provider≜prover" in swarm.repo.git("grep", "provider", swarm.repo.fetch(), "--", "library")


@pytest.mark.long
async def test_the_best_sketch_goes_to_the_next_provider_in_place_of_the_errors(swarm):
    swarm.push(goal_files("wanted", "(a : Nat) : a + 1 > a ∧ box.n % 2 = 1", header=LOCKED))
    first = swarm.script("first", writes("have one : 1 = 1 := rfl\nconstructor\n· rfl\n· rfl"))
    names = [first, swarm.script("worse", writes("refine ⟨by rfl, by rfl⟩")), swarm.script("last", "exit 1")]
    swarm.configure(prove={"providers": names, "attempts": 1, "decompose": False})
    await swarm.until_idle()
    assert "have one : 1 = 1 := rfl\n  constructor\n  · omega\n  · sorry" in swarm.prompt
    assert "⊢ box.n % 2 = 1" in swarm.prompt
    assert "was refused" not in swarm.prompt


async def test_a_bare_model_is_not_asked_again_for_what_code_can_mend(swarm, model):
    model.script = lambda _ask: [Say(f"```lean\n{KEY}constructor\n· rfl\n· rfl\n```")]
    swarm.push(goal_files("wanted", STATEMENT, header=LOCKED))
    swarm.configure(providers={"bare": model.table("openai")}, prove={"providers": ["bare"]})
    await swarm.until_idle()
    assert swarm.status_of("wanted") == "proved"
    assert len(model.asks) == 1


async def test_a_report_that_the_statement_is_false_becomes_the_reason(swarm):
    swarm.push(goal_files("wanted", "(n : Nat) : n < 3"))
    swarm.proves_with(writes("-- FALSE: n = 3"), attempts=1, decompose=False)
    assert "holds the statement to be false: n = 3" in (await swarm.until_idle())["arms"]["prove"]["reason"]
