"""Claude Code, headless."""

import json
import os
from dataclasses import replace
from typing import Any

from swarmd.config import Secret
from swarmd.providers.agents.agent import RETRIES, Agent, AgentSettings, Launch
from swarmd.providers.agents.decoding import Decoder
from swarmd.providers.agents.relay import ModelPath
from swarmd.providers.base import Ending, Outcome, Request
from swarmd.providers.loose_json import dig, number, words
from swarmd.providers.service.failures import failure

TOOLS = "Read,Edit,Write,Bash"
TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
# It chooses its model by the plan, which it cannot look up with the relay's token. By variable, the login's field.
PLAN = {"CLAUDE_CODE_SUBSCRIPTION_TYPE": "subscriptionType", "CLAUDE_CODE_RATE_LIMIT_TIER": "rateLimitTier"}
# The relay decides how long the service may take.
TIMEOUTS = ("API_TIMEOUT_MS", "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS", "CLAUDE_STREAM_IDLE_TIMEOUT_MS")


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
                self.outcome, self.finished = self._result(event), True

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


class Claude(Agent[ClaudeSettings]):
    Settings = ClaudeSettings
    new_decoder = ClaudeDecoder
    variables = "ANTHROPIC"
    key_url = login_url = "https://api.anthropic.com"
    login_file = ".credentials.json"
    login_token = ("claudeAiOauth", "accessToken")

    def __init__(self, name: str, settings: ClaudeSettings) -> None:
        other = settings.api_key or settings.login_dir or os.environ.get("ANTHROPIC_API_KEY")
        usual = Secret(env=TOKEN) if os.environ.get(TOKEN) and not other else None
        super().__init__(name, settings, settings.token or usual)

    @property
    def route(self) -> ModelPath:
        return ModelPath("/v1/messages", "max_tokens")

    def headers(self, key: str, login: Any) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if self.subscribed else {"x-api-key": key}

    def launch(self, request: Request, url: str, token: str | None) -> Launch:
        model, effort = self.settings.choose(request)
        optional = {
            "model": model,
            "effort": effort,
            "json-schema": request.schema and json.dumps(request.schema),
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
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # it would give its result, and then wait for the task
            **dict.fromkeys(TIMEOUTS, str(round(1000 * request.seconds))),
        }
        if token and self.subscribed:
            env |= {TOKEN: token, **self._plan()}
        elif token:
            env["ANTHROPIC_API_KEY"] = token
        return Launch(arguments, env)

    def _plan(self) -> dict[str, str]:
        login = dig(self.login(), "claudeAiOauth")
        found = {variable: words(dig(login, field)) or os.environ.get(variable) for variable, field in PLAN.items()}
        return {variable: value for variable, value in found.items() if value}


PROVIDER = Claude
