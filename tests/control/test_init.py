import subprocess

import anyio
import pytest

from swarmd import config
from swarmd.control import init
from tests.support.swarm import (
    SWARMD,
)


@pytest.mark.long
def test_the_starter_swarm_proves_everything_sources_more_and_builds_with_plain_lake(swarm):
    subprocess.run([SWARMD, "init", swarm.folder / "demo"], env=swarm.env, check=True)
    swarm.file, swarm.repo.url = swarm.folder / "demo" / "config.toml", str(swarm.folder / "demo" / "origin.git")
    assert swarm.cli("goals", "--json").json["counts"]["open"] == 10
    summary = swarm.cli("run", "--until-idle", "--json").json
    assert summary["proved"] == 30
    assert summary["sourced"] == 20
    assert summary["cycles"] == 3
    assert summary["pool"]["open"] == 0
    built = swarm.lake_build().stdout
    assert built.count("Built Unsorry.") == 31
    assert "warning" not in built


def test_init_writes_the_services_own_paths_in_the_services_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(init, "SERVICE", tmp_path / "etc")
    report = anyio.run(init.init, None, tmp_path / "etc" / "algebra", False, "https://git.example/a/b", True)
    settings = config.load(tmp_path / "etc" / "algebra" / "config.toml")
    assert str(settings.state_dir) == "/var/lib/swarmd-algebra"
    assert settings.forge.token.credential == "swarmd_forge"
    assert "systemctl enable --now swarmd@algebra" in report["message"]
