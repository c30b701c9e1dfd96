"""A loopback HTTP proxy that records requests, and fails them on demand.

Patterns are regular expressions, searched for in the path and query. A git push is
`("POST", "git-receive-pack")` and a fetch starts with `("GET", "service=git-upload-pack")`.
"""

import math
import re
import socket
import sys
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from json import dumps
from urllib.parse import urlsplit

FRAMING = {"connection", "content-length", "transfer-encoding", "expect"}


@dataclass
class Request:
    method: str
    path: str  # with the query
    headers: dict  # names in lower case
    body: bytes
    status: int | None = None  # what was answered, even if that was then cut off

    @property
    def is_git(self):
        return ".git/" in self.path


@dataclass
class Response:
    status: int
    headers: dict
    body: bytes = b""
    cut_midway: bool = False


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.answer(Request(self.command, self.path, headers, self.read_body()))
        if response is None or response.cut_midway:
            self.close_connection = True
        if response is None:
            # Unless a whole line comes back, git quietly sends the request again.
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            return
        self.send_response_only(response.status)
        for name, value in response.headers.items():
            if name.lower() not in FRAMING:
                self.send_header(name, value)
        self.send_header("Content-Length", len(response.body))
        self.end_headers()
        self.wfile.write(response.body[: len(response.body) // 2] if response.cut_midway else response.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
            if len(body) < length:  # a daemon was stopped in mid-request, and no real server would act on that
                raise ConnectionResetError
            return body
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body


class Server(ThreadingHTTPServer):
    """Serves `answer(request) -> Response | None` from threads. None drops the connection."""

    request_queue_size = 128

    def __init__(self, answer, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.answer = answer
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.connections = []
        self.thread = threading.Thread(target=self.accept, daemon=True)
        self.thread.start()

    def accept(self):
        with suppress(OSError):  # `close` shuts the socket down
            while True:
                connection, address = self.socket.accept()
                self.connections.append(connection)
                self.process_request(connection, address)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # clients are killed on purpose
            super().handle_error(request, client_address)

    def close(self):
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()


@dataclass
class Rule:
    method: str
    pattern: str
    act: object
    left: float  # 0 once the rule has been used up


class Proxy:
    def __init__(self, upstream):
        self.upstream = urlsplit(upstream).netloc
        self.requests = []
        self._rules = []
        self._lock = threading.Lock()
        self._port = socket.socket()  # keeps the port ours while nothing listens on it
        self._port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._port.bind(("127.0.0.1", 0))
        self._listen()
        self.url = self._server.url

    def close(self):
        self._server.close()
        self._port.close()

    @property
    def api_requests(self):
        return [request for request in self.requests if not request.is_git]

    @property
    def git_operations(self):
        """One request for each fetch, push and ls-remote."""
        return [r for r in self.requests if "/info/refs" in r.path and r.status != 401]

    @contextmanager
    def down(self):
        """Connections are refused inside the block."""
        self._server.close()
        try:
            yield
        finally:
            self._listen()

    def cut(self, method, pattern, when, times=1):
        """Hang up "before" the forge sees the request, "after" it has acted, or "midway" in its reply."""
        assert when in ("before", "after", "midway")

        def act(request):
            if when == "before":
                return None
            response = self.forward(request)
            response.cut_midway = True
            return response if when == "midway" else None

        return self.intercept(method, pattern, act, times)

    def reply(self, method, pattern, status, body=b"", headers=None, times=1):
        """Answer in the forge's place. A body that is not bytes is sent as JSON."""
        body = body if isinstance(body, bytes) else dumps(body).encode()
        return self.intercept(method, pattern, lambda _: Response(status, headers or {}, body), times)

    def decline_pushes(self, reason, refs=b""):
        """Answers each push to a ref that matches as a server does that rejects it."""

        def packet(data):
            return b"%04x%s" % (len(data) + 4, data)

        def decline(request):
            ref = re.search(rb"refs/[^\0]+", request.body)[0]
            if not re.search(refs, ref):
                return self.forward(request)
            report = packet(b"unpack ok\n") + packet(b"ng %s %s\n" % (ref, reason.encode())) + b"0000"
            kind = {"Content-Type": "application/x-git-receive-pack-result"}
            return Response(200, kind, packet(b"\1" + report) + b"0000")

        return self.intercept("POST", "git-receive-pack", decline, math.inf)

    def before(self, method, pattern, action):
        """Call `action()` just before the forge sees the request, to stage a race."""

        def act(request):
            action()
            return self.forward(request)

        return self.intercept(method, pattern, act)

    def intercept(self, method, pattern, act, times=1):
        """Let `act(request)` answer the next matching requests. Set the rule's `left` to 0 to end it."""
        rule = Rule(method, pattern, act, times)
        self._rules.append(rule)
        return rule

    def forward(self, request):
        headers = {name: value for name, value in request.headers.items() if name not in FRAMING}
        with closing(HTTPConnection(self.upstream, timeout=120)) as connection:
            connection.request(request.method, request.path, request.body or None, headers)
            reply = connection.getresponse()
            request.status = reply.status
            return Response(reply.status, dict(reply.getheaders()), reply.read())

    def _listen(self):
        self._server = Server(self._answer, self._port.getsockname()[1])

    def _answer(self, request):
        act = self.forward
        with self._lock:
            self.requests.append(request)
            is_probe = request.body == b"0000"  # git sends this ahead of a large push
            for rule in () if is_probe else self._rules:
                if rule.left and rule.method == request.method and re.search(rule.pattern, request.path):
                    rule.left -= 1
                    act = rule.act
                    break
        response = act(request)
        if response:
            request.status = response.status
        return response
