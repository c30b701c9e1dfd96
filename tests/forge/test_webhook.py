import hmac
import json
from contextlib import closing
from queue import Queue

import pytest

from swarmd.forge.webhook import BadPayload, BadSignature, Event, EventKind, read_delivery
from tests.support.proxy import Response, Server

SECRET = "made-up-secret"
COMMON = {"repository": {"full_name": "acme/widgets"}, "sender": {"login": "alice"}}
PULL = {"pull_request": {"number": 4, "head": {"sha": "abc"}}}


def signed(name, body, secret=SECRET):
    body = body if isinstance(body, bytes) else json.dumps(COMMON | body).encode()
    signature = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    return {"X-Hub-Signature-256": signature, "X-GitHub-Event": name, "X-GitHub-Delivery": "d1"}, body


@pytest.mark.parametrize(
    ("name", "payload", "kind", "item", "sha"),
    [
        ("pull_request", {"action": "ready_for_review", **PULL}, EventKind.OPENED, 4, "abc"),
        ("pull_request", {"action": "synchronize", **PULL}, EventKind.HEAD_MOVED, 4, "abc"),
        ("pull_request_review", {"action": "submitted", **PULL}, EventKind.REVIEW, 4, "abc"),
        ("issues", {"action": "labeled", "issue": {"number": 3}}, EventKind.CHANGED, 3, None),
        ("issue_comment", {"action": "deleted", "issue": {"number": 3}}, EventKind.CHANGED, 3, None),
        ("check_run", {"action": "completed", "check_run": {"head_sha": "abc"}}, EventKind.CHECK, None, "abc"),
    ],
)
def test_githubs_events_are_told_apart(name, payload, kind, item, sha):
    event = read_delivery(*signed(name, payload), SECRET)
    assert event == Event("acme/widgets", kind, item, None, sha)


def test_other_events_are_nothing():
    assert read_delivery(*signed("ping", b'{"zen": "Hello"}'), SECRET) is None


def test_only_the_exact_body_under_the_right_secret_is_accepted():
    headers, body = signed("push", {"after": "abc"})
    for attempt in [
        (headers, body + b" ", SECRET),
        (headers, body, "another-secret"),
        ({**headers, "X-Hub-Signature-256": "é"}, body, SECRET),
        ({"X-GitHub-Event": "push"}, body, SECRET),
        (*signed("push", body, secret=""), ""),
    ]:
        with pytest.raises(BadSignature):
            read_delivery(*attempt)


@pytest.mark.parametrize("body", [b"payload=%7B%7D", b"[]", b"{}", b"\xff", b"[" * 100_000], ids=range(5))
def test_a_signed_body_of_another_shape_is_a_bad_payload(body):
    with pytest.raises(BadPayload):
        read_delivery(*signed("issue_comment", body), SECRET)


def test_giteas_own_deliveries_are_verified_and_read(gitea):
    repo = gitea.create_repo()
    first = repo.commit({"a": "1"}, None)
    sha = repo.commit({"a": "2"}, first)
    repo.push_commits({"main": first, "topic": sha})
    deliveries = Queue()

    def expect(kind):
        while True:
            request = deliveries.get(timeout=60)
            event = read_delivery(request.headers, request.body, SECRET)
            if event.kind is kind:
                return event

    with closing(Server(lambda request: deliveries.put(request) or Response(204, {}))) as server:
        config = {"url": server.url, "content_type": "json", "secret": SECRET}
        wanted = ["pull_request", "issues", "issue_comment", "status"]
        repo.call("POST", "/hooks", {"type": "gitea", "active": True, "config": config, "events": wanted})

        number = repo.open_pull("topic")
        opened = expect(EventKind.OPENED)
        assert opened == Event(repo.name, EventKind.OPENED, number, None, sha)

        comment_id = repo.comment(number, "/swarmd review", user="bot")
        comment = expect(EventKind.COMMENT).comment
        assert comment.id == comment_id
        assert comment.item == number
        assert comment.author == "bot"
        assert comment.body == "/swarmd review"

        repo.review(number, approve=True)
        assert expect(EventKind.REVIEW).item == number
        repo.set_status(sha, "gate", "success")
        assert expect(EventKind.CHECK).sha == sha
        newer = repo.push("topic", {"a": "3"})
        assert expect(EventKind.HEAD_MOVED).sha == newer
        repo.close(number)
        assert expect(EventKind.CLOSED).item == number
