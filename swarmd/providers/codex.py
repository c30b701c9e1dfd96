"""Codex, headless."""

import json
from typing import Any

from swarmd.providers.agent import RETRIES, Agent, AgentSettings, Launch
from swarmd.providers.base import Outcome, Request
from swarmd.providers.decoding import CodexDecoder, dig, words
from swarmd.providers.model import with_schema

UNWANTED = (
    "unbounded_connection_retries",
    "enable_request_compression",
    "hooks",
    "plugins",
    "apps",
    "multi_agent",
)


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
            *(
                "exec",
                "--json",
                "--ephemeral",
                "--ignore-rules",
                "--ignore-user-config",
                "--skip-git-repo-check",
            ),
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
