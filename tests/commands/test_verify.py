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
    assert (result.returncode, result.stdout.startswith(said)) == (code, True)
