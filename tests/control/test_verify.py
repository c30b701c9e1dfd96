import subprocess

import pytest

from tests.support.swarm import (
    EASY,
    SWARMD,
    theorem,
)


@pytest.mark.parametrize(("proof", "code", "said"), [("omega", 0, "sound"), ("admit", 1, "refused: proof.lean")])
def test_verify_needs_no_configuration(swarm, tmp_path, proof, code, said):
    (tmp_path / "goal.lean").write_text(theorem("double", EASY))
    (tmp_path / "proof.lean").write_bytes(
        b"\xef\xbb\xbf" + theorem("double", EASY, proof).replace("\n", "\r\n").encode()
    )
    command = [SWARMD, "verify", "goal.lean", "proof.lean"]
    result = subprocess.run(command, cwd=tmp_path, env=swarm.env, capture_output=True, text=True)
    assert result.returncode == code
    assert result.stdout.startswith(said)


@pytest.mark.parametrize(
    ("addition", "said"),
    [
        ("theorem helper : True := trivial\n#check helper", "sound"),
        ("inductive Box | empty", "a new inductive type is not allowed"),
        ("#eval 1", "`#eval` is not allowed"),
        ("instance : Inhabited Nat := ⟨1⟩", "write `local instance`"),
    ],
)
def test_verify_allows_public_helpers_and_otherwise_keeps_the_daemons_rules(swarm, tmp_path, addition, said):
    (tmp_path / "goal.lean").write_text(theorem("double", EASY))
    (tmp_path / "proof.lean").write_text(f"{addition}\n{theorem('double', EASY, 'omega')}")
    assert said in swarm.cli("verify", tmp_path / "goal.lean", tmp_path / "proof.lean", expect=None).stdout
