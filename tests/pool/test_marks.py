import pytest

from swarmd.errors import WorkError
from swarmd.pool.marks import Marks, Register, Taken, most_alike, symbols
from swarmd.pool.snapshot import Snapshot
from tests.support.swarm import easy, theorem

ONE, TWO, LIKE_ONE = (Marks.of(theorem(name, easy(n))) for name, n in (("one", 1), ("two", 2), ("again", 1)))


def test_a_statement_is_taken_for_as_long_as_main_has_it():
    register = Register().following({"one": ONE}).following({"one": ONE, "two": TWO})
    with pytest.raises(WorkError, match="again is a duplicate of one"):
        Taken(Snapshot(), register).check("again", LIKE_ONE)
    for later in ({"two": TWO}, {"one": TWO}):
        assert Taken(Snapshot(), register.following(later)).twin_of(LIKE_ONE) is None


def test_goals_that_are_only_about_to_join_hold_nothing_for_others():
    taken = Taken(Snapshot(), register := Register())
    taken.take("one", ONE)
    assert (taken.twin_of(LIKE_ONE), Taken(Snapshot(), register).twin_of(LIKE_ONE)) == ("one", None)


def test_the_most_alike_goals_come_first_and_unlike_ones_are_left_out():
    stated = {"same": "(m : Nat) : m * 2 ≥ m", "near": "(m : Nat) : m * 2 ≥ 0", "far": "(p : Prop) : p → p"}
    others = {id: symbols(theorem(id, text)) for id, text in stated.items()} | {"unreadable": None}
    assert most_alike(theorem("goal", "(n : Nat) : n * 2 ≥ n"), others, 9, 0.5) == ["same", "near"]
