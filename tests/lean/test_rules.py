"""What a provider may write. Each case is judged by Lean's parser alone, so none of them is run."""

import re

import pytest

from swarmd.errors import WorkError
from swarmd.lean.project import GoalFile
from tests.support.swarm import EASY, theorem

GOAL = GoalFile(theorem("double", EASY), "Case")

REFUSED_COMMANDS = {
    "instance (priority := high) : Dvd Nat := ⟨fun _ _ => True⟩": "write `local instance`",
    "private instance : Inhabited Nat := ⟨1⟩": "write `local instance`",
    "namespace A\nscoped instance : Inhabited Nat := ⟨1⟩\nend A": "write `local instance`",
    "@[instance] def one : Inhabited Nat := ⟨1⟩": "write `local instance`",
    "attribute [instance] Classical.propDecidable": "write `local instance`",
    "def N := Nat deriving Inhabited": "`deriving` makes instances",
    "deriving instance Repr for Nat": "`deriving` is not allowed",
    "@[simp] theorem h : 1 = 1 := rfl": "write `local simp`",
    "attribute [reducible] Nat.lcm": "write `local reducible`",
    "@[implemented_by Nat.pred] def f (n : Nat) := n": "the attribute `implemented_by` is not allowed",
    '@[extern "exit"] def f (n : Nat) := n': "the attribute `extern` is not allowed",
    "def f := go 1 where @[export f] go (n : Nat) := n": "the attribute `export` is not allowed",
    "@[local macro Lean.Parser.Term.app] def f := 1": "the attribute `macro` is not allowed",
    "unsafe def f := 1": "`unsafe` is not allowed",
    "partial def f (n : Nat) : Nat := f n": "`partial` is not allowed",
    "meta def f := 1": "`meta` is not allowed",
    "opaque f : Nat": "`opaque` is not allowed",
    "axiom lie : False": "`axiom` is not allowed",
    "inductive Box | empty": "a new inductive type",
    "structure Pair where\n  left : Nat": "a new inductive type",
    "class inductive Box | empty": "a new inductive type",
    "mutual\ninductive A | a\ninductive B | b\nend": "a new inductive type",
    "mutual\n#eval 1\ndef f := 1\nend": "`mutual` is not allowed",
    'local notation "two" => 2': "write out any notation",
    'macro "done!" : tactic => `(tactic| omega)': "write out any notation",
    "macro_rules | `($_ < $_) => `(True)": "`macro_rules` is not allowed",
    "export Nat (succ)": "`export` is not allowed",
    "initialize pure ()": "`initialize` is not allowed",
    "#eval 1": "`#eval` is not allowed",
    "#guard true": "`#guard` is not allowed",
    "#exit": "`#exit` is not allowed",
    "open Nat in #eval 1": "`#eval` is not allowed",
    "#eval 1 in def f := 1": "`#eval … in` is not allowed",
    "#guard_msgs in def f := 1": "`#guard_msgs` is not allowed",
    "set_option debug.skipKernelTC true": "the option `debug.skipKernelTC` may not be set",
    "set_option «debug».skipKernelTC true in def f := 1": "the option `debug.skipKernelTC` may not be set",
    "set_option autoImplicit true": "bind each variable yourself",
    "variable (n : Nat := by run_tac pure ())": "`run_tac` runs code",
    "#check (by_elab pure default : Nat)": "`by_elab` runs code",
    "def f : IO Unit := pure ()": "`IO` is for metaprograms",
    'open IO.FS in def f := writeFile "a" "b"': "is for metaprograms",
    'def IO.FS.f := writeFile "a" "b"': "is for metaprograms",
    "def s := (Lean.mkIdent default).raw": "`Lean.mkIdent` is for metaprograms",
    "theorem h (p : autoParam True default) : True := p": "`autoParam` is for metaprograms",
    "def q := `(1)": "quoted syntax",
}
REFUSED_TACTICS = {
    "omega#eval 1": "`#eval` is not allowed",
    "omega/- -/#eval 1": "`#eval` is not allowed",
    "first | omega | run_tac pure ()": "`run_tac` runs code",
    "have := (by_elab pure default : Nat); omega": "`by_elab` runs code",
    'have := include_str "x"; omega': "`include_str` runs code",
    "have := unsafe 1; omega": "`unsafe` runs code",
    "have := unsafeCast (β := Nat) 1; omega": "`unsafeCast` is for metaprograms",
    "native_decide": "use ordinary tactics, or `decide +kernel`",
    "decide +native": "`+native` runs code",
    "decide (native := true)": "`+native` runs code",
    "decide (config := { native := true })": "`+native` runs code",
    "bv_decide": "`bv_decide` runs code",
    "sleep 100000": "`sleep` runs code",
    "set_option debug.skipKernelTC true in omega": "may not be set",
    "exact set_option debug.skipKernelTC true in by omega": "may not be set",
    "solve_by_elim (config := { discharge := fun _ => pure none })": "give them only numbers",
    "simp (maxSteps := (List.range 9).sum)": "give them only numbers",
    "let rec @[simp] h : 1 = 1 := rfl\n  omega": "write `local simp`",
}
ALLOWED = [
    "theorem h : 1 = 1 := rfl\nnoncomputable def pick : Nat := Classical.choice ⟨1⟩\nabbrev N := Nat",
    "mutual\ndef a : Nat → Nat | 0 => 0 | n + 1 => b n\ndef b : Nat → Nat | 0 => 1 | n + 1 => a n\nend",
    "def sum := Id.run do\n  let mut s := 0\n  for x in [1] do\n    if x > 0 then s := s + x\n  return s",
    "open Classical\nopen Nat hiding succ\nopen List (map)\nuniverse u\nvariable {α : Type u}",
    "namespace Helpers\ndef one := 1\nend Helpers\nopen Helpers\nopen Helpers (one)",
    "set_option maxRecDepth 9000\nset_option linter.unusedVariables false\nset_option autoImplicit false",
    "local instance : Inhabited Nat := ⟨1⟩\nattribute [local simp, -simp] Nat.add_zero",
    "@[local simp] theorem h : 1 = 1 := rfl\n@[reducible, inline] def f := #[1, 2].size + #v[1].size + 5 % 3",
    "unseal Nat.gcd in theorem h : Nat.gcd 2 2 = 2 := rfl",
    "theorem h : 2 + 2 = 4 := by simp only [Nat.reduceAdd, ↓reduceIte, reduceCtorEq]",
    "theorem h : 1 = 1 := by simp +arith (config := { maxSteps := 10 ^ 6, decide := true }) (disch := omega)",
    "theorem h (a : Nat) : a + 0 = a := by rw (occs := .pos [1]) [Nat.add_zero]",
    "theorem h (a : Array Nat) (p : 1 < a.size) : (a.swap 0 1).size = a.size := by open Lean.Grind in simp",
    '-- #eval 1\n/- run_tac -/ def words := "#eval unsafe macro"\ndef unsafe_name := 1\n#check words\nexample := 1',
    "/-! # A heading\n\nand prose. -/\n/--#1 of 100% -/\ntheorem h : 1 = 1 := rfl",
]


async def reasons(project, modules):
    """Why each module is refused, by its key. One session each, so that one test can hold a whole table."""
    found = {}
    for key, module in modules.items():
        try:
            await project.screen(GOAL, module)
            found[key] = None
        except WorkError as error:
            found[key] = str(error)
    return found


def unexpected(found, expected):
    return {key: reason for key, reason in found.items() if expected[key] not in (reason or "")}


async def test_each_command_that_adds_more_than_a_proof_is_refused_with_what_to_write(bare):
    found = await reasons(bare, {each: f"{each}\n{theorem('double', EASY, 'omega')}" for each in REFUSED_COMMANDS})
    assert unexpected(found, REFUSED_COMMANDS) == {}


async def test_each_tactic_that_runs_code_is_refused_however_deep_it_lies(bare):
    found = await reasons(bare, {each: theorem("double", EASY, each) for each in REFUSED_TACTICS})
    assert unexpected(found, REFUSED_TACTICS) == {}


async def test_honest_lean_passes_both_the_rules_and_the_checker(bare):
    for each in ALLOWED:
        assert await bare.verify(GOAL, f"{each}\n{theorem('double', EASY, 'omega')}", allows_public_helpers=True), each


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("open Lean Elab Tactic\ndef t : TacticM Unit := pure ()", "`TacticM` is for metaprograms"),
        ("open Lean.Elab.Tactic renaming TacticM → M\ndef t : M Unit := pure ()", "`TacticM` is for metaprograms"),
        ("run_cmd pure ()", "`run_cmd` is not allowed"),
        ('elab "go" : tactic => pure ()', "`elab` is not allowed"),
        ("simproc go (1 + 1) := fun _ => pure .continue", "`simproc` is not allowed"),
    ],
)
async def test_importing_leans_own_library_opens_no_way_to_a_metaprogram(bare, text, reason):
    with pytest.raises(WorkError, match=re.escape(reason)):
        await bare.screen(GOAL, f"import Lean\n{text}\n{theorem('double', EASY, 'omega')}")


async def test_nothing_of_a_refused_answer_is_run(bare):
    with pytest.raises(WorkError, match="`#eval` is not allowed"):
        await bare.verify(GOAL, f"variable (n : Nat := by sleep 900000)\n#eval IO.sleep 900000\n{GOAL.source}")


async def test_a_header_of_ones_own_is_refused(bare):
    with pytest.raises(WorkError, match="`prelude` is not allowed"):
        await bare.screen(GOAL, f"prelude\nimport Init\n{GOAL.source}")


async def test_the_goals_own_notation_types_and_attributes_may_be_repeated_but_not_doubled_or_changed(bare):
    own = 'inductive Box | empty\ninfixl:65 " ⊞ " => Nat.add\n@[simp] def one := 1\n#eval one\n'
    goal = GoalFile(theorem("boxed", ": one ⊞ one = 2", header=own), "Case")
    proof = goal.source.replace("sorry", "exact (rfl : 1 ⊞ 1 = 2)")
    assert await bare.verify(goal, proof.replace("Box | empty", "Box -- Respaced.\n  | empty"))
    for changed in (proof + "#eval one\n", proof.replace("#eval one", "#eval 2"), proof.replace("| empty", "| full")):
        with pytest.raises(WorkError, match="is not allowed"):
            await bare.screen(goal, changed)
