import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmd.lean.header import header, opening_comment, with_imports


@pytest.mark.parametrize(
    ("source", "imports", "is_plain"),
    [
        ("-- why\nimport A.B\n\nimport C\ndef x := 1\nimport Late", ("A.B", "C"), True),
        ("/- a /- nested -/ import No -/\nimport A -- import Nor\nimport «c d».E", ("A", "«c d».E"), False),
        ("module\npublic meta import all A\npublic theorem t : True := trivial", ("A",), False),
        ("/-/ import No -/ import A", ("A",), True),
        ("/-! A heading ends the header. -/\nimport A", (), True),
        ("important", (), True),
    ],
)
def test_imports_are_read_as_lean_reads_them(source, imports, is_plain):
    assert header(source).imports == imports
    assert header(source).is_plain == is_plain


def test_imports_are_added_once_after_the_files_own():
    assert with_imports("import A\n\ndef x := 1", ["B", "A", "B"]) == "import A\nimport B\n\ndef x := 1"
    assert with_imports("def x := 1", ["B"]) == "import B\n\ndef x := 1"


def test_the_opening_comment_is_all_that_stands_before_the_code():
    assert opening_comment("-- One.\n/-- Two\n  /- nested -/. -/\ndef x := 1 -- Not this.") == "One. Two nested ."


@given(st.text("/-\n!«» import"))
def test_a_header_ends_inside_its_file(source):
    assert header(source).end <= len(source)
