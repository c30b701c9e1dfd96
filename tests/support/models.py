"""A scripted model on loopback that speaks the Messages, Responses and chat-completions APIs.

    def test_something(model):
        model.script = lambda ask: [Run("lake build"), Write("library/A.lean", proof), Say("Done.")]
        settings = model.table("codex")  # the keys of [providers.NAME]; `model.toml(name, kind)` as text

The script is called for every request and returns the steps of the whole conversation; the server plays the
one whose turn it is, and says "Done." after the last. Paths start at the workspace. `model.asks` keeps every
request. A request that offers no shell, as `openai` makes for a proof, gets a `Write` as a fenced block.
"""

import json
import shlex
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

PROGRAMS = Path(__file__).parents[2] / ".tools/node/node_modules/.bin"
KEY = "made-up-model-key-7f3a9c"
LOGIN_HOSTS = ("platform.claude.com", "auth.openai.com")
KINDS = ("claude", "codex", "openai")


@dataclass
class Say:
    text: str
    reasoning: str = ""  # these two are for the chat-completions API
    finish_reason: str = "stop"


@dataclass
class Run:
    command: str


@dataclass
class Write:
    path: str | Path
    content: str


@dataclass
class Call:
    tool: str
    arguments: dict | str  # text, for a free-form tool of the Responses API


@dataclass
class Fail:
    """Answers with this status, however often the request is retried."""

    status: int
    message: str = "Refused"
    error: dict = field(default_factory=dict)  # more keys of the body's error object
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    body: bytes


@dataclass
class CutOff:
    """Ends the connection just before the end of this step's reply."""

    step: object


@dataclass
class Refuse:
    """The model's own refusal, in a reply that is otherwise in order."""


class Hang:
    """Never answers."""


def usage_limit(resets_at):
    unified = {"status": "rejected", "reset": resets_at, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in unified.items()}
    return Fail(429, "Usage limit", {"type": "usage_limit_reached", "resets_at": resets_at}, headers)


@dataclass
class Ask:
    path: str
    headers: dict
    body: dict

    @property
    def items(self):
        return self.body.get("messages") or self.body.get("input") or []

    @property
    def prompt(self):
        """All that the user has said, with what the agent program adds."""
        return "\n".join(_text(item["content"]) for item in self.items if item.get("role") == "user")

    @property
    def results(self):
        """What each tool call has returned."""
        blocks = [b for item in self.items if isinstance(item.get("content"), list) for b in item["content"]]
        return [
            _text(item.get("output") or item.get("content") or "")
            for item in self.items + blocks
            if item.get("role") == "tool" or item.get("type", "").endswith(("tool_result", "call_output"))
        ]

    @property
    def turn(self):
        return sum(i.get("role") == "assistant" or i.get("type", "").endswith("_call") for i in self.items)

    @property
    def limit(self):
        """On the reply's length."""
        fields = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        return next((self.body[name] for name in fields if name in self.body), 10**9)

    @property
    def has_shell(self):
        names = [(tool.get("function") or tool).get("name") for tool in self.body.get("tools") or ()]
        return "shell" in names or "user-agent" not in self.headers or "httpx" not in self.headers["user-agent"]

    @property
    def key(self):
        return self.headers.get("x-api-key") or self.headers.get("authorization", "").removeprefix("Bearer ")


REFUSAL = Say("", finish_reason="content_filter")


def _text(content):
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)


def _events(*events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()


def _messages(ask, step, model):
    if isinstance(step, Say):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step.text}
    else:
        block = {"type": "tool_use", "id": f"toolu_{ask.turn}", "name": step.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    usage = {"input_tokens": model.input, "cache_read_input_tokens": model.cached, "output_tokens": 1}
    message = {"id": f"msg_{ask.turn}", "type": "message", "role": "assistant", "content": [], "usage": usage}
    stop = {"stop_reason": "refusal" if step is REFUSAL else "end_turn" if isinstance(step, Say) else "tool_use"}
    return _events(
        {"type": "message_start", "message": message | {"model": ask.body["model"]}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": min(model.output, ask.limit)}},
        {"type": "message_stop"},
    )


def _responses(ask, step, model):
    if isinstance(step, Say):
        item = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": step.text}],
        }
    elif isinstance(step.arguments, str):
        item = {"type": "custom_tool_call", "call_id": f"call_{ask.turn}", "name": step.tool}
        item["input"] = step.arguments
    else:
        item = {"type": "function_call", "call_id": f"call_{ask.turn}", "name": step.tool}
        item["arguments"] = json.dumps(step.arguments)
    usage = {
        "input_tokens": model.input + model.cached,
        "input_tokens_details": {"cached_tokens": model.cached},
        "output_tokens": min(model.output, ask.limit),
        "total_tokens": model.input + model.cached + min(model.output, ask.limit),
    }
    response = {"id": f"resp_{ask.turn}", "model": ask.body["model"]}
    return _events(
        {"type": "response.created", "response": response | {"usage": None}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response | {"usage": usage}},
    )


def _chat(ask, step, model):
    if isinstance(step, Say):
        message, finish_reason = {"content": step.text, "reasoning_content": step.reasoning}, step.finish_reason
    else:
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        call = {"index": 0, "id": f"call_{ask.turn}", "type": "function", "function": function}
        message, finish_reason = {"content": None, "tool_calls": [call]}, "tool_calls"
    usage = {
        "prompt_tokens": model.input + model.cached,
        "prompt_tokens_details": {"cached_tokens": model.cached},
        "completion_tokens": min(model.output, ask.limit),
    } | ({} if model.cost is None else {"cost": model.cost})
    if not ask.body.get("stream"):
        choice = {"message": {"role": "assistant"} | message, "finish_reason": finish_reason}
        return json.dumps({"model": ask.body["model"], "choices": [choice], "usage": usage}).encode()
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in [{"role": "assistant"}, *_in_pieces(message)]]
    chunks += [{"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}], "usage": usage}]
    lines = [*(json.dumps(chunk | {"model": ask.body["model"]}) for chunk in chunks), "[DONE]"]
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def _in_pieces(message):
    for key in ("reasoning_content", "content"):
        text = message.get(key) or ""
        yield from ({key: text[start : start + 7]} for start in range(0, len(text), 7))
    for call in message.get("tool_calls", ()):
        arguments = call["function"]["arguments"]
        yield {"tool_calls": [call | {"function": call["function"] | {"arguments": arguments[:5]}}]}
        yield {"tool_calls": [{"index": 0, "function": {"arguments": arguments[5:]}}]}


APIS = {
    "messages": (_messages, lambda command: Call("Bash", {"command": command})),
    "responses": (_responses, lambda cmd: Call("exec_command", {"cmd": cmd, "yield_time_ms": 30000})),
    "completions": (_chat, lambda command: Call("shell", {"command": command})),
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server
        data = self.rfile.read(int(self.headers["content-length"])).decode()
        body = json.loads(data) if data.startswith("{") else dict(parse_qsl(data))
        ask = Ask(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        if self.path.endswith("/oauth/token"):
            return self.answer(*model.refresh(body))
        model.asks.append(ask)
        steps = model.script(ask) if ask.key in model.keys else [Fail(401, f"Bad key {ask.key}")] * 99
        step = steps[ask.turn] if ask.turn < len(steps) else Say("Done.")
        encode, shell = APIS[self.path.partition("?")[0].rpartition("/")[2]]
        if "httpx" in ask.headers.get("user-agent", "") and encode is _responses:
            shell = APIS["completions"][1]
        if isinstance(step, Write) and not ask.has_shell:
            step = Say(f"```\n{step.content.rstrip()}\n```")
        elif isinstance(step, Write):
            path, folder, content = map(shlex.quote, map(str, (step.path, Path(step.path).parent, step.content)))
            step = Run(f"mkdir -p {folder} && printf %s {content} > {path}")
        match step:
            case Hang():
                return model.closing.wait()
            case Raw():
                return self.answer(200, step.body)
            case Fail():
                error = {
                    "type": "error",
                    "error": {"type": "api_error", "message": step.message} | step.error,
                }
                return self.answer(step.status, json.dumps(error).encode(), step.headers)
            case CutOff():
                whole = encode(ask, step.step, model)
                return self.answer(
                    200, b"\n\n".join(whole.split(b"\n\n")[: -2 if encode is _responses else -3]) + b"\n\n"
                )
            case Refuse():
                step = REFUSAL
            case Run():
                step = shell(step.command)
        model.replies.append((ask.body["model"], model.input, min(model.output, ask.limit)))
        return self.answer(200, encode(ask, step, model))

    def do_CONNECT(self):
        """As a proxy, it plays the login services itself and passes nothing on."""
        if not (self.server.tls and self.path.partition(":")[0] in LOGIN_HOSTS):
            return self.do_GET()
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            return Handler(inner, self.client_address, self.server)

    def do_GET(self):
        if self.path == "/v1/models":
            is_known = self.headers.get("authorization", "").removeprefix("Bearer ") in self.server.keys
            listing = {"data": [{"id": name} for name in self.server.served]}
            return self.answer(
                200 if is_known else 401, json.dumps(listing if is_known else {"error": "Bad key"}).encode()
            )
        self.server.strays.append(f"{self.command} {self.path}")
        return self.answer(403, b"{}")

    do_HEAD = do_GET

    def answer(self, status, body, headers=None):
        self.send_response(status)
        kind = "text/event-stream" if body.startswith((b"event:", b"data:")) else "application/json"
        for name, value in {"content-type": kind, "content-length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    input, cached, output, cost = 1000, 0, 50, None  # what each reply reports

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = lambda ask: []
        self.asks = []
        self.replies = []  # the model, the input and the output of each
        self.served = ["scripted", "other"]
        self.strays = []  # whatever else was requested, also of this server as a proxy
        self.keys = {KEY}
        self.refreshes = 0
        self.tls = None  # a server context for LOGIN_HOSTS
        self.closing = threading.Event()
        self.key_file = folder / "model-key"
        self.key_file.write_text(KEY + "\n")

    def table(self, kind, **more):
        table = {"kind": kind, "base_url": self.url + ("" if kind == "claude" else "/v1")}
        table |= {"model": "scripted"} if kind == "openai" else {"program": str(PROGRAMS / kind)}
        table |= {"api_key": {"file": str(self.key_file)}} | more
        return {key: value for key, value in table.items() if value is not None}

    def toml(self, name, kind, **more):
        def pairs(table):
            for key, value in table.items():
                inline = f"{{ {', '.join(pairs(value))} }}" if isinstance(value, dict) else json.dumps(value)
                yield f"{key} = {inline}"

        return "\n".join([f"[providers.{name}]", *pairs(self.table(kind, **more)), ""])

    def refresh(self, body):
        """As at the real services, a refresh token works once. The first is `refresh-token-0`."""
        if body["refresh_token"] != f"refresh-token-{self.refreshes}":
            return 400, b'{"error": "invalid_grant"}'
        self.refreshes += 1
        tokens = {f"{use}_token": f"{use}-token-{self.refreshes}" for use in ("access", "refresh")}
        self.keys.add(tokens["access_token"])
        return 200, json.dumps(tokens | {"expires_in": 3600, "scope": "user:inference user:profile"}).encode()


@pytest.fixture
def model(tmp_path_factory):
    with ModelServer(tmp_path_factory.mktemp("model")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
