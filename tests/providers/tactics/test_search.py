from contextlib import asynccontextmanager

import anyio
import pytest

from swarmd.providers.tactics.search import find_proof

COUNT_UP = """def doubled (a : Array Nat) : Array Nat :=
  let rec go (i : Nat) (acc : Array Nat) : Array Nat :=
    if i < a.size then go (i + 1) (acc.push (2 * a[i]!)) else acc
  go 0 #[]
"""
ONTO = "def onto : List Nat → Nat → Nat\n  | [], n => n\n  | x :: xs, n => onto xs (n + x)\n"
# True, and beyond every script that the portfolio has.
LOCKED = """@[irreducible] instance : Inhabited Nat := ⟨7⟩
macro "unlock" : tactic => `(tactic| with_unfolding_all rfl)
"""


def goal(statement, preamble=""):
    return f"{preamble}\ntheorem wanted {statement} := by\n  sorry\n".lstrip()


def locked(macros):
    return goal(": (default : Nat) = 7", LOCKED + macros)


async def complaints(pad, module):
    async with pad.elaborate(module) as stream:
        return [said async for said in stream]


class Counting:
    """A scratchpad that counts its processes, and can take long to start one."""

    def __init__(self, pad, delay=0):
        self.pad, self.delay, self.processes = pad, delay, 0

    @asynccontextmanager
    async def elaborate(self, source):
        self.processes += 1
        await anyio.sleep(self.delay)
        async with self.pad.elaborate(source) as stream:
            yield stream


@pytest.mark.parametrize(
    ("preamble", "statement", "method"),
    [
        ("", "(n : Int) : (2310 : Int) ∣ 5 * (n ^ 31 - n)", "coe_lcm_dvd"),
        ("", "(n : Nat) (h : n % 3 ≠ 0) : n ^ 6 % 9 = 1", "Fin 9"),
        ("", "(n : Nat) : 7 ∣ n ^ 7 - n", "sub_mod_eq_zero"),
        ("", ": ¬ ∃ x y : Int, x ^ 2 = 5 * y + 2", "% 5"),
        ("", "(a b : Int) : a - b ∣ a ^ 3 - b ^ 3", "exact ⟨a ^ 2 + a * b + b ^ 2,"),
        ("", "(n : Nat) : Nat.Coprime (2 * n + 1) (n * (n + 1))", "gcd_dvd_left"),
        ("", "(a b : Int) : 2 * a * b ≤ a ^ 2 + b ^ 2", "sq_nonneg (a - b)"),
        ("", "(n : Nat) (h : 5 ≤ n) : n ^ 2 < 2 ^ n", "induction k"),
        ("", "(A : Type) (r : A → A → Prop) : ¬ ∃ b, ∀ a, r b a ↔ ¬ r a a", "have := @h"),
        (ONTO, "(xs : List Nat) (n : Nat) : onto xs n = n + xs.sum", "fun_induction onto"),
        ("def top (a : Array Int) := a.max?.getD 0", "(a) : ∀ x ∈ a, x ≤ top a", "max?_eq_some_iff"),
        (COUNT_UP, "(a : Array Nat) : (doubled a).size = a.size", "have invariant"),
    ],
)
async def test_each_method_gives_a_proof_that_compiles_silently(scratchpad, preamble, statement, method):
    proof = await find_proof(scratchpad, goal(statement, preamble), seconds=120)
    assert method in proof
    assert await complaints(scratchpad, proof) == []


async def test_an_easy_goal_takes_one_process_and_only_its_sorry_changes(scratchpad):
    source = goal("(n : Nat) : n < n + 1", "-- Counting goes up.\n")
    pad = Counting(scratchpad)
    assert await find_proof(pad, source) == source.replace("sorry", "omega")
    assert pad.processes == 1


async def test_only_the_linters_that_fire_are_switched_off(scratchpad):
    proof = await find_proof(scratchpad, goal("(p : Prop) : (∃ n : Nat, p) → p"))
    assert [line for line in proof.splitlines() if "set_option" in line] == ["set_option linter.unusedVariables false"]
    assert await complaints(scratchpad, proof) == []


async def test_namespaces_and_options_survive_and_comments_with_banned_words_do_not(scratchpad):
    preamble = "namespace Shapes\ndef side := 4\nset_option maxRecDepth 999 in\n/-- We admit no sorry. -/"
    proof = await find_proof(scratchpad, goal(": side * side = 16", preamble) + "\nend Shapes\n")
    assert "sorry" not in proof
    assert "admit" not in proof
    assert await complaints(scratchpad, proof + "example := Shapes.wanted\n") == []


@pytest.mark.parametrize("statement", ["(n : Nat) : n < 5", ": undefined_name = 1"])
async def test_a_false_or_broken_statement_has_no_proof(scratchpad, statement):
    assert await find_proof(scratchpad, goal(statement)) is None


async def test_a_tactic_that_the_project_has_is_used_after_those_that_it_lacks(scratchpad):
    proof = await find_proof(scratchpad, locked('macro "aesop" : tactic => `(tactic| unlock)'))
    assert proof.endswith(":= by\n  aesop\n")


async def test_a_proof_that_needs_another_axiom_is_passed_over(scratchpad):
    macros = 'macro "ring" : tactic => `(tactic| native_decide)\nmacro "aesop" : tactic => `(tactic| unlock)'
    assert (await find_proof(scratchpad, locked(macros))).endswith(":= by\n  aesop\n")


async def test_an_attempt_that_hangs_does_not_starve_the_later_ones(scratchpad):
    macros = 'macro "ring" : tactic => `(tactic| sleep 900000)\nmacro "aesop" : tactic => `(tactic| unlock)'
    assert (await find_proof(scratchpad, locked(macros), seconds=10)).endswith(":= by\n  aesop\n")


async def test_the_deadline_ends_a_search_that_would_never_end(scratchpad):
    source = goal(": False", "example : True := by sleep 900000; trivial")
    assert await find_proof(scratchpad, source, seconds=0.3) is None


async def test_starting_lean_does_not_count_against_the_deadline(scratchpad):
    assert await find_proof(Counting(scratchpad, delay=2.1), goal(": 1 < 2"), seconds=2)
