"""Claude Code, headless."""

import json
import os
from dataclasses import replace
from typing import Any

from swarmd.config import Secret
from swarmd.providers.agent import RETRIES, Agent, AgentSettings, Launch
from swarmd.providers.base import Ending, Outcome, Request
from swarmd.providers.decoding import Decoder, dig, failure, number, token_count, words
from swarmd.store.budget import Metering, Usage

TOOLS = "Read,Edit,Write,Bash"
TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"


class ClaudeSettings(AgentSettings):
    token: Secret | None = None


class ClaudeDecoder(Decoder):
    code = ""
    resets_at: float | None = None

    def take_event(self, event: dict[str, Any], now: float) -> None:
        match event:
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"} as limit}:
                self.resets_at = number(limit.get("resetsAt")) or None
            case {"type": "system", "subtype": "api_retry"}:
                self.outcome = failure(event.get("error_status"), words(event.get("error")))
            case {"type": "assistant"}:
                self.outcome, self.code = self.WORKING, words(event.get("error"))
            case {"type": "result", "is_error": bool()}:
                self.outcome, self.finished = replace(self._result(event), usage=self._usage(event)), True

    def _result(self, event: dict[str, Any]) -> Outcome:
        text = words(event.get("result"))
        if not event["is_error"]:
            structured = event.get("structured_output")
            return Outcome(Ending.DONE, text=text if structured is None else json.dumps(structured))
        if self.code or event.get("terminal_reason") == "api_error":
            outcome = failure(event.get("api_error_status"), text, self.code)
            return replace(outcome, resets_at=self.resets_at if outcome.ending.is_outage else None)
        spent = event.get("subtype") in ("error_max_turns", "error_max_budget_usd")
        errors = event.get("errors")
        detail = "; ".join(map(words, errors)) if isinstance(errors, list) else text
        return Outcome(Ending.EXHAUSTED if spent else Ending.FAILED, detail[:1000])

    @staticmethod
    def _usage(event: dict[str, Any]) -> Usage | None:
        if not isinstance(models := event.get("modelUsage"), dict):  # `usage` misses a failed run's last turn
            return None
        *fresh, cached = (
            sum(number(dig(used, f"{kind}Tokens")) for used in models.values())
            for kind in ("input", "output", "cacheCreationInput", "cacheReadInput")
        )
        return Usage(number(event.get("total_cost_usd")), token_count(sum(fresh), cached))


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
            *("--permission-mode", "dontAsk", "--tools", TOOLS, "--allowedTools", TOOLS),  # also works as root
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
