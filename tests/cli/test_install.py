"""swarmd as a user gets it: installed elsewhere, with the checkout out of sight, and not run by root."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from swarmd.runtime.programs import require_program
from tests.support.forges import git
from tests.support.lean import ROOT
from tests.support.swarm import EASY, theorem
from tests.support.users import as_user, lend_checker


def uv(*arguments):
    subprocess.run([require_program("uv", "run `make setup`"), "--quiet", *arguments], check=True)


@pytest.mark.long
async def test_a_wheel_and_a_git_url_each_give_a_swarmd_that_proves_a_goal(tmp_path, lean):
    home, venv = tmp_path / "home", tmp_path / "venv"
    toolchain = await lend_checker(lean, home / ".cache/swarmd")
    (home / "double.lean").write_text(theorem("double", EASY))
    user = as_user(home, [toolchain.prefix, Path(sys.base_prefix), venv])

    def run(*command):
        env = {"HOME": str(home), "PYTHONPYCACHEPREFIX": str(home / "bytecode")}
        result = subprocess.run([*user, *command], env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    assert set(git(ROOT, "ls-files", "swarmd").splitlines()) <= set(zipfile.ZipFile(wheel).namelist())

    for name, source in {"wheel": wheel, "git": f"swarmd @ git+{ROOT.as_uri()}"}.items():
        uv("venv", "--clear", "--python", Path(sys.executable).resolve(), venv)
        uv("pip", "install", "--python", venv, source)
        assert run("sh", "-c", f"test ! -e '{ROOT}/swarmd' && id -u").strip() != "0"
        swarmd = (venv / "bin/swarmd", "--config", f"{name}/config.toml")
        run(*swarmd, "init", name, "--empty")
        run(*swarmd, "goals", "add", "double.lean")
        report = json.loads(run(*swarmd, "run", "--until-idle", "--json"))
        assert report["proved"] == 1
        assert report["pool"]["proved"] == 1
        assert report["pool"]["open"] == 0
