import pytest

from swarmd.errors import WorkError
from swarmd.tactics.probes import refuted_by, trivial_by


def goal(statement, preamble=""):
    return f"{preamble}\ntheorem wanted {statement} := by\n  sorry\n"


@pytest.mark.parametrize(
    ("preamble", "statement", "closer"),
    [
        ("", "(a b : Nat) (h : a < b) : 2 * a + 1 < 2 * b", "omega"),
        ("", "(a b c : Nat) : (a.gcd b).gcd c = a.gcd (b.gcd c)", "the lemma Nat.gcd_assoc"),
        ("", "(a b : Int) : (a + b) * (a - b) = a * a - b * b", None),
        ('macro "ring" : tactic => `(tactic| grind)', "(a : Int) : (a + 1) * (a - 1) = a * a - 1", "ring"),
    ],
)
async def test_the_probe_names_what_closes_a_statement_in_one_step(bare, preamble, statement, closer):
    assert await trivial_by(bare, await bare.read_goal("wanted", goal(statement, preamble))) == closer


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        (": ∀ x y : Int, x < y → x * x < y * y", "a small counterexample"),
        ("{α : Type} (xs : List α) : xs.reverse = xs", "a small counterexample"),
        ("{α : Type} [BEq α] (xs : List α) (h : xs ≠ []) : xs.eraseDups = xs", "a small counterexample"),
        ("(a b : Nat) (h : b < 3) : a - b + b = a", "a small counterexample"),
        ("(n : Nat) : 2 ∣ n * (n + 1)", None),
    ],
)
async def test_only_a_false_statement_is_refuted(bare, statement, reason):
    assert await refuted_by(bare, await bare.read_goal("wanted", goal(statement)), seconds=60) == reason


async def test_a_lean_that_dies_during_an_attempt_is_an_error_and_not_a_verdict(bare):
    crash = 'import Lean\nelab "ring" : tactic => do let _ ← (IO.Process.exit 1 : IO Unit)'
    with pytest.raises(WorkError, match="died while the triviality probe ran `ring`"):
        await trivial_by(bare, await bare.read_goal("wanted", goal(": False", crash)))
