from unittest import mock

import anyio
import pytest
from structlog.testing import capture_logs

from swarmd.lean.server import Server
from swarmd.tactics.methods import METHODS
from swarmd.tactics.moves import Method, always
from swarmd.tactics.prover import TacticProver
from tests.support.swarm import LOCKED

COUNT_UP = """def doubled (a : Array Nat) : Array Nat :=
  let rec go (i : Nat) (acc : Array Nat) : Array Nat :=
    if i < a.size then go (i + 1) (acc.push (2 * a[i]!)) else acc
  go 0 #[]
"""
ONTO = "def onto : List Nat → Nat → Nat\n  | [], n => n\n  | x :: xs, n => onto xs (n + x)\n"
UNLOCK = "rw [box.is_seven]"


def goal(statement, preamble=""):
    return f"{preamble}\ntheorem wanted {statement} := by\n  sorry\n".lstrip()


def locked(more=""):
    return goal(": box.n % 2 = 1", LOCKED + more)


async def find_proof(project, source, **options):
    return await TacticProver(project, await project.read_goal("wanted", source), **options).prove()


async def complaints(project, module):
    return (await project.modules.compile("Wanted", module)).warnings


@pytest.mark.parametrize(
    ("preamble", "statement", "method"),
    [
        ("", "(n : Int) : (2310 : Int) ∣ 5 * (n ^ 31 - n)", "coe_lcm_dvd"),
        ("", "(n : Nat) (h : n % 3 ≠ 0) : n ^ 6 % 9 = 1", "Fin 9"),
        ("", "(n : Nat) : 7 ∣ n ^ 7 - n", "sub_mod_eq_zero"),
        ("", ": ¬ ∃ x y : Int, x ^ 2 = 5 * y + 2", "% 5"),
        ("", "(a b : Int) : a - b ∣ a ^ 3 - b ^ 3", "exact ⟨a ^ 2 + a * b + b ^ 2,"),
        ("", "(n : Nat) : Nat.Coprime (2 * n + 1) (n * (n + 1))", "gcd_dvd_left"),
        ("", "(a b : Int) : 2 * a * b ≤ a ^ 2 + b ^ 2", "sq_nonneg (a - b"),
        ("", "(n : Nat) (h : 5 ≤ n) : n ^ 2 < 2 ^ n", "induction m"),
        (
            "",
            "(A : Type) (r : A → A → Prop) : ¬ ∃ b, ∀ a, r b a ↔ ¬ r a a",
            "have := @h",
        ),
        ("", "(n : Nat) : ∃ m, m * 2 = n * (n + 1) * 4", "⟨2 * n ^ 2 + 2 * n, "),
        ("", "(n : Nat) (h : n * n + n = 90) : n = 9", "n ≤ 9"),
        ("", "(x y : Int) : x * y * (x * x + y * y) ≤ x ^ 4 + y ^ 4", "sq_nonneg"),
        (ONTO, "(xs : List Nat) (n : Nat) : onto xs n = n + xs.sum", "fun_induction onto"),
        ("def top (a : Array Int) := a.max?.getD 0", "(a) : ∀ x ∈ a, x ≤ top a", "max?_eq_some_iff"),
        pytest.param(COUNT_UP, "(a : Array Nat) : (doubled a).size = a.size", "have invariant", marks=pytest.mark.long),
    ],
)
async def test_each_method_gives_a_proof_that_compiles_silently(bare, preamble, statement, method):
    proof = await find_proof(bare, goal(statement, preamble), seconds=120)
    assert method in proof
    assert await complaints(bare, proof) == []


@pytest.mark.parametrize(
    ("preamble", "statement"),
    [
        ("def double (n : Nat) := n + n", "(n : Nat) : double n = 2 * n"),
        (ONTO, "(xs : List Nat) (n : Nat) : onto xs n = n + xs.sum"),
        pytest.param(COUNT_UP, "(a : Array Nat) : (doubled a).size = a.size", marks=pytest.mark.long),
    ],
)
async def test_an_imported_definition_is_unfolded_like_the_goals_own(project_with, preamble, statement):
    project = project_with({"library/Unsorry/Defs.lean": preamble})
    assert await find_proof(project, goal(statement, "import Unsorry.Defs"), seconds=120)


async def test_an_easy_goal_takes_one_warm_process_and_only_its_sorry_changes(bare):
    source = goal("(n : Nat) : n < n + 1", "-- Counting goes up.\n")
    with mock.patch.object(Server, "start", wraps=Server.start) as start:
        assert await find_proof(bare, source) == source.replace("sorry", "omega")
    assert start.call_count == 1


@pytest.mark.parametrize(
    "source",
    [
        "@[simp] theorem wanted (a b : Nat) : a.gcd b = b.gcd a := sorry",
        "theorem wanted (a b : Nat) : (match a with | 0 => 0 | _ + 1 => 0) = 0 ∧ a.gcd b = b.gcd a := by admit",
        "variable (a b : Nat) (h : a < b)\ninclude h\ntheorem wanted : a ≤ b := by\n  skip\n  sorry",
    ],
)
async def test_a_goal_is_proved_from_its_own_context_and_never_from_itself(bare, source):
    statement = await bare.statement("wanted", source)
    assert await bare.verify(statement, await TacticProver(bare, statement, seconds=120).prove())


async def test_only_the_linters_that_fire_are_switched_off(bare):
    proof = await find_proof(bare, goal("(p : Prop) : (∃ n : Nat, p) → p"))
    assert [line for line in proof.splitlines() if "set_option" in line] == ["set_option linter.unusedVariables false"]
    assert await complaints(bare, proof) == []


async def test_namespaces_options_and_indentation_survive(bare):
    source = (
        "namespace Shapes\n  def side := 4\n  set_option maxRecDepth 999 in\n  theorem area : side * side = 16 := by\n"
    )
    assert await find_proof(bare, f"{source}    sorry\nend Shapes\n") == f"{source}    decide\nend Shapes\n"


async def test_a_goal_that_is_false_at_small_values_is_given_up_at_once(bare):
    transcript = []
    assert await find_proof(bare, goal("(n : Nat) (h : 2 ≤ n) : n < 5"), note=transcript.append) is None
    assert transcript == ["⊢ n < 5", "given up: it is false at n = 5", "No proof: nothing else was worth trying."]


@pytest.mark.parametrize(
    "statement",
    ["(f : Nat → Nat) (k : Nat) : ∃ n, n * n ≤ k ∨ f n = 0", "(f : Nat → Nat) (h : ∀ x, f x = x) : 0 < f (9 ^ 6000)"],
)
async def test_no_method_trips_over_an_odd_goal(bare, statement):
    with capture_logs() as events:
        await find_proof(bare, goal(statement), seconds=3)
    assert "method.crashed" not in [each["event"] for each in events]


async def test_a_method_that_crashes_costs_the_goal_nothing(bare):
    with mock.patch.dict(METHODS, broken=Method(always, lambda _goal: 1 / 0)):
        assert await find_proof(bare, goal("(n : Nat) : n < n + 1"))


async def test_an_operators_script_is_tried_on_each_goal_that_a_step_leaves(bare):
    source = goal(": box.n % 2 = 1 ∧ 1 < 2", LOCKED)
    assert await find_proof(bare, source) is None
    assert UNLOCK in await find_proof(bare, source, scripts=[UNLOCK])


async def test_a_proof_that_needs_another_axiom_is_passed_over(bare):
    assert (await find_proof(bare, locked(), scripts=["native_decide", UNLOCK])).endswith(f"  {UNLOCK}\n")


async def test_a_move_that_hangs_does_not_starve_the_later_ones(bare):
    assert (await find_proof(bare, locked(), scripts=["sleep 900000", UNLOCK], seconds=10)).endswith(f"  {UNLOCK}\n")


async def test_a_move_that_crashes_lean_costs_the_search_none_of_its_goals(bare):
    crash = 'elab "crash" : tactic => do let _ ← (IO.Process.exit 1 : IO Unit)\n'
    source = goal("(p : Prop) : p → box.n % 2 = 1", f"import Lean\n{LOCKED}{crash}")
    proof = await find_proof(bare, source, scripts=["crash", UNLOCK], seconds=120)
    assert "intro" in proof
    assert proof.endswith(f"  {UNLOCK}\n")


async def test_the_deadline_ends_a_search_that_would_never_end(bare):
    forever = "".join(f"macro_rules | `(tactic| {name}) => `(tactic| sleep 900000)\n" for name in ("omega", "decide"))
    transcript = []
    assert await find_proof(bare, goal(": 1 < 2", forever), seconds=0.6, note=transcript.append) is None
    assert transcript[-1] == "No proof: time ran out."


async def test_starting_lean_does_not_count_against_the_deadline(lean, bare):
    async def slowly(*arguments):
        await anyio.sleep(2.1)
        return await start(*arguments)

    start, statement = Server.start, await bare.read_goal("wanted", goal(": 1 < 2"))
    await lean.memory.evict_idle()
    with mock.patch.object(Server, "start", slowly):
        assert await TacticProver(bare, statement, seconds=2).prove()
