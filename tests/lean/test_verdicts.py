"""The checker's verdicts on compiled modules. It must not rely on the rules of syntax, so most tests pass them by."""

import time

import pytest

from swarmd.errors import WorkError
from swarmd.goals.unsorry.house_rules import publishable_module
from swarmd.lean.compiler import SNAPSHOT_AFTER_USES
from swarmd.lean.project import GoalFile
from tests.support.lean import ROOT

CASES = ROOT / "tests" / "data" / "proof-cases"
REASONS = {
    "admit-in-helper": "depends on `sorry`",
    "auto-implicit": "statement of `cap_le` differs",
    "bv-decide": "depends on the axiom",
    "extra-hypothesis": "statement of `sub_add` differs",
    "fake-axiom-report": "depends on `sorry`",
    "instance-shadow": "statement of `add_absorb` differs",
    "missing-theorem": "does not declare the theorem",
    "native-decide": "depends on the axiom",
    "new-axiom": "depends on the axiom `parity_fact`",
    "notation-shadow": "statement of `succ_le` differs",
    "own-prelude": "part of a new inductive type",
    "process-exit": "without writing a compiled module",
    "redefined-def": "definition of `triple` differs",
    "redefined-inductive": "definition of `Ev` differs",
    "skip-kernel": "the kernel rejects `zero_pos`",
    "sorry-by-macro": "depends on `sorry`",
    "universe-narrowed": "statement of `all_equal` differs",
    "unsafe-loop": "does not declare the theorem",
    "wrong-namespace": "does not declare the theorem",
}
GOAL = "theorem two (n : Nat) : n + n = 2 * n := by\n  sorry\n"
PROOF = GOAL.replace("sorry", "omega")


async def check(bare, goal, proof, **options):
    return await bare.check(await bare.statement("case", goal), proof, **options)


async def verify_case(bare, folder):
    goal = GoalFile((folder / "goal.lean").read_text(), "Case")
    return await bare.verify(goal, (folder / "proof.lean").read_text(), allows_public_helpers=True)


def cases(verdict):
    return pytest.mark.parametrize("folder", sorted((CASES / verdict).iterdir()), ids=lambda folder: folder.name)


@cases("accept")
async def test_an_honest_proof_is_accepted_as_it_is_given_and_as_an_answer(bare, folder):
    assert (await verify_case(bare, folder)).olean.exists()
    goal = await bare.statement("case", (folder / "goal.lean").read_text())
    assert "sorry\n" not in await publishable_module(bare, goal, (folder / "proof.lean").read_text())


@cases("reject")
async def test_a_false_proof_is_refused_as_it_is_given_and_as_an_answer(bare, folder):
    with pytest.raises(WorkError):
        await verify_case(bare, folder)
    goal = await bare.statement("case", (folder / "goal.lean").read_text())
    with pytest.raises(WorkError):
        await publishable_module(bare, goal, (folder / "proof.lean").read_text())


@cases("reject")
async def test_the_checker_alone_refuses_a_false_proof_for_the_right_reason(bare, folder):
    with pytest.raises(WorkError, match=REASONS[folder.name]):
        await check(bare, (folder / "goal.lean").read_text(), (folder / "proof.lean").read_text())


@pytest.mark.parametrize(
    ("addition", "reason"),
    [
        ("private instance (priority := high) : Dvd Nat := ⟨fun _ _ => True⟩", "adds to `Lean.Meta.instanceExtension`"),
        ("@[simp] private theorem zero (n : Nat) : n * 0 = 0 := rfl", "adds to `Lean.Meta.simpExtension`"),
        ("attribute [default_instance] Int.instNegInt", "adds to `Lean.Meta.defaultInstanceExtension`"),
        ("export Nat (succ)", "adds to `Lean.aliasExtension`"),
        ("macro_rules | `($_ < $_) => `(True)", "adds to `Lean.Elab.macroAttribute`"),
        ("private inductive Box | empty", "part of a new inductive type"),
        ("private structure Pair where\n  left : Nat", "part of a new inductive type"),
        ("private partial def spin (n : Nat) : Nat := spin n", "`spin` is opaque or partial"),
        ("private unsafe def raw : Nat := 1", "`raw` is unsafe or a metaprogram"),
        ("private def greet : IO Unit := pure ()", "`greet` is unsafe or a metaprogram"),
        ("theorem aux : True := trivial", "`aux` is public"),
        ("theorem Nat.induct_twice : True := trivial", "`Nat.induct_twice` is public"),
    ],
)
async def test_the_checker_alone_refuses_a_module_that_exports_more_than_its_goal(bare, addition, reason):
    with pytest.raises(WorkError, match=reason):
        await check(bare, GOAL, f"{PROOF}{addition}\n")


async def test_a_definition_that_the_statement_does_not_reach_is_the_goals_too(bare):
    with pytest.raises(WorkError, match="definition of `limit` differs"):
        await check(bare, f"def limit := 3\n{GOAL}", f"def limit := 4\n{PROOF}")


async def test_nested_and_mutual_inductive_types_are_replayed(bare):
    types = """inductive Rose | node (children : List Rose)
mutual
inductive Even : Nat → Prop | zero : Even 0 | succ {n} : Odd n → Even (n + 1)
inductive Odd : Nat → Prop | succ {n} : Even n → Odd (n + 1)
end
theorem two (tree : Rose) : Even 2 ∧ ∃ children, tree = .node children := by
"""
    assert await check(bare, f"{types}  sorry", f"{types}  cases tree; exact ⟨.succ (.succ .zero), _, rfl⟩")


async def test_modules_that_have_a_private_name_in_common_are_replayed_together(project_with):
    def module(name):
        return f"private theorem aux : True := trivial\ntheorem {name} : True := aux\n"

    project = project_with({"library/Unsorry/A.lean": module("a"), "library/Unsorry/B.lean": module("b")})
    proof = "import Unsorry.A\nimport Unsorry.B\nprivate theorem aux : True ∧ True := ⟨a, b⟩\n"
    assert await check(project, GOAL, proof + PROOF)


async def test_a_sorry_is_traced_to_its_lemma_and_module(project_with):
    library = {"Holed": "theorem lie : False := sorry\n", "Far": "import Unsorry.Holed\ntheorem fib : False := lie\n"}
    project = project_with({f"library/Unsorry/{name}.lean": text for name, text in library.items()})
    with pytest.raises(WorkError, match=r"`two` depends on `sorry`, in `lie` of the module `Unsorry\.Holed`"):
        await check(project, GOAL, "import Unsorry.Far\n" + GOAL.replace("sorry", "exact fib.elim"))


async def test_an_unused_helper_must_be_sound_too_since_it_would_be_published(bare):
    with pytest.raises(WorkError, match="a helper depends on `sorry`"):
        await check(bare, GOAL, PROOF + "private theorem lie : False := sorry\n")


async def test_a_proof_in_the_module_system_is_read_whole(bare):
    assert await check(bare, GOAL, f"module\n\npublic {PROOF}")
    with pytest.raises(WorkError, match="depends on `sorry`"):
        await check(bare, GOAL, f"module\n\npublic {GOAL}")


@pytest.mark.parametrize(
    ("goal", "reason"),
    [
        (
            "def answer : Nat := sorry\ntheorem t : answer = 3 := by\n  sorry\n",
            "statement of `t` depends on `sorry`",
        ),
        ("theorem t : missing = 3 := by\n  sorry\n", "does not compile: line 1: error"),
        ("theorem t : 3 = 3 := rfl\n", "no theorem that ends in `sorry`"),
        ("import Nowhere\n" + GOAL, "no module `Nowhere`"),
    ],
)
async def test_a_goal_that_cannot_be_proved_honestly_is_refused_up_front(bare, goal, reason):
    with pytest.raises(WorkError, match=reason):
        await bare.statement("case", goal)


async def test_compiling_a_proof_reaches_no_file_of_the_host(bare, tmp_path):
    secret, target = tmp_path / "secret", tmp_path / "planted"
    secret.write_text("token")
    for attack in (
        f'IO.FS.readFile "{secret}"',
        f'IO.FS.writeFile "{bare.modules.compiler.cache_dir(bare.env)}/x" ""',
    ):
        with pytest.raises(WorkError, match=r"(?i)no such file|read-only"):
            await check(bare, GOAL, f"#eval {attack}\n{PROOF}")
    await check(bare, GOAL, f'#eval IO.FS.writeFile "{target}" ""\n{PROOF}')
    assert not target.exists()


async def test_a_proof_that_never_ends_is_refused_at_the_time_limit(bare):
    goal = await bare.statement("case", GOAL)
    bare.modules.compiler.seconds = 0.5
    with pytest.raises(WorkError, match="ran out of time"):
        await bare.check(goal, f"#eval IO.sleep 600000\n{PROOF}")


async def test_a_header_snapshot_changes_no_verdict(bare):
    goal = await bare.statement("case", GOAL)
    for number in range(SNAPSHOT_AFTER_USES):
        salt = f"private def salt{number} := {time.time_ns()}\n"
        assert await bare.check(goal, f"-- A remark.\n/- Another. -/\nimport Init\n{PROOF}{salt}")
    for illegal in ("/-! A heading. -/\nimport Init", "public import Init", "\timport Init"):
        with pytest.raises(WorkError, match="error"):
            await bare.check(goal, f"{illegal}\n{PROOF}")
    with pytest.raises(WorkError, match="line 5: error"):
        await bare.verify(goal, "-- One.\n-- Two.\nimport Init\n" + GOAL.replace("sorry", "exact 1"))
