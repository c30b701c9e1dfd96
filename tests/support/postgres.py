"""A real PostgreSQL on loopback. `postgres.database()` gives the URL of a new, empty database."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import tempfile

import psutil
import psycopg
import pytest

from swarmd.runtime.programs import find_program
from tests.support.gitea import wait_until


class Postgres:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self.port = unused.getsockname()[1]
        self.folder, self.server, self._numbers = folder, None, itertools.count()
        subprocess.run(
            self._command("initdb", "--no-sync", "-U", "swarmd", "-E", "UTF8"), check=True, capture_output=True
        )

    def _command(self, program, *arguments):
        # The server refuses to run as root, so it sees itself as another user.
        disguise = [find_program("bwrap"), "--dev-bind", "/", "/", "--unshare-user", "--uid", "65534"]
        return [*(disguise if os.geteuid() == 0 else ()), find_program(program), "-D", self.folder, *arguments]

    def url(self, name):
        return f"postgresql://swarmd@127.0.0.1:{self.port}/{name}"

    def start(self):
        def answers():
            assert self.server.poll() is None, "PostgreSQL did not start"
            with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
                return True

        command = self._command("postgres", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-c", "fsync=off")
        self.server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(answers, "PostgreSQL to start")

    def stop(self):
        """As abruptly as a crash: the next start recovers from the log."""
        if self.server and self.server.poll() is None:
            with open(f"{self.folder}/postmaster.pid") as file:  # noqa: PTH123
                psutil.Process(int(file.readline())).send_signal(signal.SIGQUIT)
            self.server.wait()

    @contextlib.contextmanager
    def down(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def database(self):
        name = f"swarm{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"create database {name}")
        return self.url(name)


@contextlib.contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        server = Postgres(folder)
        try:
            server.start()
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server
