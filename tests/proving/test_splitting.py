import textwrap

import pytest

from swarmd.errors import WorkError
from swarmd.git.mirror import Mirror
from swarmd.goals.snapshot import Goal, Snapshot, Status
from swarmd.goals.unsorry.catalogue import Catalogue
from swarmd.goals.unsorry.duplicates import DuplicateIndex, Taken
from swarmd.goals.unsorry.splits import SplitCheck
from tests.support.swarm import PROVES, easy, goal_files, theorem, writes

HEADER = "import Std\n\nopen Nat\n\n"
PARENT = "(n : Nat) : succ n ≠ 0 ∧ n + n = 2 * n"
LEFT = theorem("both-left", "(n : Nat) : succ n ≠ 0")
RIGHT = theorem("both-right", "(n : Nat) : n + n = 2 * n")
FROM_PARTS = theorem("both", PARENT, "exact ⟨both_left n, both_right n⟩")


def provider(split):
    """Proves only sub-goals."""
    return f'case "$SWARMD_TASK $SWARMD_GOAL_ID" in prove*-s?) {PROVES};; decompose*) {writes(split)}\nesac'


async def test_a_goal_is_split_its_parts_are_proved_and_it_is_reassembled_with_no_model(swarm):
    swarm.push(goal_files("both", PARENT, header=HEADER))
    swarm.proves_with(provider(f"{HEADER}/-- The first half. -/\n{LEFT}\n{RIGHT}\n{FROM_PARTS}"), attempts=1, workers=1)
    agent = (await swarm.until_idle())["agent"]
    assert swarm.log()[-5:] == [
        f"decompose(both): 2 sub-lemmas by {agent}",
        f"prove(both-s1): both_left by {agent}",
        f"prove(both-s2): both_right by {agent}",
        "unblock(both): sub-lemmas proved, re-opening (ADR-009)",
        f"prove(both): both by {agent}",
    ]
    assert [call[1:] for call in swarm.calls()] == [
        ("prove", "both"),
        ("decompose", "both"),
        ("prove", "both-s1"),
        ("prove", "both-s2"),
    ]
    assert swarm.repo.read("goals/both-s1.lean") == HEADER + LEFT
    assert swarm.goal("both-s1").depth == 1
    assert swarm.goal("both").aff == 1
    assert "Built Unsorry.Both" in swarm.lake_build().stdout


@pytest.mark.parametrize(
    ("proposal", "reason"),
    [
        (LEFT + FROM_PARTS, "needs 2 to 8"),
        (LEFT + theorem("both-right", "(n : Nat) : n + n = 3 * n") + FROM_PARTS, "both_right is refused: it is false"),
        (LEFT + theorem("same", ": ∀ k : Nat, succ k ≠ 0 ∧ k + k = 2 * k") + FROM_PARTS, "restates the goal"),
        (LEFT + theorem("both-right", easy(1)) + FROM_PARTS, "does not follow from the lemmas"),
        (LEFT + RIGHT + theorem("both", PARENT, "admit"), "does not follow from the lemmas.*`sorry`"),
        (LEFT + RIGHT + theorem("both", ": True", "trivial"), "differs from the goal's"),
        (LEFT + theorem("r", ": (by run_tac pure (); exact True)") + FROM_PARTS, "`run_tac` runs code"),
        (LEFT + RIGHT + "instance : Inhabited Nat := ⟨1⟩\n" + FROM_PARTS, "write `local instance`"),
        (LEFT + RIGHT + RIGHT.replace("right", "again") + FROM_PARTS, "both_again is refused: it restates"),
        ("def two := 2\n" + LEFT + theorem("r", ": two = 2") + FROM_PARTS, "r is refused: the goal does not compile"),
    ],
)
async def test_a_doubtful_split_is_refused(bare, tmp_path, proposal, reason):
    source = theorem("both", PARENT, header="open Nat\n")
    statement, goal = await bare.statement("both", source), Goal("both", "prove", Status.OPEN, "goals/both.lean")
    catalogue = Catalogue(Mirror(tmp_path / "mirror.git", "nowhere"))
    with pytest.raises(WorkError, match=reason):
        await SplitCheck(bare, Snapshot(), catalogue, Taken(Snapshot(), DuplicateIndex(), {})).run(
            goal, statement, "open Nat\n" + proposal
        )


async def test_sub_goals_whose_proofs_each_have_a_helper_called_aux_are_imported_together(swarm):
    helped = (
        'echo "theorem aux : True := trivial" > "$SWARMD_OUTPUT"; tail -n 2 "$SWARMD_GOAL_FILE" | sed s/sorry/omega/'
    )
    script = provider(f"{LEFT}\n{RIGHT}\n{FROM_PARTS}").replace(PROVES, f'{helped} >> "$SWARMD_OUTPUT"')
    swarm.push(goal_files("both", PARENT, header=HEADER))
    swarm.proves_with(script, attempts=1)
    await swarm.until_idle()
    assert "private theorem aux" in swarm.repo.read("library/Unsorry/BothS2.lean")
    assert swarm.status_of("both") == "proved"
    assert "Built Unsorry.Both" in swarm.lake_build().stdout


async def test_a_goal_in_a_namespace_is_split_inside_it(swarm):
    def inside(*theorems):
        return f"open Nat\nnamespace Pair\n{textwrap.indent(''.join(theorems), '  ')}end Pair\n"

    swarm.push(goal_files("both") | {"goals/both.lean": inside(theorem("both", PARENT))})
    swarm.proves_with(provider(inside(LEFT, RIGHT, FROM_PARTS)), attempts=1)
    await swarm.until_idle()
    assert swarm.repo.read("goals/both-s1.lean") == f"open Nat\n\nnamespace Pair\n\n{LEFT}\nend Pair\n"
    assert swarm.status_of("both") == "proved"


async def test_a_goal_with_its_own_definitions_or_at_full_depth_is_demoted_instead(swarm):
    swarm.push(goal_files("defines", ": two = 2", header="def two := 2\n"), goal_files("deep", depth=3))
    swarm.proves_with("exit 1", attempts=1)
    await swarm.until_idle()
    assert swarm.calls("decompose") == []
    assert swarm.goal("defines").aff == -10
    assert swarm.goal("deep").aff == -10


@pytest.mark.long
async def test_an_outage_while_splitting_costs_neither_affinity_nor_the_split(swarm):
    swarm.push(goal_files("both", PARENT, header=HEADER))
    working = provider(f"{HEADER}{LEFT}\n{RIGHT}\n{FROM_PARTS}")
    swarm.proves_with(f'[ "$SWARMD_TASK" = decompose ] && [ ! -e "$SHARED/fixed" ] && exit 3\n{working}', attempts=1)
    assert swarm.cli("run", "--until-idle", expect=3)
    assert swarm.goal("both").aff == 0
    (swarm.shared / "fixed").touch()
    swarm.cli("resume")
    assert swarm.cli("prove", "--goal", "both", "--json").json["reason"] == "both is proved"
    assert swarm.calls().count(("prover", "prove", "both")) == 1
