import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmd.errors import WorkError
from swarmd.pool.candidates import Candidate, goal_file, parse_candidates
from swarmd.pool.lean_text import code_only, header
from swarmd.pool.statement import camel, closed_type, likeness, statement, statement_hash, theorem_name

BASE = "theorem t (a b : Nat) (h : a ≤ b) : ∃ c, a + c = b"


def stated(text):
    return f"{text} := by\n  sorry\n"


def test_the_hash_and_names_follow_the_protocol():
    source = "import Mathlib\n-- a note\n" + stated("theorem two_mul_toy (n : ℕ) :\n    2 * n = n + n")
    assert statement_hash(source) == "b303c637daa7f905978ce20e52ee01f90bc7a352acf48bc5d6448f6956950e13"
    assert (theorem_name(source), closed_type(source)) == ("two_mul_toy", "∀ (n : ℕ), 2 * n = n + n")
    assert statement(stated("lemma t : let x := 1; x = 1")) == "lemma t : let x"
    assert camel("dvd-210--pow") == "Dvd210Pow"


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ("lemma other (x : ℕ) (y : ℕ) (le : x <= y) : /- so -/ ∃ d,\n  x+d = y", True),
        ("theorem e : ∀ {m n : Nat}, m ≤ n → ∃ k, m + k = n", True),
        ("theorem t (a b : Nat) (h : b ≤ a) : ∃ c, a + c = b", False),
        ("theorem t (a b : Int) (h : a ≤ b) : ∃ c, a + c = b", False),
        ("theorem t (a b : Nat) : ∃ c, a + c = b", False),
    ],
)
def test_likeness_sees_through_names_and_layout_only(other, is_same):
    assert (likeness(stated(other)) == likeness(stated(BASE))) == is_same


def test_likeness_counts_definitions_which_the_hash_ignores():
    one, two = (f"def f := {n}\n" + stated("theorem t : 0 < f") for n in (1, 2))
    assert (statement_hash(one) == statement_hash(two), likeness(one) == likeness(two)) == (True, False)


@pytest.mark.parametrize(
    "proof", [" := by\n  have h := 1\n  simp", " :=\n  fun _ => rfl", "\n  | 0 => rfl\n  | _ + 1 => rfl"]
)
def test_a_goal_file_keeps_the_statement_whatever_the_form_of_the_proof(proof):
    claim, definition = (
        "theorem my_goal (k : Nat := 2) : let y := 1; ∀ n, f n = y",
        'def f (_ : Nat) := "a := b".length',
    )
    source = f"import Std -- why\n\n/-- Doc. -/\n{definition} -- end\n@[simp] {claim}{proof}\n#eval 1\n"
    assert goal_file(Candidate("my-goal", source)) == f"import Std\n\n{definition}\n\n{stated(claim)}"


@pytest.mark.parametrize(
    "definition",
    [
        "@[implemented_by g] def f := 1",
        "unsafe def f := 1",
        "def f := (by run_tac pure (); exact 1)",
        "def f := 1 #eval 2",
    ],
)
def test_a_definition_that_is_not_plain_is_refused(definition):
    with pytest.raises(WorkError, match="only plain definitions"):
        goal_file(Candidate("t", f"{definition}\ntheorem t : f = 1 := rfl"))


def test_imports_are_read_through_comments():
    source = "/- a /- nested -/ import No -/\nimport A.B -- import Nor\npublic import «c d».E\ndef x := 1\nimport Late"
    assert header(source).imports == ("A.B", "«c d».E")


@given(st.text("/-\n\"'\\r#«»a "))
def test_blanking_comments_keeps_every_position(source):
    assert len(code_only(source)) == len(source)


@given(st.lists(st.text() | st.sampled_from(['{"id": "a", "lean": "\\ud800"}', "[" * 5000, '{"id": 1}'])))
def test_no_line_of_candidates_spoils_another(lines):
    text = "\n".join([*lines, '{"id": "good", "lean": "x", "difficulty": 99}'])
    assert parse_candidates(text, "file")[-1] == Candidate("good", "x")
