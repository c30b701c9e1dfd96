import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmd.goals.unsorry.candidates import Candidate, id_of, parse_candidates


@pytest.mark.parametrize(
    ("path", "goal_id"),
    [
        ("a/sum_of--squares.lean", "sum-of--squares"),
        ("AddComm.lean", "add-comm"),
        ("IMO1959Q1.lean", "imo1959-q1"),
        ("GCDComm (copy).lean", "gcd-comm-copy"),
        ("φ_comm.lean", "phi-comm"),
        ("Bézout.lean", "bezout"),
    ],
)
def test_a_files_name_becomes_an_id(path, goal_id):
    assert id_of(path) == goal_id


@given(st.lists(st.text() | st.sampled_from(['{"id": "a", "lean": "\\ud800"}', "[" * 5000, '{"id": 1}'])))
def test_no_line_of_candidates_spoils_another(lines):
    text = "\n".join([*lines, '{"id": "good", "lean": "x", "difficulty": 99}'])
    assert parse_candidates(text, "file")[-1] == Candidate("good", "x")
