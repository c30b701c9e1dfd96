"""Code writes the module: what it takes from each form of answer."""

import pytest

from swarmd.errors import WorkError
from swarmd.goals.unsorry.house_rules import publishable_module

GOAL = """import Std

-- The maintainer's remark.
namespace Seq
def twice (n : Nat) := n + n

/-- Doubling. -/
@[simp] theorem twice_eq (n : Nat) : twice n = 2 * n := by
  sorry

end Seq
"""
PROOF = "unfold twice\n  omega"
PROVED = GOAL.replace("sorry", PROOF)
ALONE = f"theorem twice_eq (n : Nat) : twice n = 2 * n := by\n  {PROOF}\n"


async def published(project, answer, goal=GOAL):
    return await publishable_module(project, await project.statement("case", goal), answer)


@pytest.mark.parametrize(
    "answer",
    [
        PROVED,
        PROVED.replace("-- The maintainer's remark.", "/-! My own. -/").replace("n + n", "n+n")
        + "#print axioms Nat.add",
        PROVED.replace("import Std", "import Std.Data.HashMap").replace("\nend Seq", ""),
        PROVED.replace("def twice (n : Nat) := n + n", "def twice (k : Nat) : Nat := k + k"),
        ALONE,
        ALONE.replace("twice_eq", "Seq.twice_eq"),
        "unfold twice\nomega",
        "\n    unfold twice\n    omega\n\n",
        "by\n  unfold twice\n  omega",
        ":= by unfold twice\n      omega",
    ],
)
async def test_every_form_of_answer_gives_the_goal_files_own_text(bare, answer):
    assert await published(bare, answer) == PROVED


async def test_helpers_become_private_and_further_imports_are_kept(project_with):
    project = project_with({"library/Unsorry/Known.lean": "theorem known (n : Nat) : n + n = 2 * n := by omega\n"})
    helpers = "/-- A step. -/\n@[local simp] {}theorem _root_.Nat.step (n : Nat) : n + n = 2 * n := known n\n\n"
    helpers += "{}noncomputable def one := 1\n\n"
    proof = ALONE.replace(PROOF, "exact n.step")
    module = await published(project, f"import Unsorry.Known\n{helpers.format('protected ', '')}{proof}")
    expected = GOAL.replace("sorry", "exact n.step").replace("import Std", "import Std\nimport Unsorry.Known")
    assert module == expected.replace("/-- Doubling", helpers.format("private ", "private ") + "/-- Doubling")


async def test_a_local_instance_and_a_mutual_block_become_private_too(bare):
    helpers = "local instance : Inhabited Nat := ⟨1⟩\nmutual\ndef a := 1\ndef b := 2\nend\n"
    module = await published(bare, helpers + ALONE)
    assert "private local instance" in module
    assert "mutual\nprivate def a := 1\nprivate def b := 2\nend" in module


async def test_a_helpers_section_and_the_theorems_own_options_are_kept(bare):
    answer = (
        f"section Mine\nvariable (k : Nat)\ntheorem same : k = k := rfl\nset_option maxRecDepth 999 in\n{ALONE}end Mine"
    )
    module = await published(bare, answer)
    assert "private theorem same : k = k := rfl\n\nset_option maxRecDepth 999 in\n/-- Doubling" in module
    assert module.endswith("omega\n\nend Mine\n\nend Seq\n")


@pytest.mark.parametrize(
    "proof",
    [
        "theorem t : ∀ n : Nat, n + 0 = n\n  | 0 => rfl\n  | _ + 1 => rfl",
        "theorem t :  ∀ n : Nat,\n    n + 0 = n := by intro n\n                    rfl",
        "theorem t : ∀ n : Nat, n + 0 = n := fun n => step n\nwhere step (n : Nat) : n + 0 = n := rfl",
    ],
)
async def test_a_proof_keeps_its_layout_under_the_goals_statement(bare, proof):
    module = await published(bare, proof, "theorem t : ∀ n : Nat, n + 0 = n := sorry -- Kept.\n")
    assert module.startswith("theorem t : ∀ n : Nat, n + 0 = n")
    assert module.endswith(" -- Kept.\n")


async def test_renamed_binders_bring_the_answers_statement_into_the_goals_text(bare):
    renamed = "theorem twice_eq : ∀ k, twice k = 2 * k := fun k => (Nat.two_mul k).symm"
    assert await published(bare, renamed) == GOAL.replace(ALONE.replace(PROOF, "sorry").rstrip(), renamed)


async def test_a_whole_module_that_does_not_fit_the_goals_text_is_taken_under_the_same_rules(bare):
    goal = "open Nat Int\ntheorem t (a : Nat) : a + 1 = 1 + a := by\n  sorry\n"
    whole = (
        "open Nat\ntheorem aux : gcd 0 0 = 0 := by have := @gcd; rfl\ntheorem t (a : Nat) : a + 1 = 1 + a := by omega\n"
    )
    assert await published(bare, whole + "#check t", goal) == whole.replace("theorem aux", "private theorem aux")
    with pytest.raises(WorkError, match="`#eval` is not allowed"):
        await published(bare, whole + "#eval 1", goal)


async def test_every_open_theorem_of_a_goal_file_gets_its_proof(bare):
    goal = "theorem a : 1 < 2 := by\n  sorry\ntheorem b : 2 < 3 := by\n  sorry\n"
    assert await published(bare, goal.replace("sorry", "omega"), goal) == goal.replace("sorry", "omega")
    with pytest.raises(WorkError, match="`a` depends on `sorry`"):
        await published(bare, "omega", goal)


async def test_a_goal_in_the_module_system_keeps_its_header(bare):
    goal = "module\n\npublic import Std\n\npublic theorem t : 1 < 2 := by\n  sorry\n"
    assert await published(bare, "theorem t : 1 < 2 := by\n  omega", goal) == goal.replace("sorry", "omega")


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("unfold twice\nomega#eval 1", "`#eval` is not allowed"),
        (f"{ALONE}instance (priority := high) : Dvd Nat := ⟨fun _ _ => True⟩", "line 4: an instance would change"),
        (ALONE.replace("twice_eq", "other"), r"does not declare the theorem `Seq\.twice_eq`"),
        (ALONE.replace("(n : Nat)", "(n : Nat) (h : False)").replace(PROOF, "cases h"), "statement .* differs"),
        (PROVED.replace("n + n", "2 * n").replace(PROOF, "rfl"), r"definition of `Seq\.twice` differs"),
        ("exact missing n", r"(?s)Unknown identifier `missing`.*\(line 9 is: exact missing n\)"),
        ("I could not find a proof.", "unknown tactic"),
        (ALONE.replace(PROOF, "exact (1"), "expected"),
        (GOAL, r"depends on `sorry`, in `Seq\.twice_eq` of this module"),
    ],
)
async def test_a_refusal_says_what_is_wrong(bare, answer, reason):
    with pytest.raises(WorkError, match=reason):
        await published(bare, answer)
