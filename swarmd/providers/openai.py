"""Any server that speaks OpenAI's chat-completions or Responses API."""

import os
from typing import Any, Literal

from pydantic import PositiveInt

from swarmd.config import Secret
from swarmd.errors import ConfigError, Outage, SwarmdError, WorkError
from swarmd.providers.base import Ending, Outcome, Request, Task
from swarmd.providers.chat.answer_file import AnswerFile
from swarmd.providers.chat.conversation import Conversation
from swarmd.providers.chat.endpoint import ModelEndpoint
from swarmd.providers.chat.quirks import LIMIT_FIELDS, Quirks
from swarmd.providers.chat.sampling import sample
from swarmd.providers.chat.tools import Toolbox
from swarmd.providers.loose_json import dig, number, objects, parsed, words
from swarmd.providers.model import ModelProvider, ModelSettings, address, with_schema
from swarmd.providers.service.client import MAX_BODY, ModelService, NoReply
from swarmd.providers.service.failures import refusal, unreachable
from swarmd.providers.service.pricing import Tariff
from swarmd.runtime.http import NO_ANSWER, http_client, read_bounded
from swarmd.runtime.sandbox import Sandbox
from swarmd.runtime.secrets import redact
from swarmd.runtime.work_time import working_for
from swarmd.store.budget import Metering, Usage

OPENAI = "https://api.openai.com/v1"
REPLY_TOKENS, SAMPLE_TOKENS = 16_384, 32_768


class OpenAISettings(ModelSettings):
    model: str
    api: Literal["auto", "chat", "responses"] = "auto"
    tools: bool = True
    attempts: PositiveInt = 4
    max_turns: PositiveInt = 50
    samples: PositiveInt | None = None
    samples_at_once: PositiveInt = 4
    reply_tokens: PositiveInt | None = None
    context_tokens: PositiveInt | None = None
    reports_cost: bool | None = None
    body: dict[str, Any] = {}


class OpenAI(ModelProvider[OpenAISettings]):
    Settings = OpenAISettings

    def __init__(self, name: str, settings: OpenAISettings) -> None:
        super().__init__(name, settings)
        # The usual key goes only to the usual address.
        self.secret = settings.api_key or (None if settings.base_url else Secret(env="OPENAI_API_KEY"))
        try:
            self.base_url = settings.base_url or address(os.environ.get("OPENAI_BASE_URL") or OPENAI)
            self._key_headers()
        except (ConfigError, ValueError) as error:
            key = "api_key" if isinstance(error, ConfigError) else "base_url"
            raise ConfigError(f"providers.{name}.{key}: {error}") from None
        is_openrouter = self.base_url.startswith("https://openrouter.ai/")
        states_cost = is_openrouter if settings.reports_cost is None else settings.reports_cost
        self.tariff = None if settings.free else Tariff(self.base_url, settings.prices, states_cost)

    def metering_by_model(self, tariff: Tariff, other_model: str | None) -> Metering:
        is_listed = {tariff.lists(model) for model in (self.settings.model, other_model) if model}
        if len(is_listed) > 1:
            return Metering.USD_AND_TOKENS
        return Metering.USD if all(is_listed) else Metering.TOKENS

    def prompt_name(self, task: Task) -> str:
        return "complete" if self._draws_samples(task) else task

    async def examine(self, sandbox: Sandbox | None) -> str:
        """Asks the server for its models, which costs nothing."""
        url, model = f"{self.base_url}/models", self.settings.model
        try:
            async with http_client(30) as client, client.stream("GET", url, headers=self._key_headers()) as response:
                data = await read_bounded(response, MAX_BODY)
        except NO_ANSWER as error:
            raise Outage(unreachable(url, error).detail) from None
        if response.status_code == 401 or response.is_server_error:
            said = redact(refusal(response.status_code, {}, data, 0).detail)
            raise (Outage if response.is_server_error else ConfigError)(f"{url}: {said}")
        # Ollama adds a tag to a name that has none, and Gemini a folder.
        names = [words(each.get("id")) for each in objects(dig(parsed(data), "data"))]
        is_served = any(model in (name, name.removesuffix(":latest"), name.removeprefix("models/")) for name in names)
        if is_served:
            found = f"the server has {model}"
        elif len(names) == 1:  # llama.cpp answers with its one model under any name
            found = f"the server has only {names[0][:200]}, which it may serve as {model}"
        elif names and ":" not in model and not (self.tariff and self.tariff.lists(model)):  # aliases are not listed
            raise ConfigError(f"providers.{self.name}.model: {url} has no {model}, but {', '.join(names)[:300]}")
        else:
            found = f"the server answers, but does not list {model}"
        return f"{found}; {self.describe_charges()}"

    async def run(self, request: Request) -> Outcome:
        async def credentials(_rejected: dict[str, str] | None) -> dict[str, str]:
            return self._key_headers()

        try:
            async with self.connect(request, credentials, self.settings.silence_seconds) as service:
                outcome = await self._work_in_time(with_schema(request), service)
        except ConfigError as error:
            return Outcome(Ending.TRANSPORT, str(error), usage=Usage())
        return self.completed(outcome, request, service)

    async def _work_in_time(self, request: Request, service: ModelService) -> Outcome:
        try:
            with working_for(request.seconds):
                return await self._work(request, service)
        except NoReply as error:
            return error.outcome
        except SwarmdError as error:
            return Outcome(Ending.FAILED if isinstance(error, WorkError) else Ending.TRANSPORT, str(error))
        if not service.has_answered:
            return service.trouble or unreachable(self.base_url, "ran out of time")
        return service.trouble or Outcome(Ending.FAILED, "ran out of time")

    async def _work(self, request: Request, service: ModelService) -> Outcome:
        settings = self.settings
        model, effort = settings.choose(request)
        draws_samples = self._draws_samples(request.task)
        tools = Toolbox(request, settings, request.workspace.lean if settings.tools and not draws_samples else None)
        quirks = self._first_quirks(bool(tools.specs), SAMPLE_TOKENS if draws_samples else REPLY_TOKENS)
        endpoint = ModelEndpoint(service, model or settings.model, effort, settings.body, quirks)
        answers = AnswerFile(request)
        if draws_samples:
            return await sample(request, endpoint, answers, settings.samples or 1, settings.samples_at_once)
        conversation = Conversation(request=request, endpoint=endpoint, tools=tools, answers=answers)
        return await conversation.hold(settings.attempts, settings.max_turns)

    def _first_quirks(self, has_tools: bool, usual_output: int) -> Quirks:
        """What is known of the server before it has refused anything."""
        settings, is_openai = self.settings, self.base_url == OPENAI
        in_body = next((name for name in LIMIT_FIELDS if number(settings.body.get(name))), None)
        most_output = int(number(settings.body[in_body])) if in_body else settings.reply_tokens or usual_output
        wants_newer_field = is_openai or ".azure.com" in self.base_url or in_body == "max_completion_tokens"
        return Quirks(
            most_output,
            # OpenAI's reasoning models take tools only there.
            uses_responses=settings.api == "responses" or (settings.api == "auto" and is_openai and has_tools),
            limit_field="max_completion_tokens" if wants_newer_field else "max_tokens",
            window=settings.context_tokens,
        )

    def _draws_samples(self, task: Task) -> bool:
        return task is Task.PROVE and self.settings.samples is not None

    def _key_headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.secret.read_word()}"} if self.secret else {}


PROVIDER = OpenAI
