"""swarmd on real Mathlib: `make test-mathlib MATHLIB_PROJECT=DIR`, with a built Lake project that requires it.

One test replays published proofs. It is skipped unless `PUBLISHED_PROOFS` names a checkout of unsorry, and `CORPUS`
a file of its goals as JSON Lines of {"id", "lean"}.
"""

import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from swarmd.errors import WorkError
from swarmd.goals.unsorry.house_rules import publishable_module
from swarmd.lean.layout import camel
from swarmd.lean.project import GoalFile
from swarmd.runtime.programs import find_program
from swarmd.runtime.tasks import in_parallel
from swarmd.tactics.prover import TacticProver
from tests.support import swarm as support
from tests.support.forges import git
from tests.support.mathlib import BUILT, HAS_MATHLIB, published_library, use_mathlib
from tests.support.swarm import LOCKED, WAITS, goal_files, offers, theorem, until, writes

pytestmark = pytest.mark.skipif(not HAS_MATHLIB, reason="MATHLIB_PROJECT names no project")
HEADER = "import Mathlib\n\n"
SQUARES = "(a b : ℝ) : 2 * a * b ≤ a ^ 2 + b ^ 2"


@pytest.fixture
def mathlib(swarm, monkeypatch):
    """A swarm that requires what the built project does, and borrows its packages."""
    monkeypatch.setattr(support, "PATIENCE", 3500)
    use_mathlib(swarm)
    return swarm


def builds_with_plain_lean(swarm, module):
    git(swarm.folder, "clone", "--quiet", swarm.repo.url, "clone")
    search_path = ":".join(map(str, BUILT.glob(".lake/packages/*/.lake/build/lib/lean")))
    command = [find_program("lean"), swarm.folder / "clone" / "library" / "Unsorry" / f"{module}.lean"]
    return subprocess.run(command, env={"LEAN_PATH": search_path}).returncode == 0


async def main_project(daemon):
    return await daemon.projects.open(await daemon.view.fetch_main())


async def test_the_whole_loop_proves_sources_and_proves_again(mathlib, tmp_path):
    (tmp_path / "TwoSquares.lean").write_text(f"{HEADER}lemma two_squares {SQUARES} := by\n  sorry\n")
    mathlib.cli("goals", "add", tmp_path / "TwoSquares.lean")
    odds = "(n : ℕ) : ∑ i ∈ Finset.range n, (2 * i + 1) = n ^ 2"
    proof = "induction n with\n  | zero => rfl\n  | succ n ih => rw [Finset.sum_range_succ, ih]; ring"
    again = theorem("again", ": ∀ x y : Real, 2*x*y <= x^2 + y^2", "exact two_mul_le_add_sq", HEADER)
    sourced = [{"id": "odds", "lean": theorem("odds", odds, proof, HEADER)}, {"id": "again", "lean": again}]
    mathlib.sources_with(offers(*sourced), cycles_per_day=1)
    status = await mathlib.until_idle()
    assert [mathlib.status_of(goal) for goal in ("two-squares", "odds")] == ["proved", "proved"]
    assert status["pool"]["proved"] == 2
    assert builds_with_plain_lean(mathlib, "Odds")


async def test_on_a_host_of_12_gb_two_workers_go_on_while_a_provider_waits(mathlib):
    mathlib.push(goal_files("locked", ": box.n % 2 = 1", header=HEADER + LOCKED))
    waiting = mathlib.script("waiting", f"swarmd-lean goals; {WAITS}; {writes('rw [box.is_seven]')}")
    mathlib.configure(prove={"providers": ["tactics", waiting], "workers": 3}, lean={"host_memory_mb": 12_000})
    async with mathlib.daemon() as daemon:
        await mathlib.arrival()
        mathlib.push(*(goal_files(f"above-{n}", f"(a : ℝ) : 2 * a ≤ a ^ 2 + {n}", header=HEADER) for n in range(1, 5)))
        await until(daemon, lambda: daemon.view.snapshot.counts["proved"] == 4)
        mathlib.release()
        await until(daemon, lambda: daemon.view.snapshot.counts["proved"] == 5)
    assert mathlib.status_of("locked") == "proved"


async def test_tactics_proves_a_goal_of_each_kind(mathlib):
    statements = [
        "(n : ℕ) (h : 2 ≤ n) : ∑ k ∈ Icc 2 n, (1 : ℚ) / (k * (k - 1)) = 1 - 1 / n",
        "(n : ℕ) : ∑ k ∈ range (n + 1), k * n.choose k * 2 = n * 2 ^ n",
        "(n : ℕ) : ∑ k ∈ range n, Nat.fib (2 * k + 1) = Nat.fib (2 * n)",
        "(n : ℕ) (h : 5 ≤ n) : 2 * 2 ^ n < n.factorial",
        "(a b : ℝ) (ha : 0 < a) (hb : 0 < b) : 9 / (a + b) ≤ 1 / a + 4 / b",
        "(a b : ℝ) : |a + b| + |a - b| ≤ 2 * max |a| |b|",
        "(x y : ℂ) (h : x + y = 5) (g : x * y = 3) : x ^ 3 + y ^ 3 = 80",
        "(f : ℝ → ℝ) (h : ∀ x, f x + 2 * f (3 - x) = x) : f 1 = 1",
        "(n : ℤ) : 42 ∣ n ^ 7 - n",
        "(p : ℕ) (h : p.Prime) (g : 3 < p) : p ^ 2 % 12 = 1",
        "(n : ℕ) : Nat.Coprime (5 * n + 3) (7 * n + 4)",
        "(n : ℕ) (h : 1 < n) : ¬ (n ^ 3 + 1).Prime",
        "(n : ℤ) : ∃ m, n ^ 2 * (n + 2) ^ 2 + 2 * n * (n + 2) + 1 = m ^ 2",
    ]
    mathlib.configure(prove={"enabled": False})

    async def is_proved(statement):
        goal = await project.read_goal("t", theorem("t", statement, header=f"{HEADER}open Finset\n\n"))
        proof = await TacticProver(project, goal, seconds=60).prove()
        return proof and await publishable_module(project, goal, proof)

    async with mathlib.daemon() as daemon:
        project = await main_project(daemon)
        assert [statement for statement in statements if not await is_proved(statement)] == []


async def test_a_models_lemmas_become_private_and_an_import_that_mathlib_has_is_dropped(mathlib):
    helper = "lemma gap (a b : ℝ) : 0 ≤ (a - b) ^ 2 := by positivity\n\n"
    answer = theorem("squares", SQUARES, "nlinarith [gap a b]", f"import Mathlib.Tactic.Linarith\n\n{helper}")
    mathlib.push(goal_files("squares", SQUARES, header=HEADER))
    mathlib.proves_with(writes(answer))
    await mathlib.until_idle()
    expected = theorem("squares", SQUARES, "nlinarith [gap a b]", f"{HEADER}private {helper}")
    assert mathlib.repo.read("library/Unsorry/Squares.lean") == expected


async def test_mathlibs_own_ways_to_run_code_or_to_outlive_a_module_are_refused(mathlib):
    refused = {
        theorem("t", SQUARES, "have := eval% 1 + 1; nlinarith"): "`eval%` runs code",
        theorem("t", SQUARES, "conv => run_conv pure ()"): "`run_conv` runs code",
        theorem("t", SQUARES, '#leansearch "squares."'): "`#leansearch` runs code",
        theorem("t", SQUARES, "linarith (config := { discharger := do pure () })"): "give them only numbers",
        theorem("t", SQUARES, "aesop (config := { maxGoals := (fun n => n) 9 })"): "give them only numbers",
        theorem("t", SQUARES, "have := Mathlib.Tactic.Ring.proveEq; nlinarith"): "is for metaprograms",
        theorem("t", SQUARES, header="@[to_additive] lemma h : 1 = 1 := rfl\n"): "`to_additive` is not allowed",
        theorem("t", SQUARES, header="@[aesop safe] lemma h : 1 = 1 := rfl\n"): "write `local aesop`",
        theorem("t", SQUARES, header='notation3 "two" => 2\n'): "`notation3` is not allowed",
    }
    mathlib.configure(prove={"enabled": False})
    async with mathlib.daemon() as daemon:
        project, goal = await main_project(daemon), GoalFile(theorem("t", SQUARES, header=HEADER), "T")
        for module, reason in refused.items():
            with pytest.raises(WorkError, match=reason):
                await project.screen(goal, HEADER + module)
        ruled = theorem(
            "t", SQUARES, "exact two_mul_le_add_sq a b", f"{HEADER}@[aesop safe] private lemma h : 1 = 1 := rfl\n"
        )
        with pytest.raises(WorkError, match="would change every module that imports it"):
            await project.check(goal, ruled)


async def test_mathlibs_usual_tactics_and_definitions_pass(mathlib):
    helpers = """open Real Finset in
noncomputable def mean (s : Finset ℕ) : ℝ := (∑ i ∈ s, (i : ℝ)) / #s
def tri : ℕ → ℕ | 0 => 0 | n + 1 => tri n + n + 1
def halvings (n : ℕ) : ℕ := if h : n = 0 then 0 else halvings (n / 2) + 1
decreasing_by omega
local instance : Fact (Nat.Prime 7) := ⟨by norm_num⟩
lemma a1 (n : ℕ) : halvings n ≤ n := by fun_induction halvings n <;> omega
lemma a2 (n : ℕ) : 2 * tri n = n * (n + 1) := by induction n <;> simp [tri] <;> nlinarith
lemma a3 (x : ℝ) (h : x ≠ 0) : x / x = 1 := by field_simp
lemma a4 (p q : Prop) (h : p ∧ q) : q ∨ p := by aesop (config := { terminal := true })
lemma a5 : ∀ x : ZMod 7, x ^ 7 = x := by decide +kernel
lemma a6 (a b : ℝ) (h : a ≤ b) : a + 1 ≤ b + 1 := by gcongr
lemma a7 (z : ℂ) (h : z = Complex.I) : z ^ 2 = -1 := by subst h; linear_combination Complex.I_sq
lemma a8 (n : ℕ) (h : n < 3) : n.factorial ≤ 2 := by interval_cases n <;> norm_num [Nat.factorial]
lemma a9 (a b : ℕ) (h : b ≤ a) : a - b + b = a := by zify [h]; ring_nf
lemma b1 (f : ℕ → ℕ) (a b : ℕ) (h : a = b) : f a = f b := congr(f $h)
"""
    mathlib.configure(prove={"enabled": False})
    async with mathlib.daemon() as daemon:
        project = await main_project(daemon)
        goal = await project.statement("t", theorem("t", SQUARES, header=HEADER))
        module = await publishable_module(project, goal, theorem("t", SQUARES, "exact two_mul_le_add_sq a b", helpers))
    assert module.count("private ") == 14


@pytest.mark.skipif(not os.environ.get("PUBLISHED_PROOFS"), reason="PUBLISHED_PROOFS names no checkout")
async def test_unsorrys_published_proofs_pass_unless_they_declare_a_linter_hook(mathlib):
    checkout = Path(os.environ["PUBLISHED_PROOFS"])
    library = published_library(checkout)
    goals = [json.loads(line) for line in Path(os.environ["CORPUS"]).read_text().splitlines()]
    mathlib.push(library)
    mathlib.configure(prove={"enabled": False})

    async def verdict(goal):
        proof = library[f"library/Unsorry/{camel(goal['id'])}.lean"]
        try:
            await publishable_module(project, await project.read_goal(goal["id"], goal["lean"]), proof)
        except WorkError as refusal:
            try:
                await project.modules.compile(project.layout.module(goal["id"]), proof)
            except WorkError:
                return "no longer compiles"
            return (
                "declares a linter hook" if "unused_variables_ignore_fn" in str(refusal) else f"{goal['id']}: {refusal}"
            )
        return "passes"

    async with mathlib.daemon() as daemon:
        project = await main_project(daemon)
        verdicts = Counter(await in_parallel(verdict, goals, at_once=2))
    print(verdicts)
    assert set(verdicts) <= {"passes", "no longer compiles", "declares a linter hook"}
    assert verdicts["passes"] > len(goals) / 2
