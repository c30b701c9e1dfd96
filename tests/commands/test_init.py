import subprocess

import anyio

from swarmd import config
from swarmd.commands import init
from tests.support.swarm import (
    SWARMD,
)


def test_the_starter_swarm_proves_everything_sources_more_and_builds_with_plain_lake(swarm):
    subprocess.run([SWARMD, "init", swarm.folder / "demo"], env=swarm.env, check=True)
    swarm.file, swarm.repo.url = swarm.folder / "demo" / "config.toml", str(swarm.folder / "demo" / "origin.git")
    assert swarm.cli("goals", "--json").json["counts"]["open"] == 10
    summary = swarm.cli("run", "--until-idle", "--json").json
    assert (summary["proved"], summary["sourced"], summary["cycles"], summary["pool"]["open"]) == (30, 20, 3, 0)
    built = swarm.lake_build().stdout
    assert (built.count("Built Unsorry."), "warning" in built) == (31, False)


def test_init_writes_the_services_own_paths_in_the_services_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(init, "SERVICE", tmp_path / "etc")
    report = anyio.run(init.init, None, tmp_path / "etc" / "algebra", False, "https://git.example/a/b", True)
    settings = config.load(tmp_path / "etc" / "algebra" / "config.toml")
    assert (str(settings.state_dir), settings.forge.token.credential) == ("/var/lib/swarmd-algebra", "swarmd_forge")
    assert "systemctl enable --now swarmd@algebra" in report["message"]
