import subprocess

import pytest

from tests.deploy.needs import program
from tests.support.lean import ROOT
from tests.support.swarm import SWARMD

UNITS = ROOT / "deploy" / "systemd"
each_unit = pytest.mark.parametrize("unit", [UNITS / "swarmd.service", UNITS / "swarmd@.service"], ids=lambda u: u.name)


def analyze(*arguments):
    """With swarmd where `make install` puts it."""
    installed = ["--dev-bind", "/", "/", "--tmpfs", "/usr/local/bin", "--symlink", SWARMD, "/usr/local/bin/swarmd"]
    command = [program("bwrap"), *installed, "--tmpfs", "/run", program("systemd-analyze"), *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def changed(unit, folder, old, new):
    assert old in unit.read_text()
    (folder / unit.name).write_text(unit.read_text().replace(old, new))
    return folder / unit.name


@each_unit
def test_systemd_accepts_every_line_and_would_refuse_a_misspelt_key(unit, tmp_path):
    assert analyze("verify", "--recursive-errors=no", unit) == (0, "")
    code, said = analyze("verify", "--recursive-errors=no", changed(unit, tmp_path, "WatchdogSec", "WatchdgSec"))
    assert code == 1
    assert "WatchdgSec" in said


@each_unit
def test_the_exposure_is_at_most_three_and_a_half(unit, tmp_path):
    security = ("security", "--offline=true", "--threshold=35")
    code, said = analyze(*security, unit)
    assert code == 0, said
    assert analyze(*security, changed(unit, tmp_path, "CapabilityBoundingSet=\n", ""))[0] == 1


def test_the_template_differs_only_in_its_names():
    plain, template = ((UNITS / name).read_text().splitlines()[2:] for name in ("swarmd.service", "swarmd@.service"))
    assert [line.replace("-%i", "").replace("/%i", "") for line in template] == plain
    assert all("%i" in line for line in template if "Directory=" in line or line.startswith("Exec"))


def test_sysusers_makes_the_units_user(tmp_path):
    command = [program("systemd-sysusers"), f"--root={tmp_path}", "--dry-run", UNITS / "swarmd.sysusers"]
    assert "Creating user 'swarmd'" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
