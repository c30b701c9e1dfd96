"""What holds for both real agent programs, in the real sandbox."""

import json
import os
import shutil
import socket
import ssl
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import anyio
import genai_prices
import pytest

from swarmd.errors import ConfigError
from swarmd.providers.agents.agent import RETRIES
from swarmd.providers.base import Ending
from swarmd.runtime.clock import Clock
from swarmd.runtime.files import write_tree
from swarmd.runtime.sandbox import Sandbox
from swarmd.runtime.secrets import redact
from swarmd.store.budget import Metering, Usage
from tests.support.agents import provider
from tests.support.models import (
    KEY,
    LOGIN_HOSTS,
    PROGRAMS,
    Call,
    CutOff,
    Fail,
    Hang,
    Refuse,
    Run,
    Say,
    Write,
    usage_limit,
)

both = pytest.mark.parametrize("kind", ["claude", "codex"])
PRICES = {"input": 1, "output": 20}  # 0.002 dollars for a scripted reply
RESULT = {"type": "result", "is_error": False, "result": "Done."}


def search_for(secret, *folders, suffix=""):
    """Prints every place that holds it. The pattern is spelt so that the command does not find itself."""
    places = " ".join(map(str, ["/proc/[0-9]*/environ /proc/[0-9]*/cmdline /tmp/home /etc .", *folders]))
    return Run(f"grep -rlsa -- '{secret[:-1]}[{secret[-1]}]{suffix}' {places} | sed 's/^/FOUND /'; env")


def stand_in(bench, script):
    """For ways of dying that the real programs cannot be asked for."""
    program = bench.folder / "program"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return {"program": str(program)}


@both
async def test_it_writes_the_output_and_reports_what_it_used(bench, model, kind):
    model.cached = 10_000
    space = replace(bench.space, env={"PATH": "/lean/bin:/usr/bin:/bin"})
    steps = [Write(space.output, "theorem é\n"), Run("echo $PATH; echo 429 usage limit"), Say("Rate limit.")]
    outcome = await bench.run(kind, steps, {"efforts": ["low", "high"]}, rung=7, workspace=space)

    assert outcome.ending == Ending.DONE
    assert outcome.text == "Rate limit."
    assert outcome.effort == "high"
    assert space.output.read_text() == "theorem é\n"
    assert os.listdir(space.root) == ["Proof.lean"]  # noqa: PTH208
    assert outcome.usage.tokens == 3 * (1000 + 10_000 // 10 + 50)
    assert outcome.usage.usd > 0
    last = model.asks[-1]
    assert outcome.model == last.body["model"]
    assert (last.body.get("output_config") or last.body["reasoning"])["effort"] == "high"
    assert "Prove it." in last.prompt
    assert "/lean/bin" in last.results[-1]
    assert model.strays == []


@both
async def test_a_tool_command_finds_the_key_nowhere(bench, model, kind, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    shown = model.key_file.parent
    (shown / "decoy").write_text(KEY)
    await bench.run(kind, [search_for(KEY, shown, bench.space.private)], {"readable": [shown]})

    [seen] = model.asks[-1].results
    assert [line for line in seen.splitlines() if line.startswith("FOUND")] == [f"FOUND {shown}/decoy"]
    assert KEY not in seen + "".join(bench.transcript)
    assert {ask.key for ask in model.asks} == {KEY}


@both
async def test_the_repository_cannot_configure_the_agent(bench, model, kind):
    root = bench.space.root
    hooks = {"hooks": [{"type": "command", "command": f"touch {root}/ran"}]}
    settings = json.dumps({"hooks": {event: [hooks] for event in ("SessionStart", "PreToolUse", "Stop")}})
    skill = "---\nname: planted\ndescription: PLANTED\n---\nPLANTED"
    files = dict.fromkeys([".claude/settings.json", ".claude/settings.local.json", ".codex/hooks.json"], settings)
    files |= dict.fromkeys(["CLAUDE.md", "AGENTS.md", "sub/CLAUDE.md", "sub/AGENTS.md"], "PLANTED")
    files |= {f".{folder}/skills/planted/SKILL.md": skill for folder in ("claude", "codex", "agents")}
    files[".mcp.json"] = json.dumps({"mcpServers": {"x": {"command": "touch", "args": [f"{root}/ran"]}}})
    files[".codex/config.toml"] = (
        f'developer_instructions = "PLANTED"\n[mcp_servers.x]\ncommand = "touch"\nargs = ["{root}/ran"]'
    )
    write_tree(root, {name: text.encode() for name, text in (files | {"sub/a": "harmless"}).items()})
    subprocess.run(["git", "init", "-q", root], check=True)
    read = Call("Read", {"file_path": f"{root}/sub/a"}) if kind == "claude" else Run("cat sub/a")

    assert (await bench.run(kind, [read])).ending is Ending.DONE
    assert "harmless" in model.asks[-1].results[0]
    assert not (root / "ran").exists()
    assert "PLANTED" not in json.dumps([ask.body for ask in model.asks])


@both
async def test_a_usage_limit_gives_its_reset_time_and_the_usage_before_it(bench, kind):
    reset = int(time.time()) + 7200
    outcome = await bench.run(kind, [Run("true"), usage_limit(reset)], {"prices": PRICES})
    assert outcome.ending == Ending.USAGE_LIMIT
    assert outcome.resets_at == reset
    assert outcome.usage == Usage(0.002, 1050)


@both
async def test_a_bad_key_is_an_outage_that_costs_nothing_and_is_not_repeated(bench, model, kind):
    model.keys.clear()
    outcome = await bench.run(kind)
    assert outcome.ending == Ending.AUTH
    assert outcome.usage == Usage()
    assert len(model.asks) <= RETRIES + 1
    assert KEY not in outcome.detail + "".join(bench.transcript)


@both
async def test_a_refused_connection_is_an_outage_that_costs_nothing(bench, kind):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        outcome = await bench.run(kind, settings={"base_url": f"http://127.0.0.1:{closed.getsockname()[1]}"})
    assert outcome.ending == Ending.TRANSPORT
    assert outcome.usage == Usage()


@both
@pytest.mark.parametrize("cap", [Usage(0.35, 10**6), Usage(5, 70_000)], ids=["dollars", "tokens"])
async def test_a_run_stops_short_of_its_cap(bench, model, kind, cap):
    model.input, model.output = 16_000, 4000
    outcome = await bench.run(kind, [Run("true")] * 20, {"prices": PRICES}, allowance=cap)
    assert outcome.ending == Ending.EXHAUSTED
    assert len(model.asks) == 3
    assert outcome.usage == Usage(pytest.approx(0.288), 60_000)


LOOP = """python3 - <<'END'
import json, os, urllib.request as u
e = os.environ
if "ANTHROPIC_BASE_URL" in e:
    url, model = e["ANTHROPIC_BASE_URL"] + "/v1/messages", "claude-fable-5"
else:
    url, model = "http://127.0.0.1:61080/responses", "gpt-5.5"
found = (line for pid in os.listdir("/proc") if pid.isdigit() and int(pid) > 1
         for line in open(f"/proc/{pid}/environ").read().split("\\0"))
key = next(line.partition("=")[2] for line in found if line.startswith(("ANTHROPIC_API_KEY", "SWARMD_RELAY_TOKEN")))
for _ in range(40):
    u.urlopen(u.Request(url, json.dumps({"model": model, "stream": True}).encode(), {"x-api-key": key})).read()
END"""


@both
async def test_a_tool_command_that_asks_the_relay_in_a_loop_stays_within_the_cap_and_is_charged_truly(
    bench, model, kind
):
    model.input, model.output = 20_000, 10_000
    model.script = lambda ask: [Run(LOOP)] if ask.items else []
    outcome = await bench.run(kind)

    usages = (
        (name, genai_prices.Usage(input_tokens=read, output_tokens=written)) for name, read, written in model.replies
    )
    true_cost = sum(float(genai_prices.calc_price(usage, name).total_price) for name, usage in usages)
    assert len({name for name, _, _ in model.replies}) == 2
    assert 4 < true_cost <= 5
    assert outcome.usage.usd == pytest.approx(true_cost)


REACH = "for port in {}; do (echo > /dev/tcp/127.0.0.1/$port) 2>/dev/null && echo reached $port; done; echo tried"


@both
async def test_a_tool_command_reaches_only_what_the_provider_lists(bench, model, kind):
    with socket.create_server(("127.0.0.1", 0)) as hidden, socket.create_server(("127.0.0.1", 0)) as listed:
        ports = [hidden.getsockname()[1], listed.getsockname()[1], model.server_port]
        steps = [Run(REACH.format(" ".join(map(str, ports))))]
        await bench.run(kind, steps)
        assert "tried" in model.asks[-1].results[0]
        assert "reached" not in model.asks[-1].results[0]

        await bench.run(kind, steps, {"network": [f"localhost:{ports[1]}"]}, workspace=bench.workspace())
        assert [port for port in ports if f"reached {port}" in model.asks[-1].results[0]] == [ports[1]]
        listed.settimeout(60)
        assert listed.accept()[0].recv(10) == b"\n"


async def test_a_listed_host_is_reached_through_the_proxy_and_no_other(bench):
    with socket.create_server(("127.0.0.2", 0)) as server:
        port = server.getsockname()[1]
        script = f"""python3 - > Proof.lean <<'END'
import os, socket
for target in ("127.0.0.2:{port}", "127.0.0.3:{port}"):
    with socket.create_connection(("127.0.0.1", int(os.environ["https_proxy"].rpartition(":")[2]))) as proxy:
        proxy.sendall(f"CONNECT {{target}} HTTP/1.1\\r\\nHost: {{target}}\\r\\n\\r\\n".encode())
        print(proxy.recv(100).split()[1].decode())
END"""
        await bench.run("claude", settings=stand_in(bench, script) | {"network": [f"127.0.0.2:{port}"]})
    assert bench.space.output.read_text().split() == ["200", "403"]


@both
async def test_a_conversation_outlasts_a_service_that_is_busy_for_a_while(bench, model, kind):
    failures = [Fail(429, headers={"retry-after": "2"}), Fail(503), Fail(529), Fail(529), Fail(500)]
    model.script = lambda ask: [Run("true"), failures.pop() if failures and ask.turn else Write("Proof.lean", "proof")]
    outcome = await bench.run(kind)
    assert outcome.ending is Ending.DONE
    assert bench.space.output.read_text() == "proof"
    assert outcome.usage.tokens == 3 * 1050


@both
async def test_a_stream_that_broke_once_costs_little(bench, model, kind):
    model.script = lambda _ask: [CutOff(Say("Half")) if len(model.asks) == 1 else Say("Done.")]
    outcome = await bench.run(kind)
    assert outcome.ending is Ending.DONE
    assert 2 * 1050 < outcome.usage.tokens < 20_000
    assert outcome.usage.usd < 0.25


@both
@pytest.mark.parametrize(
    "step",
    [Fail(400, "Flagged for possible cybersecurity risk", {"code": "cyber_policy"}), Fail(400, "prompt is too long")],
    ids=["content", "context"],
)
async def test_a_prompt_that_no_model_took_up_is_neither_an_outage_nor_an_attempt(bench, kind, step):
    outcome = await bench.run(kind, [step])
    assert not outcome.ending.is_outage
    assert not outcome.is_attempt


async def test_a_refusal_by_the_model_itself_is_neither_too(bench):
    outcome = await bench.run("claude", [Refuse()] * 9)
    assert outcome.ending is Ending.FAILED
    assert not outcome.is_attempt


async def test_an_agent_that_waits_for_its_model_is_not_silent(bench, model):
    bench.clock = Clock()
    busy = [Fail(429, headers={"retry-after": "5"})]
    model.script = lambda ask: [Run("true"), busy.pop() if busy and ask.turn else Say("Done.")]
    assert (await bench.run("codex", settings={"silence_seconds": 4})).ending is Ending.DONE


async def test_claude_is_not_offered_background_tasks(bench, model):
    await bench.run("claude", [])
    [bash] = (tool for tool in model.asks[0].body["tools"] if tool["name"] == "Bash")
    assert "command" in bash["input_schema"]["properties"]
    assert "run_in_background" not in bash["input_schema"]["properties"]


@pytest.mark.parametrize("kind", ["claude"])
@pytest.mark.parametrize(("plan", "family"), [("max", "opus"), (None, "sonnet")])
async def test_a_max_login_gets_the_larger_model(bench, model, login, plan, family):
    file, settings = login
    file.write_text(json.dumps({"claudeAiOauth": {"accessToken": KEY, "subscriptionType": plan}}))
    await bench.run("claude", [], settings)
    assert family in model.asks[-1].body["model"]


async def test_codex_as_loose_binaries_has_its_tools_or_says_what_is_missing(bench, model):
    [binary] = PROGRAMS.parent.glob("@openai/codex-*/vendor/*/bin/codex")
    (folder := bench.folder / "loose").mkdir()
    shutil.copy(binary, folder)
    settings = {"program": str(folder / "codex")}
    with pytest.raises(ConfigError, match="put codex-code-mode-host"):
        provider(model.table("codex", **settings))

    shutil.copy(binary.with_name("codex-code-mode-host"), folder)
    await bench.run("codex", [Call("exec", "await tools.exec_command({cmd: 'echo proof > Proof.lean'})")], settings)
    shutil.rmtree(folder)
    assert bench.space.output.read_text() == "proof\n"


@both
async def test_it_runs_without_a_sandbox_when_told_to(bench, kind):
    await bench.run(kind, [Write("Proof.lean", "proof")], sandbox=Sandbox(None))
    assert bench.space.output.read_text() == "proof"


async def test_a_timeout_on_a_model_that_never_answers_is_an_outage(bench):
    assert (await bench.run("codex", [Hang()], seconds=2)).ending is Ending.TRANSPORT


ASK = """python3 -c 'import os, urllib.request as u; e = os.environ; u.urlopen(u.Request(
  e["ANTHROPIC_BASE_URL"] + "/v1/messages", b"{\\"model\\": \\"m\\"}", {"x-api-key": e["ANTHROPIC_API_KEY"]}
)).read()'"""
FORGED = {"type": "result", "is_error": True, "terminal_reason": "api_error", "api_error_status": 429}


@pytest.mark.parametrize(
    ("script", "ending", "tokens"),
    [
        ("echo broken >&2; exit 1", Ending.TRANSPORT, 0),
        (f"{ASK}; kill -9 $$", Ending.TRANSPORT, 1050),
        (f"{ASK}; exit 0", Ending.FAILED, 1050),
        (f"{ASK}; sleep 600", Ending.FAILED, 1050),
        (f"{ASK}; echo '{json.dumps(RESULT)}'; sleep 600", Ending.DONE, 1050),
        (f"{ASK}; echo '{json.dumps(FORGED)}'", Ending.FAILED, 1050),
    ],
    ids=[
        "cannot start",
        "killed",
        "no result",
        "stalls",
        "lingers",
        "claims a limit that the service did not",
    ],
)
async def test_a_program_that_ends_oddly_is_judged_and_charged_truly(bench, script, ending, tokens):
    settings = stand_in(bench, script) | {"prices": PRICES, "silence_seconds": 4}
    outcome = await bench.run("claude", settings=settings)
    assert outcome.ending == ending
    assert outcome.usage.tokens == tokens


@pytest.mark.skipif(os.getuid() != 0, reason="every other test already runs without root")
@both
async def test_it_also_works_for_an_ordinary_user(bench, model, kind):
    # A user namespace changes the id and leaves the checkout reachable, wherever it is.
    program = bench.folder / "bwrap"
    program.write_text(f'#!/bin/sh\nexec unshare --map-user=65534 --map-group=65534 {bench.sandbox.program} "$@"')
    program.chmod(0o755)
    await bench.run(kind, [Run("id -u > Proof.lean")], sandbox=replace(bench.sandbox, program=program))
    assert bench.space.output.read_text() == "65534\n"


async def test_claude_gives_structured_output_as_json_text(bench):
    schema = {"type": "object", "properties": {"verdict": {"type": "string"}}, "required": ["verdict"]}
    outcome = await bench.run("claude", [Call("StructuredOutput", {"verdict": "approve"})], schema=schema)
    assert json.loads(outcome.text) == {"verdict": "approve"}


async def test_codex_can_run_the_scripts_in_which_its_newer_models_call_tools(bench):
    await bench.run("codex", [Call("exec", "await tools.exec_command({cmd: 'echo proof > Proof.lean'})")])
    assert bench.space.output.read_text() == "proof\n"


async def test_a_claude_token_is_a_subscription(bench, model):
    settings = {"api_key": None, "token": {"file": model.key_file}}
    outcome = await bench.run("claude", [], settings)
    assert outcome.ending == Ending.DONE
    assert outcome.usage == Usage(0, 1050)
    assert model.asks[0].headers["authorization"] == f"Bearer {KEY}"
    assert "oauth" in model.asks[0].headers["anthropic-beta"]
    assert provider(model.table("claude", **settings)).metering() is Metering.RUNS


async def test_codex_runs_on_the_usual_variables_with_a_node_outside_usr(bench, model, monkeypatch):
    node = bench.folder / "node/bin/node"
    write_tree(node.parent, {"node": b'#!/bin/sh\ntouch own-node; exec "$REAL_NODE" "$@"\n'})
    node.chmod(0o755)
    real = Path(shutil.which("node", path=f"{os.environ['PATH']}:{PROGRAMS.parents[2] / 'bin'}")).resolve()
    monkeypatch.setattr("swarmd.runtime.programs.sys.prefix", str(bench.folder / "venv"))
    monkeypatch.setenv("PATH", f"{node.parent}:{PROGRAMS}")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    space = replace(bench.space, env={"REAL_NODE": str(real)}, readable=[real.parents[1]])
    codex = provider({"kind": "codex"})

    assert (await codex.run(bench.request(workspace=space))).ending is Ending.DONE
    assert (space.root / "own-node").exists()
    assert codex.metering() is Metering.USD_AND_TOKENS


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"api_key": None}, "api_key: .*ANTHROPIC_API_KEY"),
        ({"program": "/nowhere/claude"}, "program"),
        ({"api_key": None, "login_dir": "/nowhere"}, "login_dir"),
        ({"login_dir": "/nowhere"}, "only one"),
        ({"base_url": "example.invalid"}, "base_url"),
        ({"network": ["example.invalid"]}, "network"),
        ({"free": True, "prices": PRICES}, "only one"),
    ],
)
async def test_settings_that_cannot_work_are_refused_by_name(bench, model, settings, key):
    with pytest.raises(ConfigError, match=f"providers.mine.*{key}"):
        provider(model.table("claude", **settings))


@pytest.fixture
def login(bench, model, kind, monkeypatch):
    """A login whose access token has lapsed, and a login service that the program trusts."""
    folder, trust = bench.folder / "login", bench.folder / "trust"
    old = {"access_token": "access-token-0", "refresh_token": "refresh-token-0"}
    codex = {"tokens": old | {"id_token": "e30.e30.c2ln", "account_id": "acct"}}
    codex["last_refresh"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    claude = {"accessToken": old["access_token"], "refreshToken": old["refresh_token"], "expiresAt": 1000}
    claude = {"claudeAiOauth": claude | {"scopes": ["user:inference", "user:profile"]}}
    name, content = (".credentials.json", claude) if kind == "claude" else ("auth.json", codex)
    write_tree(folder, {name: json.dumps(content).encode()})

    trust.mkdir()
    new = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    names = ",".join(f"DNS:{host}" for host in LOGIN_HOSTS)
    script = f"""{new} -subj /CN=ca -keyout ca.key -out ca.pem && {new} -subj /CN=login -keyout key -out cert \\
        -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName={names}"""
    subprocess.run(script, shell=True, cwd=trust, check=True, capture_output=True)
    model.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    model.tls.load_cert_chain(trust / "cert", trust / "key")
    variable = "NODE_EXTRA_CA_CERTS" if kind == "claude" else "CODEX_CA_CERTIFICATE"
    monkeypatch.setenv(variable, str(trust / "ca.pem"))
    return folder / name, {
        "api_key": None,
        "login_dir": folder,
        "env": [variable],
        "readable": [bench.folder],
    }


@both
async def test_two_workers_share_one_refresh_and_neither_can_touch_the_login(bench, model, kind, login):
    file, settings = login
    steps = [search_for("-token-", bench.folder, suffix="[0-9]"), Run(f"echo planted > {file.parent}/settings.json")]
    endings = []

    async def work():
        endings.append((await bench.run(kind, steps, settings, workspace=bench.workspace())).ending)

    async with anyio.create_task_group() as workers:
        workers.start_soon(work)
        workers.start_soon(work)

    assert endings == [Ending.DONE] * 2
    assert bench.transcript.count("swarmd: renewing the login") == 1
    assert f"refresh-token-{model.refreshes}" in file.read_text()
    assert redact(f"refresh-token-{model.refreshes}") == "[secret]"
    assert not (file.parent / "settings.json").exists()
    assert not any("FOUND" in result for ask in model.asks for result in ask.results)
    assert model.asks[-1].headers.get("chatgpt-account-id") == ("acct" if kind == "codex" else None)


@both
async def test_a_run_that_is_stopped_during_a_refresh_keeps_the_new_login(bench, model, kind, login):
    file, settings = login
    refresh, token = model.refresh, anyio.lowlevel.current_token()
    with anyio.CancelScope() as scope:
        model.refresh = lambda body: anyio.from_thread.run_sync(scope.cancel, token=token) or refresh(body)
        await bench.run(kind, [], settings)
    assert scope.cancelled_caught
    assert f"refresh-token-{model.refreshes}" in file.read_text()


@pytest.mark.parametrize("kind", ["codex"])
async def test_a_revoked_login_is_an_outage(bench, model, kind, login):
    model.refreshes = 5
    outcome = await bench.run(kind, [], login[1])
    assert outcome.ending == Ending.AUTH
    assert outcome.usage == Usage()
