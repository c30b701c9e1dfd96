from contextlib import asynccontextmanager

import pytest

from swarmd.errors import WorkError
from swarmd.providers.tactics.probes import refuted_by, trivial_by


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
async def test_the_probe_names_what_closes_a_statement_in_one_step(scratchpad, preamble, statement, closer):
    assert await trivial_by(scratchpad, goal(statement, preamble)) == closer


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (goal(": undefined_name = 1"), "undefined_name"),
        (goal(": 1 +"), "does not elaborate"),
        (goal(": False", "import No.Such.Module"), "No"),
        (goal(": False", "#eval (IO.Process.exit 0 : IO Unit)"), "died"),
    ],
)
async def test_a_broken_probe_is_an_error_and_not_a_verdict(scratchpad, source, cause):
    with pytest.raises(WorkError, match=cause):
        await trivial_by(scratchpad, source)


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        (": ∀ x y : Int, x < y → x * x < y * y", "a small counterexample"),
        ("{α : Type} (xs : List α) : xs.reverse = xs", "a small counterexample"),
        ("(n : Nat) : 2 ∣ n * (n + 1)", None),
    ],
)
async def test_only_a_false_statement_is_refuted(scratchpad, statement, reason):
    assert await refuted_by(scratchpad, goal(statement), seconds=60) == reason


async def test_a_lean_that_dies_during_an_attempt_is_an_error(scratchpad):
    class DiesOnce:
        died = False

        @asynccontextmanager
        async def elaborate(self, source):
            if not self.died:
                self.died, source = True, source.partition("  try\n    trivial")[0]
            async with scratchpad.elaborate(source) as stream:
                yield stream

    with pytest.raises(WorkError, match="died while the triviality probe ran `trivial`"):
        await trivial_by(DiesOnce(), goal(": False"))
