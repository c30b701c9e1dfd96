from swarmd.goals.unsorry.statement import closed_type, statement, statement_hash, theorem_name
from swarmd.lean.layout import camel


def stated(text):
    return f"{text} := by\n  sorry\n"


def test_the_hash_and_names_follow_the_protocol():
    source = "import Mathlib\n-- a note\n" + stated("theorem two_mul_toy (n : ℕ) :\n    2 * n = n + n")
    assert statement_hash(source) == "b303c637daa7f905978ce20e52ee01f90bc7a352acf48bc5d6448f6956950e13"
    assert theorem_name(source) == "two_mul_toy"
    assert closed_type(source) == "∀ (n : ℕ), 2 * n = n + n"
    assert statement(stated("lemma t : let x := 1; x = 1")) == "lemma t : let x"
    assert camel("dvd-210--pow") == "Dvd210Pow"
