import pytest

from swarmd.errors import WorkError
from swarmd.goals.snapshot import Snapshot
from swarmd.goals.unsorry.duplicates import DuplicateIndex, GoalFingerprint, Taken
from swarmd.goals.unsorry.paths import PROTOCOL
from swarmd.goals.unsorry.shortlist import most_alike, symbols
from tests.support.swarm import easy, theorem

ONE, TWO, LIKE_ONE = (GoalFingerprint.of(theorem(name, easy(n))) for name, n in (("one", 1), ("two", 2), ("again", 1)))


def test_a_goal_is_a_lookalike_for_as_long_as_main_has_it():
    index = DuplicateIndex().following({"one": ONE}).following({"one": ONE, "two": TWO})
    assert index.lookalikes(LIKE_ONE) == ["one"]
    for later in ({"two": TWO}, {"one": TWO}):
        assert index.following(later).lookalikes(LIKE_ONE) == []


@pytest.mark.parametrize(
    "other",
    [
        "/-- As in theorem 3.1, 2 + 2. -/\nlemma x2 (m1 : ℕ) (h₂ : m1 >= 0) :\n  m1+1 = 1+m1 := by\n  sorry -- 7\n",
        "def f := 5 * 5\ntheorem helper : 9 = 9 := rfl\ntheorem t : ∀ k : Nat, k ≥ 0 → k + 1 = 1 + k := sorry\n",
    ],
)
def test_names_spelling_and_the_rest_of_the_file_keep_no_goal_off_the_shortlist(other):
    original = GoalFingerprint.of(theorem("one", "(n : Nat) (h : n ≥ 0) : n + 1 = 1 + n"))
    assert DuplicateIndex().following({"one": original}).lookalikes(GoalFingerprint.of(other)) == ["one"]


def test_only_unsorrys_protocol_forbids_a_shared_hash_or_name():
    index = DuplicateIndex().following({"one": ONE})
    assert Taken(Snapshot(), index, {}).check_protocol("other", ONE) is None
    under_protocol = Taken(Snapshot(blobs={PROTOCOL: "blob"}), index, {})
    with pytest.raises(WorkError, match="the same statement hash"):
        under_protocol.check_protocol("other", ONE)
    with pytest.raises(WorkError, match="both name their theorem one"):
        under_protocol.check_protocol("other", GoalFingerprint.of(theorem("one", easy(5))))


def test_goals_that_are_only_about_to_join_hold_nothing_for_others():
    taken = Taken(Snapshot(), index := DuplicateIndex(), {})
    taken.add("one", "", ONE)
    with pytest.raises(WorkError, match="on its way to main"):
        taken.check_id("one")
    assert Taken(Snapshot(), index, {}).check_id("one") is None


def test_the_most_alike_goals_come_first_and_unlike_ones_are_left_out():
    stated = {"same": "(m : Nat) : m * 2 ≥ m", "near": "(m : Nat) : m * 2 ≥ 0", "far": "(p : Prop) : p → p"}
    others = {id: symbols(theorem(id, text)) for id, text in stated.items()} | {"unreadable": None}
    assert most_alike(theorem("goal", "(n : Nat) : n * 2 ≥ n"), others, 9, 0.5) == ["same", "near"]
