"""One host of the fault run: a daemon with its own small disk, its own clock and its own line to the forge."""

import contextlib
import copy
import json
import re
import subprocess
import sys
import time
from collections import namedtuple
from pathlib import Path

import psutil

from swarmd.cli import client
from swarmd.errors import Outage
from swarmd.git.mirror import SOURCING_LEASE
from tests.support.proxy import Proxy
from tests.support.swarm import Swarm, candidate

HERE = Path(__file__).parent
DISK = "48m"
LEASE_SECONDS = 4

Note = namedtuple("Note", "what at run provider subject host")


class Witness(Proxy):
    """Notes each main that the host is told of, and each time that it writes the sourcing lease."""

    def __init__(self, upstream):
        super().__init__(upstream)
        self.mains, self.lease_writes = [], []

    def forward(self, request):
        response = super().forward(request)
        if request.path.endswith("/git-upload-pack"):
            found = re.findall(rb"([0-9a-f]{40}) refs/heads/main\b", response.body)
            self.mains += [(time.time(), sha.decode()) for sha in found]
        if request.path.endswith("/git-receive-pack") and f"ok {SOURCING_LEASE}".encode() in response.body:
            self.lease_writes.append(time.time())
        return response


class Host(Swarm):
    def __init__(self, folder, repo, broken):
        repo = copy.copy(repo)
        self.proxy = Witness(repo.host.url)
        repo.url, repo.api_url = f"{self.proxy.url}/{repo.name}.git", self.proxy.url + repo.host.api_path
        super().__init__(folder, repo)
        self.name, self.broken = folder.name, broken
        self.daemon, self.is_off, self.exits, self.skew, self.skipped = None, False, [], 0, 0
        self.set_clock()
        self.state.mkdir()
        # The disk exists only in this process's mount namespace, which each daemon joins.
        mount = f'mount -t tmpfs -o size={DISK} disk "$0" && echo && read _'
        self._holder = subprocess.Popen(
            ["unshare", "-Urm", "sh", "-c", mount, self.state], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._holder.stdout.readline(), "cannot mount a tmpfs in a user namespace"
        self.disk = Path(f"/proc/{self._holder.pid}/root{self.state}")
        (self.shared / "candidate").write_text(json.dumps(candidate(987654321)) + "\n")
        for file in (self.shared / "journal", self.folder / "log"):
            file.touch()
        self.configure(
            identity={"agent": self.name},
            repo={"poll_seconds": 0.7},
            store={"lease_seconds": LEASE_SECONDS},
            disk={"min_free_mb": 1},
            budget={"goal_runs": 1000, "goal_usd": 1000, "day_runs": 100_000},
            # Once the metered provider has reached its cap, each further goal tests that cap.
            prove={"providers": [self._model("metered", usd_per_run=1), self._model("flat")], "attempts": 100},
            sourcing={"enabled": True, "provider": "flat", "cycles_per_day": 10_000},
        )

    def _model(self, name, **settings):
        return self.script(name, f"set -- {name}\n{(HERE / 'model.sh').read_text()}", **settings)

    def set_clock(self):
        (draft := self.folder / "clock.new").write_text(f"{self.skew} {self.skipped}")
        draft.replace(self.folder / "clock")

    def keep_running(self):
        """Restarts the daemon, as systemd would."""
        if self.is_off or (self.daemon and self.daemon.poll() is None):
            return
        if self.daemon:
            self.exits.append(self.daemon.returncode)
        enter = ["nsenter", "-t", str(self._holder.pid), "-U", "-m", "--preserve-credentials"]
        launch = [sys.executable, HERE / "launcher.py", self.folder / "clock", self.broken]
        with (self.folder / "log").open("a") as log:
            command = [*enter, *launch, "--config", self.file, "run"]
            self.daemon = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)

    def kill(self):
        if self.daemon:
            self.daemon.kill()
            self.daemon.wait()
        self.daemon = None

    def ask(self, command, **arguments):
        """Empty when it does not answer."""
        with contextlib.suppress(Outage):
            return client.ask(str(self.disk), command, arguments, 1) or {}
        return {}

    def journal(self):
        rows = map(str.split, (self.shared / "journal").read_text().splitlines())
        return [Note(what, float(at), *rest, self) for what, at, *rest in rows]

    def events(self, name):
        lines = (self.folder / "log").read_text().splitlines()
        return [json.loads(line) for line in lines if f'"{name}"' in line and line.startswith("{")]

    def inhabitants(self):
        """Every process that a daemon of this host started, and that still runs."""
        home, found = Path(f"/proc/{self._holder.pid}/ns/mnt").readlink(), []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError):
                if process.pid != self._holder.pid and Path(f"/proc/{process.pid}/ns/mnt").readlink() == home:
                    found.append(process)
        return found

    def close(self):
        self.kill()
        self._holder.communicate()
        self.proxy.close()
        super().close()
