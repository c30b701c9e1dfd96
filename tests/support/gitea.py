"""A real Gitea on loopback. See `forges.py` for what a test can do with it."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support.forges import Host, Repo

TOOLS = Path(__file__).parents[2] / ".tools/bin"
PASSWORD = "made-up-password"
SETTINGS = """\
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16
SUCCESSFUL_TOKENS_CACHE_SIZE = 200
[oauth2]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[webhook]
ALLOWED_HOST_LIST = loopback
[picture]
DISABLE_GRAVATAR = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class GiteaRepo(Repo):
    APPROVE = "APPROVED"
    LINE_FIELD = "new_position"
    LOCK_REASON = "Resolved"

    def grant(self, user, permission):
        self.host.token(user)
        self.call("PUT", f"/collaborators/{user}", {"permission": permission})

    def protect(self, branch, checks=(), approvals=0, *, strict=False):
        rule = {"enable_status_check": bool(checks), "status_check_contexts": list(checks)}
        rule["block_on_outdated_branch"] = strict
        self.call("POST", "/branch_protections", {"rule_name": branch, "required_approvals": approvals, **rule})

    def push_commits(self, branches, *, user="owner"):
        super().push_commits(branches, user=user)
        wait_until(lambda: not self.call("GET", "")["empty"], "Gitea to notice the first push")

    def label(self, number, name):
        if name not in [label["name"] for label in self._pages("/labels?")]:
            self.call("POST", "/labels", {"name": name, "color": "#cccccc"})
        super().label(number, name)

    def run_job(self, log, *, passes):
        """Play a runner with the label "any", which takes the repository's next Actions job and reports on it."""
        credential = {}

        def rpc(method, message):
            url = f"{self.host.url}/api/actions/runner.v1.RunnerService/{method}"
            return self.host.client.post(url, json=message, headers=credential).raise_for_status().json()

        token = self.call("POST", "/actions/runners/registration-token")["token"]
        runner = rpc("Register", {"name": "scripted", "token": token, "labels": ["any"]})["runner"]
        credential |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        task = wait_until(lambda: rpc("FetchTask", {}).get("task"), "a job")["id"]
        rows = [{"time": "2027-01-01T00:00:00Z", "content": line} for line in log.splitlines()]
        rpc("UpdateLog", {"taskId": task, "rows": rows, "noMore": True})
        rpc("UpdateTask", {"state": {"id": task, "result": "RESULT_SUCCESS" if passes else "RESULT_FAILURE"}})

    def until_mergeable(self, number):
        wait_until(lambda: self.pull(number)["mergeable"], f"Gitea to examine pull request {number}")

    def merge(self, number):
        def merged():  # refused while Gitea checks for conflicts in the background
            reply = self.host.request("POST", f"/repos/{self.name}/pulls/{number}/merge", {"Do": "squash"})
            assert reply.is_success or "try again later" in reply.text, reply.text
            return reply.is_success

        wait_until(merged, f"pull request {number} to become mergeable")


class Gitea(Host):
    kind = "gitea"
    api_path = "/api/v1"

    def __init__(self, url, directory, admin_token):
        super().__init__(url, directory)
        self._tokens = {"site-admin": admin_token}

    def token(self, user):
        """The user is created on first use."""
        if user not in self._tokens:
            account = {"username": user, "email": f"{user}@example.invalid", "password": PASSWORD}
            self.call("POST", "/admin/users", {**account, "must_change_password": False}, user="site-admin")
            scopes = ["write:repository", "write:issue", "read:user"]  # all that swarmd may rely on
            fields = {"name": "test", "scopes": ["all"] if user == "owner" else scopes}
            created = self.client.post(f"/users/{user}/tokens", json=fields, auth=(user, PASSWORD))
            self._tokens[user] = created.raise_for_status().json()["sha1"]
        return self._tokens[user]

    def _create(self, name, default_branch, private):
        self.call("POST", "/user/repos", {"name": name, "default_branch": default_branch, "private": private})
        return GiteaRepo(self, f"owner/{name}", default_branch)


def wait_until(condition, what, seconds=90):
    """Gitea announces neither its start nor the end of its background work."""
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return outcome


@contextmanager
def running_gitea():
    program = shutil.which("gitea", path=f"{TOOLS}:{os.environ['PATH']}")
    assert program, "gitea is not installed: run `make setup-test`"
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gitea-", ignore_cleanup_errors=True)))
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="gitea-clients-"))
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        (home / "app.ini").write_text(SETTINGS.format(port=port))
        options = {"cwd": home, "env": {"HOME": str(home), "PATH": os.environ["PATH"]}}
        if os.geteuid() == 0:  # Gitea refuses to run as root, and another user may not see the checkout
            nobody = pwd.getpwnam("nobody")
            program = shutil.copy(program, home)
            for path in (home, home / "app.ini"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        command = [program, "--work-path", home, "--config", home / "app.ini"]

        log = stack.enter_context((home / "log.txt").open("w"))
        server = stack.enter_context(subprocess.Popen([*command, "web"], stdout=log, stderr=log, **options))
        stack.callback(server.kill)
        url = f"http://127.0.0.1:{port}"

        def healthy():
            assert server.poll() is None, (home / "log.txt").read_text()
            try:
                return httpx.get(f"{url}/api/healthz", trust_env=False, verify=False).is_success
            except httpx.TransportError:
                return False

        wait_until(healthy, "Gitea to start")
        create = f"admin user create --admin --username site-admin --password {PASSWORD} --access-token"
        create += " --email admin@example.invalid --must-change-password=false --access-token-scopes all"
        output = subprocess.check_output([*command, *create.split()], text=True, **options)
        token = next(word for word in output.split() if len(word) == 40)
        yield stack.enter_context(closing(Gitea(url, scratch, token)))


@pytest.fixture(scope="session")
def gitea_server():
    with running_gitea() as server:
        yield server


@pytest.fixture
def gitea(gitea_server):
    longer_lived = len(gitea_server.repos)
    yield gitea_server
    gitea_server.close_repos(keep=longer_lived)
