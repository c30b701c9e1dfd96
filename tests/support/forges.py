"""Repositories on Gitea and on the GitHub stand-in, with one API for both.

    def test_something(host):  # runs on both; the fixtures `gitea` and `github` give one
        repo = host.create_repo({"README.md": "hello"})
        config = repo.config()  # [repo] and [forge] as TOML, for the user "bot"

"owner" owns the repository, "bot" and "alice" can write, and any other name is a stranger. What the product
does through `repo.url` and `repo.api_url` passes `repo.proxy`, which counts and breaks requests. The methods
here go straight to the forge, and answer with its own JSON.
"""

import os
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import httpx
import pytest

from swarmd.config import ForgeSettings
from tests.support.proxy import Proxy

WRITERS = {"bot": "write", "alice": "write"}


def git(directory, *arguments, stdin=None, user="owner", check=True):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
    identity = ["-c", f"user.name={user}", "-c", f"user.email={user}@example.invalid"]
    command = ["git", "-C", directory, *identity, *arguments]
    result = subprocess.run(command, input=stdin, env=environment, capture_output=True, errors="surrogateescape")
    assert not (check and result.returncode), result.stderr
    return None if result.returncode else result.stdout


class Host:
    """What the two servers share. Each adds `kind`, `api_path`, `token(user)` and `_create`."""

    def __init__(self, url, directory):
        self.url, self.directory = url, Path(directory)
        self.repos = []
        self._numbers = count(1)
        self.client = httpx.Client(base_url=url + self.api_path, trust_env=False, verify=False, timeout=120)

    def create_repo(self, files=None, *, default_branch="main", users=WRITERS, private=False, name=None):
        """`users` maps a name to "admin", "write" or "read". Without `files` the repository is empty."""
        repo = self._create(name or f"repo{next(self._numbers)}", default_branch, private)
        for user, permission in users.items():
            repo.grant(user, permission)
        if files:
            repo.push(default_branch, files, user="owner", start=None)
        return repo

    def request(self, method, path, body=None, *, user="owner"):
        credential = {"Authorization": f"Bearer {self.token(user)}"}
        return self.client.request(method, path, json=body, headers=credential)

    def call(self, method, path, body=None, *, user="owner"):
        response = self.request(method, path, body, user=user)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def close_repos(self, keep=0):
        while len(self.repos) > keep:
            self.repos.pop().proxy.close()

    def close(self):
        self.close_repos()
        self.client.close()


class Repo:
    """Each forge adds `grant(user, right)`, `protect(branch, checks, approvals)` and `merge(number)`."""

    def __init__(self, host, name, default_branch):
        self.host, self.name, self.default_branch = host, name, default_branch
        self.proxy = Proxy(host.url)
        self.url = f"{self.proxy.url}/{name}.git"
        self.api_url = self.proxy.url + host.api_path
        self._scratch = Path(tempfile.mkdtemp(dir=host.directory))
        git(self._scratch, "init", "--quiet", "--bare", "--template=")
        host.repos.append(self)

    def token_file(self, user="bot"):
        path = self._scratch / f"{user}.token"
        path.write_text(self.host.token(user) + "\n")
        return path

    def settings(self, user="bot"):
        token = {"file": self.token_file(user)}
        return ForgeSettings(kind=self.host.kind, api_url=self.api_url, repo=self.name, token=token)

    def config(self, user="bot"):
        """[repo] comes last, so that a test can add keys to it."""
        return (
            f'[forge]\nkind = "{self.host.kind}"\napi_url = "{self.api_url}"\nrepo = "{self.name}"\n'
            f'token = {{ file = "{self.token_file(user)}" }}\n\n[repo]\nurl = "{self.url}"\n'
        )

    def call(self, method, path, body=None, *, user="owner"):
        return self.host.call(method, f"/repos/{self.name}{path}", body, user=user)

    def git(self, *arguments, user="owner"):
        """Run git in a scratch repository, where the remote `origin` is this repository."""
        return git(self._scratch, *self._origin(user), *arguments, user=user)

    def branches(self):
        lines = self.git("ls-remote", "--heads", "origin").splitlines()
        return {ref.removeprefix("refs/heads/"): sha for sha, ref in map(str.split, lines)}

    def fetch(self, ref=None):
        """The commit that `ref` names on the forge, now known to `git`."""
        self.git("fetch", "--quiet", "--no-auto-gc", "origin", ref or self.default_branch)
        return (self._scratch / "FETCH_HEAD").read_text()[:40]

    def read(self, path, ref=None):
        """None when there is no such file."""
        return git(self._scratch, "show", f"{self.fetch(ref)}:{path}", check=False)

    def commit(self, files, parent, *, user="alice", message="Change files"):
        """A commit that is not pushed yet. A file whose text is None is deleted."""

        def data(text):
            return f"data {len(text.encode(errors='surrogateescape'))}\n{text}\n"

        script = f"commit refs/scratch\ncommitter {user} <{user}@example.invalid> now\n{data(message)}"
        script += f"from {parent}\n" if parent else ""
        script += "".join(
            f"D {path}\n" if text is None else f"M 644 inline {path}\n{data(text)}" for path, text in files.items()
        )
        git(self._scratch, "fast-import", "--quiet", "--force", "--date-format=now", stdin=script)
        return (self._scratch / "refs/scratch").read_text().strip()

    def push(self, branch, files, *, user="alice", message="Change files", start=""):
        """Add a commit and return it. A new branch starts at `start`, or else at the default branch."""
        parent = None if start is None else self.fetch(branch if branch in self.branches() else start)
        sha = self.commit(files, parent, user=user, message=message)
        self.push_commits({branch: sha}, user=user)
        return sha

    def push_commits(self, branches, *, user="owner"):
        """Set several branches to results of `commit` in one push, which on Gitea is much quicker."""
        refspecs = [f"{sha}:refs/heads/{branch}" for branch, sha in branches.items()]
        self.git("push", "--quiet", "origin", *refspecs, user=user)

    def fork(self, user):
        name = self.call("POST", "/forks", {}, user=user)["full_name"]
        return type(self)(self.host, name, self.default_branch)

    def set_status(self, sha, name, state, description=""):
        """`state` is "success", "pending", "failure" or "error"."""
        self.call("POST", f"/statuses/{sha}", {"context": name, "state": state, "description": description})

    def open_pull(self, head, title="A change", *, body="", base=None, user="alice"):
        """`head` is a branch, or "user:branch" in a fork. Returns the number."""
        fields = {"head": head, "base": base or self.default_branch, "title": title, "body": body}
        return self.call("POST", "/pulls", fields, user=user)["number"]

    def open_issue(self, title="A problem", *, body="", user="alice"):
        return self.call("POST", "/issues", {"title": title, "body": body}, user=user)["number"]

    def close(self, number):
        self.call("PATCH", f"/issues/{number}", {"state": "closed"})

    def lock(self, number):
        self.call("PUT", f"/issues/{number}/lock", {"lock_reason": self.LOCK_REASON})

    def comment(self, number, body, *, user="alice"):
        """Returns the comment's id."""
        return self.call("POST", f"/issues/{number}/comments", {"body": body}, user=user)["id"]

    def label(self, number, name):
        self.call("POST", f"/issues/{number}/labels", {"labels": [name]})

    def review(self, number, *, approve, user="owner", lines=(), body="Reviewed"):
        """`approve` is None for a review that only comments. `lines` holds a path, a line number and a text each."""
        comments = [{"path": path, self.LINE_FIELD: line, "body": text} for path, line, text in lines]
        fields = {"event": {True: self.APPROVE, False: "REQUEST_CHANGES", None: "COMMENT"}[approve], "body": body}
        self.call("POST", f"/pulls/{number}/reviews", {**fields, "comments": comments}, user=user)

    def statuses(self, sha):
        found = self.call("GET", f"/commits/{sha}/status")["statuses"] or ()
        return {each["context"]: each.get("state") or each["status"] for each in found}

    def update_branch(self, number, user="alice"):
        """Merges the default branch in, as the button "Update branch" does, but without the forge's delays."""
        pull = self.pull(number)
        head, main = self.fetch(f"refs/pull/{number}/head"), self.fetch()
        tree = self.git("merge-tree", "--write-tree", head, main).strip()
        merge = self.git("commit-tree", tree, "-p", head, "-p", main, "-m", "Merge main", user=user).strip()
        home = f"{self.host.url}/{pull['head']['repo']['full_name']}.git"
        self.git("push", "--quiet", home, f"{merge}:refs/heads/{pull['head']['ref']}", user=user)
        return merge

    def pull(self, number):
        return self.call("GET", f"/pulls/{number}")

    def until_mergeable(self, number):
        """Only Gitea needs time for that."""

    def pulls(self, state="open"):
        """Oldest first. `state` is "open", "closed" or "all"."""
        return self._pages(f"/pulls?state={state}")

    def comments(self, number):
        return self._pages(f"/issues/{number}/comments?")

    def labels(self, number):
        return sorted(label["name"] for label in self.call("GET", f"/issues/{number}")["labels"])

    def _pages(self, path):
        found = {}
        for page in count(1):
            known = len(found)
            found |= {entry["id"]: entry for entry in self.call("GET", f"{path}&page={page}") or ()}
            if len(found) == known:
                break
        return [found[key] for key in sorted(found)]

    def _origin(self, user):
        credential = f"http.extraHeader=Authorization: Bearer {self.host.token(user)}"
        return "-c", f"remote.origin.url={self.host.url}/{self.name}.git", "-c", credential


@pytest.fixture(params=["github", "gitea"])
def host(request):
    return request.getfixturevalue(request.param)
