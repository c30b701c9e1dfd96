"""A stateful stand-in for GitHub Enterprise over real git repositories. See `forges.py` for the shared API.

A REST request or reply that breaks GitHub's OpenAPI description fails the test. GraphQL is not checked
against a schema.
"""

import json
import os
import secrets
import subprocess
import tempfile
import threading
import time
import traceback
from base64 import b64decode
from contextlib import closing, contextmanager
from functools import cache
from hashlib import sha256
from itertools import count
from math import inf
from urllib.parse import parse_qsl, unquote, urlencode

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from swarmd.config import ForgeSettings
from tests.support import github_spec
from tests.support.forges import Host, Repo
from tests.support.github_routes import ROUTES, Call
from tests.support.github_state import Protection, Rejection, Repository
from tests.support.proxy import Response, Server

HOURLY_QUOTA = 5000


@cache
def app_key():
    return rsa.generate_private_key(65537, 2048)


class GitHubRepo(Repo):
    APPROVE = "APPROVE"
    LINE_FIELD = "line"
    LOCK_REASON = "resolved"

    @property
    def state(self):
        return self.host.repositories[self.name]

    def grant(self, user, permission):
        self.host.token(user)
        self.state.permissions[user] = permission

    def protect(self, branch, checks=(), approvals=0, *, strict=False, ruleset=False, queue=False, rules=()):
        self.state.protect(branch, Protection(tuple(checks), approvals, strict, ruleset, queue, tuple(rules)))

    def merge(self, number):
        self.call("PUT", f"/pulls/{number}/merge", {"merge_method": "squash"})

    def app_settings(self):
        """Install the App, which acts as "swarmd[bot]"."""
        self.grant(f"{GitHub.APP}[bot]", "write")
        key = self._scratch / "app.pem"
        form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        key.write_bytes(app_key().private_bytes(*form, serialization.NoEncryption()))
        app = {"app_id": GitHub.APP_ID, "installation_id": GitHub.INSTALLATION_ID, "app_key": {"file": key}}
        return ForgeSettings(kind="github", api_url=self.api_url, repo=self.name, **app)

    def add_check_run(self, sha, name, conclusion, *, log=None, app="github-actions", run=None):
        """Without a conclusion it is still running. It replaces an unfinished check run of that name.

        A job of Actions belongs to `run`, or else to a run of its own, in a workflow that has the job's name.
        """
        status = "completed" if conclusion else "in_progress"
        job = {"id": self.host.next_id(), "head_sha": sha, "name": name, "conclusion": conclusion, "status": status}
        job |= {"app": {"slug": app, "owner": {}}, "check_suite": {"id": 0}}
        with self.host.lock:
            jobs, waiting = self.state.check_runs, (sha, name, None)
            replaced = [each for each in jobs if (each["head_sha"], each["name"], each["conclusion"]) == waiting]
            if app == "github-actions" and run is None:
                suites = [each["check_suite"]["id"] for each in replaced]
                earlier = (each for each in self.state.workflow_runs if each["check_suite_id"] in suites)
                run = next(earlier, None) or self.add_workflow_run(f"{name}.yml", status, sha=sha)
                run.update(status=status, conclusion=conclusion)
            if run:
                job["check_suite"] = {"id": run["check_suite_id"]}
            self.state.check_runs = [each for each in jobs if each not in replaced] + [job]
            if log is not None:
                self.state.logs[job["id"]] = log
            self.state.run_auto_merges()

    def add_workflow_run(self, workflow, status, conclusion=None, *, sha="", event="pull_request"):
        run = {"id": self.host.next_id(), "path": f".github/workflows/{workflow}", "name": workflow.partition(".")[0]}
        run |= {"status": status, "conclusion": conclusion, "head_sha": sha, "event": event, "run_attempt": 1}
        run["check_suite_id"] = self.host.next_id()
        self.state.workflow_runs.append(run)
        return run

    def run_merge_queue(self, passes):
        for pull in [each for each in self.state.open_pulls() if each.is_in_queue]:
            with self.host.lock:
                pull.is_in_queue = False
                if passes:
                    self.state.merge(pull)

    def add_pulls(self, titles, *, user="alice"):
        """Many open pull requests at once. They have no changes, and no refs/pull/N/head."""
        state, base, script = self.state, self.default_branch, ""
        with self.host.lock:
            for title in titles:
                pull = state.add_item(title, "", user, source=state, base=base, sha=state.branches[base])
                pull.head = f"bulk/{pull.number}"
                state.branches[pull.head] = pull.sha
                script += f"create refs/heads/{pull.head} {pull.sha}\n"
            state.git("update-ref", "--stdin", stdin=script)


class GitHub(Host):
    kind = "github"
    api_path = "/api/v3"
    APP, APP_ID, INSTALLATION_ID = "swarmd", 7, 11

    def __init__(self, directory):
        self.now = time.time  # a test with a fake clock sets this to the clock's `now`
        self.next_id = count(1001).__next__
        self.lock = threading.RLock()
        self.repositories, self.violations = {}, []
        self._tokens, self._own_tokens, self._windows, self._throttled = {}, {}, {}, {}
        self._server = Server(self._guarded(self._answer))
        self.log_store = Server(self._guarded(self._serve_log))
        super().__init__(self._server.url, directory)

    def close(self):
        super().close()
        self._server.close()
        self.log_store.close()

    def token(self, user):
        if self._own_tokens.get(user) not in self._tokens:
            self._own_tokens[user] = self.issue_token(user)
        return self._own_tokens[user]

    def issue_token(self, user, expires_at=inf):
        token = "made_up_" + secrets.token_hex(20)
        self._tokens[token] = user, expires_at
        return token

    def revoke_tokens(self, user):
        self._tokens = {token: grant for token, grant in self._tokens.items() if grant[0] != user}

    def users(self):
        return self._own_tokens.keys()

    def spent(self, user="bot"):
        """How much of this hour's quota the user has used."""
        return self._window(user)["used"]

    def exhaust_quota(self, seconds, user="bot", left=0):
        """The primary limit: only so much is left for that long."""
        self._windows[user] = {"used": HOURLY_QUOTA - left, "reset": int(self.now() + seconds)}

    def throttle(self, seconds, user="bot", *, retry_after=True):
        """The secondary limit, which may or may not say how long it lasts."""
        self._throttled[user] = self.now() + seconds, {"retry-after": str(seconds)} if retry_after else {}

    def _create(self, name, default_branch, private):
        Repository(self, f"owner/{name}", default_branch, private)
        return GitHubRepo(self, f"owner/{name}", default_branch)

    def _guarded(self, answer):
        def guarded(request):
            try:
                with self.lock:
                    return answer(request)
            except Rejection as rejection:
                challenge = {"WWW-Authenticate": 'Basic realm="GitHub"'} if rejection.status == 401 else {}
                return json_response(rejection.status, {"message": rejection.message}, challenge)
            except Exception:
                self.violations.append(f"{request.method} {request.path}\n{traceback.format_exc()}")
                return json_response(500, {"message": self.violations[-1]})

        return guarded

    def _answer(self, request):
        path, _, query = request.path.partition("?")
        if request.is_git:
            return self._serve_git(request, path, query)
        assert "user-agent" in request.headers
        if path.startswith("/api/v3/app"):
            self._check_app(request)
            return self._serve_rest(request, None, path, query)
        if not (user := self._user(request)):
            raise Rejection(401, "Bad credentials")
        window = self._window(user)
        throttled_until, advice = self._throttled.get(user, (0, {}))
        if self.now() < throttled_until:
            response = json_response(403, {"message": "You have exceeded a secondary rate limit."}, advice)
        elif window["used"] >= HOURLY_QUOTA:
            response = json_response(403, {"message": f"API rate limit exceeded for {user}."})
        else:
            serve = self._serve_graphql if path == "/api/graphql" else self._serve_rest
            response = serve(request, user, path, query)
            window["used"] += response.status != 304
        response.headers["x-ratelimit-remaining"] = str(HOURLY_QUOTA - window["used"])
        response.headers["x-ratelimit-limit"] = str(HOURLY_QUOTA)
        response.headers["x-ratelimit-reset"] = str(window["reset"])
        return response

    def _window(self, user):
        if user not in self._windows or self._windows[user]["reset"] <= self.now():
            self._windows[user] = {"used": 0, "reset": int(self.now()) + 3600}
        return self._windows[user]

    def _user(self, request):
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme == "Basic":
            token = b64decode(token).decode().partition(":")[2]
        user, expires_at = self._tokens.get(token, (None, 0))
        return user if self.now() < expires_at else None

    def _check_app(self, request):
        token = request.headers["authorization"].removeprefix("Bearer ")
        try:
            own_clock = {"verify_exp": False, "verify_iat": False}
            claims = jwt.decode(
                token, jwt.Key.load(app_key().public_key(), "RS256"), ["RS256"], own_clock, issuer=str(self.APP_ID)
            )
        except jwt.PyJWTError:
            raise Rejection(401, "A JSON web token could not be decoded") from None
        if not claims["iat"] <= self.now() < claims["exp"] <= self.now() + 600:
            raise Rejection(401, "The JSON web token's times are wrong")

    def _repository(self, name, user):
        repository = self.repositories.get(name)
        if not repository or repository.permission(user) == "none":
            raise Rejection(404, "Not Found")
        return repository

    def _serve_rest(self, request, user, path, query):
        values, (method, template, status, paged, handler) = find_route(request.method, path)
        query, body = dict(parse_qsl(query)), json.loads(request.body) if request.body else None
        operation = github_spec.operation(method, template)
        operation.check_request(values, query, body)
        headers = {}
        try:
            if user and user.endswith("[bot]") and not operation.open_to_apps:
                raise Rejection(403, "Resource not accessible by integration")
            repo = self._repository(f"{values['owner']}/{values['repo']}", user) if "repo" in values else None
            given = handler(Call(self, user, repo, values | query, body))
            if repo and method != "GET":
                repo.run_auto_merges()
        except Rejection as rejection:
            status, paged, given = rejection.status, False, {"message": rejection.message}
            if status == 422:
                given = {"message": "Validation Failed", "errors": [{"code": "custom", **given}]}
        if status == 302:
            return Response(302, {"Location": given})
        if paged:
            size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
            if len(given) > page * size:
                headers["Link"] = f'<{self.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
            entries = given[(page - 1) * size : page * size]
            given = entries if paged is True else {"total_count": len(given), paged: entries}
        response = json_response(status, operation.reply(status, given), headers)
        if method == "GET" and status == 200:
            etag = f'W/"{sha256(request.headers["authorization"].encode() + response.body).hexdigest()}"'
            if request.headers.get("if-none-match") == etag:
                response = Response(304, {})
            response.headers["ETag"] = etag
        return response

    def _serve_graphql(self, request, user, path, query):
        def failure(kind, message):
            return json_response(200, {"data": None, "errors": [{"type": kind, "message": message}]})

        def done(mutation):
            return json_response(200, {"data": {mutation: {"clientMutationId": None}}})

        body = json.loads(request.body)
        name, _, number = body["variables"]["id"].partition("#")
        repo = self._repository(name, user)
        if "addReaction" in body["query"]:
            repo.reactions.append(int(number.removeprefix("review")))
            return done("addReaction")
        pull = repo.items[int(number)]
        if "reviewDecision" in body["query"]:
            states = [{"state": state} for state in repo.verdicts(pull)]
            ruleset = repo.protections.get(pull.base, Protection()).ruleset
            node = {"reviewDecision": None if ruleset else repo.review_decision(pull)}
            node["isMergeQueueEnabled"] = repo.protections.get(pull.base, Protection()).queue
            node["isInMergeQueue"] = pull.is_in_queue
            node["latestOpinionatedReviews"] = {"totalCount": len(states), "nodes": states}
            return json_response(200, {"data": {"node": node}})
        if "disablePullRequestAutoMerge" in body["query"]:
            pull.auto_merge_by = None
            return done("disablePullRequestAutoMerge")
        if "dequeuePullRequest" in body["query"]:
            was_in_queue, pull.is_in_queue = pull.is_in_queue, False
            return done("dequeuePullRequest") if was_in_queue else failure("UNPROCESSABLE", "It is not in the queue")
        assert "expectedHeadOid: $sha" in body["query"]
        if not repo.can_write(user):
            return failure("FORBIDDEN", f"{user} does not have the correct permissions")
        if body["variables"]["sha"] != pull.sha:
            return failure("UNPROCESSABLE", "Expected head oid does not match the head of the pull request")
        if "enqueuePullRequest" in body["query"]:
            pull.is_in_queue = repo.merge_state(pull) == "clean"
            return done("enqueuePullRequest") if pull.is_in_queue else failure("UNPROCESSABLE", "It is not mergeable")
        assert "enablePullRequestAutoMerge" in body["query"]
        if not repo.allows_auto_merge:
            return failure("UNPROCESSABLE", "Auto merge is not allowed for this repository")
        if (state := "closed" if pull.closed_at else repo.merge_state(pull)) in ("clean", "closed", "draft"):
            return failure("UNPROCESSABLE", f"Pull request is in {state} status")
        pull.auto_merge_by = user
        return done("enablePullRequestAutoMerge")

    def _serve_git(self, request, path, query):
        user, pushing = self._user(request), "git-receive-pack" in request.path
        name = path[1:].partition(".git/")[0]
        public = name in self.repositories and not self.repositories[name].private
        if not user and (pushing or not public or "authorization" in request.headers):
            raise Rejection(401, "Invalid username or token")
        repo = self._repository(name, user)
        if pushing and not repo.can_push(user):
            raise Rejection(403, f"Permission to {name}.git denied to {user}")
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.directory),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": user or "",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
            "HTTP_GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        }
        backend = subprocess.run(["git", "http-backend"], input=request.body, env=environment, capture_output=True)
        head, _, body = backend.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        if pushing and request.method == "POST":
            repo.pushed(user)
        return Response(int(headers.pop("Status", "200")[:3]), headers, body)

    def _serve_log(self, request):
        assert "authorization" not in request.headers, "the credential was sent to another origin"
        name, _, job = request.path[1:].partition("?")[0].rpartition("/")
        return Response(200, {}, self.repositories[name].logs[int(job)].encode())


def find_route(method, path):
    for route in ROUTES:
        if route[0] == method and (values := github_spec.match(GitHub.api_path + route[1], path)) is not None:
            return {name: unquote(value) for name, value in values.items()}, route
    raise github_spec.Violation("the stand-in has no such route")


def json_response(status, data, headers=None):
    body = b"" if data is None else json.dumps(data).encode()
    return Response(status, {"Content-Type": "application/json", **(headers or {})}, body)


@contextmanager
def running_github():
    with tempfile.TemporaryDirectory(prefix="github-") as directory, closing(GitHub(directory)) as hub:
        yield hub
    assert not hub.violations, "\n".join(hub.violations)


@pytest.fixture
def github():
    with running_github() as hub:
        yield hub
