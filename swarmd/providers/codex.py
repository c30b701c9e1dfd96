"""Codex, headless."""

import contextlib
import json
import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from swarmd.providers.agent import RETRIES, Agent, AgentSettings, Launch
from swarmd.providers.base import Ending, Outcome, Request
from swarmd.providers.decoding import Decoder, dig, failure, words
from swarmd.providers.model import with_schema
from swarmd.runtime.clock import DAY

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
    route = "/responses"
    variables = "OPENAI"
    key_url = "https://api.openai.com/v1"
    login_url = "https://chatgpt.com/backend-api/codex"
    login_file = "auth.json"
    login_token = ("tokens", "access_token")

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
