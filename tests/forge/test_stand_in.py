"""The stand-in's own checks must be able to fail."""

import pytest

from tests.support.github import running_github
from tests.support.github_spec import Violation, operation


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/pulls?limit=50", None),
        ("GET", "/pulls?state=merged", None),
        ("GET", "/pulls/first", None),
        ("GET", "/no-such-route", None),
        ("POST", "/pulls", {"head": "topic"}),
        ("PUT", "/pulls/1/merge", {"head_commit_id": "abc"}),
    ],
)
def test_a_request_outside_the_description_fails_the_test(method, path, body):
    with pytest.raises(AssertionError, match="Violation"), running_github() as github:
        github.request(method, f"/repos/{github.create_repo().name}{path}", body)


@pytest.mark.parametrize(("status", "reply"), [(200, {"number": "1"}), (200, {"is_locked": True}), (201, {})])
def test_a_reply_outside_the_description_is_a_violation(status, reply):
    with pytest.raises(Violation):
        operation("GET", "/repos/{owner}/{repo}/issues/{issue_number}").reply(status, reply)


def test_a_protected_branch_refuses_a_push(host):
    repo = host.create_repo({"a": "1"})
    repo.protect("main", checks=["gate"])

    with pytest.raises(AssertionError, match=r"(?i)protected"):
        repo.push("main", {"a": "2"})


@pytest.mark.parametrize(("when", "arrives"), [("before", False), ("after", True)])
def test_the_proxy_cuts_a_push(github, when, arrives):
    repo = github.create_repo()
    sha = repo.commit({"a": "1"}, None)
    cut = repo.proxy.cut("POST", "git-receive-pack", when)

    with pytest.raises(AssertionError):
        repo.git("push", repo.url, f"{sha}:refs/heads/main")

    assert cut.left == 0
    assert len(repo.proxy.git_operations) == 1
    assert repo.branches() == ({"main": sha} if arrives else {})
