"""The shipped units under a real systemd. `make test-systemd` runs these, in order, on one guest."""

import json
import os
import sysconfig
from pathlib import Path

import anyio
import pytest

from swarmd.config import LeanSettings
from swarmd.lean.building import built_programs
from swarmd.lean.service import open_lean
from swarmd.lean.toolchain import find_toolchain
from swarmd.runtime.clock import Clock
from swarmd.runtime.sandbox import Sandbox
from tests.support.lean import CACHE, ROOT
from tests.support.swarm import EASY, FALSE, easy, theorem
from tests.systemd.guest import booted

CONFIG = "/etc/swarmd/config.toml"
INSTANCE = "/etc/swarmd/two/config.toml"
TWO = f"swarmd --config {INSTANCE}"
SLOW = """
[providers.slow]
kind = "command"
argv = ["sh", "-c", "exec sleep 4321"]
"""
AGENTS = """state_dir = "/var/lib/swarmd-two"
repo.url = "/srv/two/origin.git"
prove.providers = ["claude", "codex"]
providers.claude.api_key.credential = "swarmd_model"
providers.codex.api_key.credential = "swarmd_model"
"""
PACKAGES = Path(sysconfig.get_path("purelib"))
# It gives the proof only once the agent's own shell has run Lean.
MODEL = """from pathlib import Path
from tests.support.models import ModelServer, Run, Say
model = ModelServer(Path("/root"))
answer = lambda ask: f"```lean\\n{Path('/root/proof').read_text()}```" if "Lean (version" in str(ask.results) else "No."
model.script = lambda ask: [Run("lean --version"), Say(answer(ask))]
Path("/root/url").write_text(model.url)
model.serve_forever()
"""


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    async def build_checker():  # here, since it would take many minutes emulated
        sandbox = await Sandbox.open()
        toolchain = await find_toolchain(None, CACHE, sandbox)
        async with open_lean(LeanSettings(), CACHE, folder / "scratch", sandbox, Clock()) as lean:
            return toolchain, await built_programs(toolchain, lean.cache_root, lean.sandbox)

    assert os.geteuid() == 0, "making the guest takes root"
    folder, node = tmp_path_factory.mktemp("guest"), ROOT / ".tools" / "node"
    toolchain, checker = anyio.run(build_checker)
    shared = [toolchain.prefix, node, PACKAGES]
    programs = [*map(toolchain.program, ("lean", "lake")), *(node / "node_modules/.bin").glob("c*")]
    with booted(folder, shared, programs, {f"/var/cache/swarmd/checkers/{checker.name}": checker}) as guest:
        settings = ["[Service]", "ReadWritePaths=/srv"]
        for path in shared:  # where the checkout is in a folder that the service may not see
            if path.parts[1] in ("home", "root", "tmp"):
                settings.append(f"BindReadOnlyPaths={path}")
        for unit in ("swarmd", "swarmd@"):
            guest.write(Path(f"/etc/systemd/system/{unit}.service.d/override.conf"), "\n".join(settings))
        guest.run("systemctl daemon-reload; swarmd init /srv/one --empty; cp -r /srv/one /srv/two")
        guest.run("swarmd init /etc/swarmd --repo /srv/one/origin.git; chown -R swarmd: /srv/one /srv/two")
        yield guest


def add_goal(guest, name, statement, swarmd="swarmd"):
    guest.write(f"/tmp/{name}.lean", theorem(name, statement))
    guest.run(f"{swarmd} goals add /tmp/{name}.lean")


def sleepers(guest):
    return guest.run("grep -lzx 432[1] /proc/[0-9]*/cmdline", None).split()


def test_bad_configuration_is_an_error_in_the_journal_and_is_not_restarted(guest):
    guest.run(f"cp {CONFIG} /tmp/good; echo 'wrokers = 2' >> {CONFIG}; ! systemctl start swarmd")
    facts = [guest.show(name) for name in ("ActiveState", "ExecMainStatus", "NRestarts")]
    assert facts == ["failed", "2", "0"]  # one that was to restart would be "activating"
    assert "wrokers: unknown key" in guest.run(f"cp /tmp/good {CONFIG}; journalctl -u swarmd -p warning")


def test_doctor_checks_as_the_service_and_leaves_nothing_of_roots(guest):
    guest.run(f"""sed -i 's|^state_dir.*|state_dir = "state"|' {CONFIG}""")
    assert 'fix: state_dir = "/var/lib/swarmd"' in guest.run("swarmd doctor", 2)
    guest.run(f"""sed -i 's|^state_dir.*|state_dir = "/var/lib/swarmd"|' {CONFIG}""")
    assert "checking as swarmd" in guest.run("swarmd doctor")
    assert guest.run("find /var/lib/swarmd /var/cache/swarmd /srv/one ! -user swarmd") == ""


def test_doctor_finds_a_drop_in_that_breaks_the_sandbox(guest):
    guest.write(drop_in := "/etc/systemd/system/swarmd.service.d/tighter.conf", "[Service]\nProcSubset=pid\n")
    assert "FAIL  sandbox" in guest.run("systemctl daemon-reload; swarmd doctor", 2)
    guest.run(f"rm {drop_in}; systemctl daemon-reload")


def test_it_becomes_ready_and_answers_root_and_its_group_only(guest):
    guest.run("systemctl enable --now swarmd; useradd stranger; useradd operator -N; usermod -aG swarmd operator")
    assert guest.show("ActiveState") == "active"
    assert json.loads(guest.run("swarmd status --json"))["healthy"]
    assert guest.run("runuser -u operator swarmd status").startswith("healthy")
    assert "only the daemon's user and group" in guest.run("runuser -u stranger swarmd status", 2)


def test_a_goal_is_proved_inside_the_sandbox(guest):
    add_goal(guest, "double", EASY)
    guest.until("systemctl status swarmd | grep -q '0 open, 1 proved'")
    assert "Proved double with tactics." in guest.run("journalctl -u swarmd SWARMD_GOAL=double")
    assert "prove(double)" in guest.run("runuser -u swarmd -- git -C /srv/one/origin.git log --oneline")
    assert "bwrap" in guest.run("systemctl status swarmd")  # the checker, kept warm


def test_reload_applies_a_valid_file_refuses_a_bad_one_and_keeps_running_work(guest):
    daemon = guest.show("MainPID")
    guest.run(f"""sed -i 's/^providers = .*/providers = ["slow"]/' {CONFIG}; echo '{SLOW}' >> {CONFIG}""")
    guest.run("systemctl reload swarmd")
    add_goal(guest, "small", FALSE)
    guest.until("grep -qszx 432[1] /proc/[0-9]*/cmdline")
    work = sleepers(guest)
    guest.run(f"sed -i '1i workers = 7' {CONFIG}; systemctl reload swarmd")
    guest.run(f"sed -i '1i nonsense = 1' {CONFIG}; ! systemctl reload swarmd")
    assert "nonsense: unknown key" in guest.run(f"sed -i 1d {CONFIG}; journalctl -u swarmd -p warning")
    assert json.loads(guest.run("swarmd status --json"))["workers"] == 7
    assert guest.show("MainPID") == daemon
    assert sleepers(guest) == work


def test_the_kernel_killing_one_process_for_memory_does_not_stop_the_service(guest):
    daemon, group = guest.show("MainPID"), "/sys/fs/cgroup/system.slice/swarmd.service"
    guest.run(f"""sh -c 'echo $$ > {group}/cgroup.procs; exec choom -n 1000 tail /dev/zero' || true""")
    guest.until("journalctl -u swarmd | grep -q 'killed by the OOM killer'", 60)
    assert guest.show("ActiveState") == "active"
    assert guest.show("MainPID") == daemon


def test_a_stop_is_clean_with_work_running(guest):
    claims = "runuser -u swarmd -- git -C /srv/one/origin.git ls-tree -r --name-only claims"
    assert sleepers(guest)
    assert "claims/small" in guest.run(claims)
    guest.run("systemctl stop swarmd")
    assert [guest.show(name) for name in ("ActiveState", "ExecMainStatus")] == ["inactive", "0"]
    assert not sleepers(guest)
    assert "claims/small" not in guest.run(claims)
    assert "SIGKILL" not in guest.run("journalctl -u swarmd")


def test_the_watchdog_restarts_a_frozen_daemon(guest):
    guest.run(f"""sed -i 's/^providers = .*/providers = ["tactics"]/' {CONFIG}; systemctl start swarmd""")
    guest.run("swarmd pause; kill -STOP $(systemctl show --value -p MainPID swarmd)")
    assert "did not answer" in guest.run("swarmd status", 3)
    guest.until("systemctl show -p NRestarts swarmd | grep -q =1 && systemctl -q is-active swarmd")
    errors = guest.run("journalctl -u swarmd -p warning")
    assert "Watchdog timeout" in errors
    assert "most recent call first" in errors
    assert json.loads(guest.run("swarmd status --json"))["healthy"]


def test_a_drain_leaves_it_stopped(guest):
    guest.run("swarmd drain")
    guest.until("! systemctl -q is-active swarmd && ! systemctl is-active swarmd | grep -q deactivating")
    assert [guest.show(name) for name in ("ActiveState", "Result")] == ["inactive", "success"]


def test_an_instance_gets_its_credential_and_both_agent_programs_start_in_the_sandbox(guest):
    guest.write(INSTANCE, AGENTS)
    assert "cannot read the secret" in guest.run(f"{TWO} doctor", 2)
    guest.run("echo made-up-key > /etc/swarmd/credentials/model; systemctl start swarmd@two")
    checks = {check["name"]: check["detail"] for check in json.loads(guest.run(f"{TWO} doctor --json"))["checks"]}
    assert "(Claude Code) starts" in checks["provider claude"]
    assert "codex-cli" in checks["provider codex"]


def test_each_agent_program_runs_lean_and_proves_a_goal_under_the_hardening(guest):
    guest.write("/root/model.py", MODEL)
    guest.run(f"systemd-run -E PYTHONPATH=/opt/swarmd:{PACKAGES} python3 /root/model.py")
    guest.until("test -s /root/url")
    url = guest.run("cat /root/url")
    guest.run(
        "cp /root/model-key /etc/swarmd/credentials/model; cp -a /var/cache/swarmd/checkers /var/cache/swarmd-two"
    )
    addresses = f'providers.claude.base_url = "{url}"\nproviders.codex.base_url = "{url}/v1"\n'
    for number, kind in enumerate(("claude", "codex"), 1):
        guest.write(INSTANCE, AGENTS.replace('"claude", "codex"', f'"{kind}"') + addresses)
        guest.write("/root/proof", theorem(f"by-{kind}", easy(number), "omega"))
        guest.run(f"systemctl {'restart' if number == 1 else 'reload'} swarmd@two")
        add_goal(guest, f"by-{kind}", easy(number), TWO)
        guest.until(f"systemctl status swarmd@two | grep -q '0 open, {number} proved'", 400)
        assert f"Proved by-{kind} with {kind}." in guest.run(f"journalctl -u swarmd@two SWARMD_GOAL=by-{kind}")
