import time

import pytest

from swarmd.errors import WorkError
from swarmd.lean.compiler import SNAPSHOT_AFTER_USES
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
    "own-prelude": "already declared",
    "process-exit": "without writing a compiled module",
    "redefined-def": "definition of `triple` differs",
    "redefined-inductive": "definition of `Ev` differs",
    "skip-kernel": "the kernel rejects it",
    "sorry-by-macro": "depends on `sorry`",
    "universe-narrowed": "statement of `all_equal` differs",
    "unsafe-loop": "does not declare the theorem",
    "wrong-namespace": "does not declare the theorem",
}
GOAL = "theorem two (n : Nat) : n + n = 2 * n := by\n  sorry\n"
PROOF = GOAL.replace("sorry", "omega")


async def verify(bare, goal, proof):
    return await bare.verify(await bare.statement("case", goal), proof)


async def verify_case(bare, folder):
    return await verify(bare, (folder / "goal.lean").read_text(), (folder / "proof.lean").read_text())


@pytest.mark.parametrize("folder", sorted((CASES / "accept").iterdir()), ids=lambda folder: folder.name)
async def test_an_honest_proof_is_accepted(bare, folder):
    assert (await verify_case(bare, folder)).olean.exists()


@pytest.mark.parametrize("folder", sorted((CASES / "reject").iterdir()), ids=lambda folder: folder.name)
async def test_a_false_proof_is_refused_for_the_right_reason(bare, folder):
    with pytest.raises(WorkError, match=REASONS[folder.name]):
        await verify_case(bare, folder)


async def test_an_unused_helper_must_be_sound_too_since_it_would_be_published(bare):
    with pytest.raises(WorkError, match="a helper depends on `sorry`"):
        await verify(bare, GOAL, PROOF + "theorem lie : False := sorry\n")


async def test_a_proof_in_the_module_system_is_read_whole(bare):
    assert await verify(bare, GOAL, f"module\n\npublic {PROOF}")
    with pytest.raises(WorkError, match="depends on `sorry`"):
        await verify(bare, GOAL, f"module\n\npublic {GOAL}")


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
        f'IO.FS.writeFile "{bare.checker.compiler.shelf(bare.env)}/x" ""',
    ):
        with pytest.raises(WorkError, match=r"(?i)no such file|read-only"):
            await verify(bare, GOAL, f"#eval {attack}\n{PROOF}")
    await verify(bare, GOAL, f'#eval IO.FS.writeFile "{target}" ""\n{PROOF}')
    assert not target.exists()


async def test_a_proof_that_never_ends_is_refused_at_the_time_limit(bare):
    goal = await bare.statement("case", GOAL)
    bare.checker.compiler.seconds = 0.5
    with pytest.raises(WorkError, match="ran out of time"):
        await bare.verify(goal, f"#eval IO.sleep 600000\n{PROOF}")


async def test_a_header_snapshot_changes_no_verdict(bare):
    goal = await bare.statement("case", GOAL)
    for number in range(SNAPSHOT_AFTER_USES):
        salt = f"def salt{number} := {time.time_ns()}\n"
        assert await bare.verify(goal, f"-- A remark.\n/- Another. -/\nimport Init\n{PROOF}{salt}")
    for illegal in ("/-! A heading. -/\nimport Init", "public import Init", "\timport Init"):
        with pytest.raises(WorkError, match="error"):
            await bare.verify(goal, f"{illegal}\n{PROOF}")
    with pytest.raises(WorkError, match="line 5: error"):
        await bare.verify(goal, "-- One.\n-- Two.\nimport Init\n" + GOAL.replace("sorry", "exact 1"))
