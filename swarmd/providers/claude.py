"""Claude Code, headless."""

import json
import os
from typing import Any

from swarmd.config import Secret
from swarmd.policy.budget import Metering
from swarmd.providers.agent import RETRIES, Agent, AgentSettings, Launch
from swarmd.providers.base import Request
from swarmd.providers.decoding import ClaudeDecoder

TOOLS = "Read,Edit,Write,Bash"
TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"


class ClaudeSettings(AgentSettings):
    token: Secret | None = None


class Claude(Agent[ClaudeSettings]):
    Settings = ClaudeSettings
    new_decoder = ClaudeDecoder
    route = "/v1/messages"
    variables = "ANTHROPIC"
    key_url = login_url = "https://api.anthropic.com"
    login_file = ".credentials.json"
    login_token = ("claudeAiOauth", "accessToken")

    def __init__(self, name: str, settings: ClaudeSettings) -> None:
        other = settings.api_key or settings.login_dir or os.environ.get("ANTHROPIC_API_KEY")
        usual = Secret(env=TOKEN) if os.environ.get(TOKEN) and not other else None
        super().__init__(name, settings, settings.token or usual)

    @property
    def metering(self) -> Metering:
        return Metering.RUNS if self.subscribed else Metering.USD

    def headers(self, key: str, login: Any) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if self.subscribed else {"x-api-key": key}

    def launch(self, request: Request, url: str, token: str | None) -> Launch:
        model, effort = self.settings.choose(request)
        own_prices = not (self.subscribed or self.settings.prices)
        optional = {
            "model": model,
            "effort": effort,
            "json-schema": request.schema and json.dumps(request.schema),
            "max-budget-usd": own_prices and request.allowance.usd,
        }
        arguments = [
            *("--print", "--output-format", "stream-json", "--verbose", "--no-session-persistence"),
            *(
                "--permission-mode",
                "dontAsk",
                "--tools",
                TOOLS,
                "--allowedTools",
                TOOLS,
            ),  # also works as root
            *("--setting-sources", "", "--strict-mcp-config", "--disable-slash-commands", "--safe-mode"),
            *(f"--{flag}={value}" for flag, value in optional.items() if value),
        ]
        env = {
            "CLAUDE_CONFIG_DIR": str(request.workspace.private),
            "ANTHROPIC_BASE_URL": url,
            "CLAUDE_CODE_MAX_RETRIES": str(RETRIES),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "BASH_DEFAULT_TIMEOUT_MS": "600000",  # a Lean build outlasts the usual two minutes
        }
        return Launch(arguments, env | ({TOKEN if self.subscribed else "ANTHROPIC_API_KEY": token} if token else {}))


PROVIDER = Claude
