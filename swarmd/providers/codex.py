"""Codex, headless."""

import contextlib
import json
import mmap
import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from swarmd.errors import ConfigError
from swarmd.providers.agents.agent import RETRIES, Agent, AgentSettings, Launch
from swarmd.providers.agents.decoding import Decoder
from swarmd.providers.agents.relay import ModelPath
from swarmd.providers.base import Ending, Outcome, Request
from swarmd.providers.loose_json import dig, words
from swarmd.providers.model import with_schema
from swarmd.providers.service.failures import failure
from swarmd.runtime.clock import DAY

TOOL_HOST = "codex-code-mode-host"
UNWANTED = (
    "unbounded_connection_retries",
    "enable_request_compression",
    "hooks",
    "plugins",
    "apps",
    "multi_agent",
)


class CodexDecoder(Decoder):
    text = ""

    def take_event(self, event: dict[str, Any], now: float) -> None:
        match event:
            case {"type": "item.started" | "item.completed", "item": {"type": kind} as item} if kind != "error":
                self.outcome = self.WORKING
                if kind == "agent_message":
                    self.text = words(item.get("text"))
            case {"type": "error", "message": str(message)}:  # also a retry, so not the end
                self.outcome = self._failure(words(message), now)
            case {"type": "turn.failed"}:
                self.outcome, self.finished = self._failure(words(dig(event, "error", "message")), now), True
            case {"type": "turn.completed"}:  # its usage is left to the relay's meter
                self.outcome, self.finished = Outcome(Ending.DONE, text=self.text), True

    @staticmethod
    def _failure(message: str, now: float) -> Outcome:
        status = re.search(r"status:? (\d{3})\b", message)
        outcome = failure(int(status[1]) if status else None, message)
        # Local time, to the minute, and dated unless it is today. Codex is run in UTC.
        if when := re.search(r"again at (?:(\w+ \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)", message):
            day = when[1] + when[2] if when[1] else f"{datetime.fromtimestamp(now, UTC):%b %d, %Y}"
            with contextlib.suppress(ValueError):
                reset = datetime.strptime(f"{day} {when[3]} Z", "%b %d, %Y %I:%M %p %z").timestamp() + 60
                return replace(outcome, resets_at=reset if when[1] or reset > now else reset + DAY)
        return outcome


class Codex(Agent[AgentSettings]):
    Settings = AgentSettings
    new_decoder = CodexDecoder
    variables = "OPENAI"
    key_url = "https://api.openai.com/v1"
    login_url = "https://chatgpt.com/backend-api/codex"
    login_file = "auth.json"
    login_token = ("tokens", "access_token")

    @property
    def route(self) -> ModelPath:
        return ModelPath("/responses", None if self.subscribed else "max_output_tokens")

    def companions(self, binary: Path) -> list[Path]:
        """Its newer models call every tool through a second program. Without it, Codex does nothing and succeeds."""
        host = binary.with_name(TOOL_HOST)
        if host.exists():
            return [host]
        with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if content[:4] == b"\x7fELF" and content.find(TOOL_HOST.encode()) >= 0:
                raise ConfigError(f"{binary} would have no tools; put {TOOL_HOST}, from the same release, beside it")
        return []

    def headers(self, key: str, login: Any) -> dict[str, str]:
        account = words(dig(login, "tokens", "account_id"))
        return {"authorization": f"Bearer {key}"} | ({"chatgpt-account-id": account} if account else {})

    async def run(self, request: Request) -> Outcome:
        return await super().run(with_schema(request))

    def launch(self, request: Request, url: str, token: str | None) -> Launch:
        model, effort = self.settings.choose(request)
        relay = {
            "name": "swarmd",
            "base_url": url,
            "wire_api": "responses",
            "request_max_retries": 0,  # these would multiply the stream's
            "stream_max_retries": RETRIES,
            "stream_idle_timeout_ms": round(1000 * request.seconds),  # the relay decides how long the service may take
        } | ({"env_key": "SWARMD_RELAY_TOKEN"} if token else {"requires_openai_auth": True})
        config = {
            "model": model,
            "model_reasoning_effort": effort,
            "model_provider": "swarmd",
            "model_providers.swarmd": relay,
            "projects": {str(request.workspace.root): {"trust_level": "untrusted"}},
            "project_doc_max_bytes": 0,
            "skills.include_instructions": False,
            "agents.enabled": False,
            "approval_policy": "never",
            "allow_login_shell": False,  # it would reset the workspace's PATH
            "web_search": "disabled",
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "features": dict.fromkeys(UNWANTED, False),
        }
        arguments = [
            *("exec", "--json", "--ephemeral", "--ignore-rules", "--ignore-user-config", "--skip-git-repo-check"),
            *("--sandbox", "danger-full-access"),  # swarmd's own sandbox is around it
            *(f"--config={key}={_toml(value)}" for key, value in config.items() if value is not None),
            "-",
        ]
        env = {"CODEX_HOME": str(request.workspace.private)}
        return Launch(arguments, env | ({"SWARMD_RELAY_TOKEN": token} if token else {}))


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


PROVIDER = Codex
