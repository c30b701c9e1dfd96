"""Any chat-completions endpoint. swarmd is the agent: it runs the tool and feeds back what is wrong."""

import contextlib
import json
import os
from dataclasses import replace
from typing import Any

import anyio
import httpx
from pydantic import PositiveInt

from swarmd.config import Secret
from swarmd.errors import ConfigError, Outage, WorkError
from swarmd.providers.base import Ending, Outcome, Provider, Request, Task, run_in_workspace
from swarmd.providers.decoding import dig, parsed, refusal, words
from swarmd.providers.model import (
    AT_CAP,
    BYTES_PER_TOKEN,
    MAX_BODY,
    Meter,
    ModelSettings,
    address,
    http_client,
    unreachable,
    with_schema,
)
from swarmd.providers.output import fenced_block
from swarmd.runtime.files import read_untrusted
from swarmd.runtime.http import NEVER_SENT, read_bounded
from swarmd.runtime.retry import retrying
from swarmd.runtime.sandbox import Access
from swarmd.runtime.secrets import redact
from swarmd.store.budget import Metering

OPENAI = "https://api.openai.com/v1"
FEEDBACK_LIMIT = 16_000
SHELL = {
    "name": "shell",
    "description": "Run a bash command in the checkout, to read, edit or test it. There is no network.",
    "parameters": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
}


class OpenAISettings(ModelSettings):
    model: str
    attempts: PositiveInt = 4
    max_turns: PositiveInt = 50
    reply_tokens: PositiveInt = 16_384
    reports_cost: bool | None = None
    body: dict[str, Any] = {}


class Declined(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class RetryableError(Declined):
    """Worth asking again at once."""


class OpenAI(Provider[OpenAISettings]):
    Settings = OpenAISettings

    def __init__(self, name: str, settings: OpenAISettings) -> None:
        super().__init__(name, settings)
        # The usual key goes only to the usual address.
        self.secret = settings.api_key or (None if settings.base_url else Secret(env="OPENAI_API_KEY"))
        try:
            self.base_url = settings.base_url or address(os.environ.get("OPENAI_BASE_URL") or OPENAI)
            self.headers()
        except (ConfigError, ValueError) as error:
            key = "api_key" if isinstance(error, ConfigError) else "base_url"
            raise ConfigError(f"providers.{name}.{key}: {error}") from None

    @property
    def metering(self) -> Metering:
        reports = self.settings.reports_cost
        if reports is None:
            reports = self.base_url.startswith("https://openrouter.ai/")
        return Metering.USD if reports or self.settings.prices else Metering.TOKENS

    def headers(self) -> dict[str, str]:
        key = {"authorization": f"Bearer {self.secret.read_word()}"} if self.secret else {}
        return {"content-type": "application/json"} | key

    async def run(self, request: Request) -> Outcome:
        async with http_client(self.settings.silence_seconds) as client:
            talk = Conversation(self, with_schema(request), client)
            try:
                with anyio.move_on_after(request.seconds) as deadline:
                    outcome = await talk.hold()
                if deadline.cancelled_caught:
                    outcome = talk.trouble or Outcome(Ending.FAILED, "ran out of time")
            except Declined as refused:
                outcome = refused.outcome
            except WorkError as error:
                outcome = Outcome(Ending.FAILED, str(error))
            except Outage as error:
                outcome = Outcome(Ending.TRANSPORT, str(error))
        output = request.workspace.output
        if outcome.ending.is_outage and talk.answer and output.parent.resolve() == output.parent:
            with contextlib.suppress(OSError):
                output.unlink()  # it was refused already, and the outage must not turn it into an attempt
        usage = None if talk.unaccounted else talk.meter.usage(self.metering is Metering.USD)
        model, effort = self.settings.choose(request)
        return replace(outcome, text=talk.answer, usage=usage, model=model, effort=effort)


class Conversation:
    def __init__(self, provider: OpenAI, request: Request, client: httpx.AsyncClient) -> None:
        self.provider, self.settings, self.request, self.client = provider, provider.settings, request, client
        self.meter = Meter(request.allowance, self.settings.prices)
        self.messages: list[dict[str, Any]] = []
        self.answer = ""
        self.unaccounted = 0  # requests that may be billed, though no reply came
        self.trouble: Outcome | None = unreachable(provider.base_url, TimeoutError("ran out of time"))

    def say(self, message: dict[str, Any]) -> None:
        self.messages.append(message)
        self.request.transcript(words(json.dumps(message, ensure_ascii=False)))

    async def hold(self) -> Outcome:
        self.say({"role": "user", "content": self.request.prompt})
        attempts = 0
        for _ in range(self.settings.max_turns):
            message = await retrying(
                self.ask, on=RetryableError, clock=self.request.clock, seconds=self.request.seconds
            )
            filled = {key: value for key, value in message.items() if value}  # services refuse empty fields
            self.say({"content": "", **filled, "role": "assistant"})
            if self.has_shell and isinstance(calls := message.get("tool_calls"), list) and calls:
                for call in calls:
                    self.say({"role": "tool", "tool_call_id": dig(call, "id"), "content": await self.shell(call)})
                continue
            if (complaint := await self.judge(words(message.get("content")))) is None:
                return Outcome(Ending.DONE)
            if (attempts := attempts + 1) == self.settings.attempts:
                return Outcome(Ending.FAILED, complaint[:1000])
            again = "That was refused. Give the whole corrected answer in one fenced block."
            self.say({"role": "user", "content": f"{again}\n\n{complaint[:FEEDBACK_LIMIT]}"})
        return Outcome(Ending.EXHAUSTED, f"out of turns (max_turns = {self.settings.max_turns})")

    @property
    def has_shell(self) -> bool:
        return self.request.task in (Task.REVIEW, Task.REPAIR)

    async def judge(self, reply: str) -> str | None:
        """The answer is the output file if the model has just written it, else it is in the reply."""
        output = self.request.workspace.output
        reply = reply.rpartition("</think>")[2]
        written = (read_untrusted(output, MAX_BODY) or b"").decode(errors="replace") if self.has_shell else ""
        block = fenced_block(reply, output.suffix[1:])
        answer = (written if written != self.answer else "") or block or reply
        if not answer.strip():
            return "The reply was empty, or cut off at its limit."
        self.answer = answer
        try:
            if output.parent.resolve() != output.parent:
                raise WorkError(f"the folder of {output.name} was replaced by a link")
            output.parent.mkdir(parents=True, exist_ok=True)
            output.unlink(missing_ok=True)
        except OSError, RuntimeError:
            raise WorkError(f"something is in the way of {output.name}") from None
        output.write_bytes(answer.encode())
        if self.request.check:
            with contextlib.suppress(Outage):  # that is the verifier's trouble, so the answer stands until it is judged
                return await self.request.check(answer)
        return None

    async def shell(self, call: Any) -> str:
        arguments = dig(call, "function", "arguments")
        script = words(dig(parsed(arguments) if isinstance(arguments, str) else arguments, "command"))
        if dig(call, "function", "name") != "shell" or not script:
            return 'The only tool is shell, and it takes {"command": "..."}.'
        result = await run_in_workspace(
            replace(self.request, prompt=script, transcript=lambda _line: None),
            self.settings,
            ["bash", "-c", 'exec 2>&1; eval "$(cat)"'],  # on stdin, since an argument's length is limited
            env={},
            access=Access(),
        )
        said = redact((result.stdout + result.stderr).decode(errors="replace"))
        if len(said) > FEEDBACK_LIMIT:
            said = f"{said[: FEEDBACK_LIMIT // 2]}\n[cut]\n{said[-FEEDBACK_LIMIT // 2 :]}"
        return f"{said}\n[{result.stop if result.code is None else f'exit {result.code}'}]"

    def body(self) -> bytes:
        allowance, used, prices = self.request.allowance, self.meter.used, self.settings.prices
        sending = len(json.dumps(self.messages)) / BYTES_PER_TOKEN
        room = min(self.settings.reply_tokens, allowance.tokens - used.tokens - sending)
        if prices and prices.output:
            room = min(room, ((allowance.usd - used.usd) * 1e6 - sending * prices.input) / prices.output)
        if room < 1 or self.meter.spent:
            raise Declined(AT_CAP)
        model, effort = self.settings.choose(self.request)
        limit = "max_completion_tokens" if self.provider.base_url == OPENAI else "max_tokens"
        tools = [{"type": "function", "function": SHELL}] if self.has_shell else None
        body = {
            "model": model,
            "messages": self.messages,
            "reasoning_effort": effort,
            "tools": tools,
            limit: int(room),
        }
        return json.dumps(
            {key: value for key, value in (self.settings.body | body).items() if value is not None}
        ).encode()

    async def ask(self) -> dict[str, Any]:
        url, body = f"{self.provider.base_url}/chat/completions", self.body()
        try:
            headers = self.provider.headers()
            self.unaccounted += 1
            async with self.client.stream("POST", url, headers=headers, content=body) as response:
                data = await read_bounded(response, MAX_BODY)
        except ConfigError as error:
            raise Declined(Outcome(Ending.AUTH, str(error))) from None
        except httpx.HTTPError as error:
            self.trouble = unreachable(url, error)
            if not isinstance(error, NEVER_SENT):
                raise Declined(self.trouble) from None  # asking again might pay twice
            self.unaccounted -= 1
            raise RetryableError(self.trouble) from None
        self.unaccounted -= 1
        match reply := parsed(data):
            case {"choices": [{"message": dict(message)} as choice, *_]} if response.is_success:
                self.meter.add(reply, len(body), len(data))
                if not choice.get("error"):
                    self.trouble = None
                    return message
                data = json.dumps(choice).encode()
        self.trouble = refusal(response.status_code, response.headers, data, self.request.clock.now())
        brief = self.trouble.ending is Ending.TRANSPORT and not self.trouble.resets_at
        raise (RetryableError if brief and not response.is_client_error else Declined)(self.trouble)


PROVIDER = OpenAI
