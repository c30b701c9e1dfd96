"""Asks a server for the model's next message, in the form that this server accepts."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import anyio

from swarmd.providers.base import Ending, Outcome
from swarmd.providers.chat.dialects import ChatCompletions, Dialect, Responses
from swarmd.providers.chat.history import AnyMessage, ModelMessage, ToolSpec
from swarmd.providers.chat.quirks import LIMIT_FIELDS, Quirks, adapted
from swarmd.providers.loose_json import encoded, number
from swarmd.providers.service.client import AT_CAP, ModelCall, ModelService, NoReply
from swarmd.providers.service.failures import CONTENT_REFUSED
from swarmd.providers.service.meter import BYTES_PER_TOKEN, LEAST_USEFUL_OUTPUT, Order
from swarmd.providers.service.pricing import Rate, price_options
from swarmd.providers.service.replies import ModelReply, events_in
from swarmd.runtime.retry import retrying

OURS_ALONE = ("model", "messages", "input", *LIMIT_FIELDS)  # the operator's `body` does not replace these


class NotUpYet(NoReply):
    """The first request failed in a way that is worth a few quick retries."""


@dataclass
class ModelEndpoint:
    service: ModelService
    model: str
    effort: str | None
    body: Mapping[str, Any]
    quirks: Quirks

    async def ask(self, history: Sequence[AnyMessage], tools: Sequence[ToolSpec] = ()) -> ModelMessage:
        """Raises `NoReply`. What a refusal has shown of the server holds for later requests too."""
        quirks = self.quirks
        while True:
            dialect: Dialect = Responses() if quirks.uses_responses else ChatCompletions()
            call = self._call(quirks, dialect, history, tools)
            try:
                reply = await retrying(partial(self._send, call), on=NotUpYet, clock=self.service.clock)
                break
            except NoReply as error:
                is_about_the_request = error.outcome != AT_CAP and error.status not in (401, 403, 429)
                changed = adapted(quirks, error.outcome, call.order.most_output) if is_about_the_request else None
                if changed is None:
                    raise
                quirks = changed
                self.quirks = replace(changed, most_output=self.quirks.most_output)  # that suited only this prompt
        if reply.is_refused:
            raise NoReply(CONTENT_REFUSED, 400)
        return await anyio.to_thread.run_sync(dialect.message, events_in(bytes(reply.data)))

    async def _send(self, call: ModelCall) -> ModelReply:
        used = self.service.meter.used
        try:
            return await self.service.ask(call)
        except NoReply as error:
            is_brief = error.may_pass and error.outcome.ending is Ending.TRANSPORT and not error.outcome.resets_at
            if is_brief and not self.service.has_answered and self.service.meter.used == used:
                raise NotUpYet(error.outcome, error.status) from None
            raise

    def _call(
        self, quirks: Quirks, dialect: Dialect, history: Sequence[AnyMessage], tools: Sequence[ToolSpec]
    ) -> ModelCall:
        fields = {"model": self.model, "stream": quirks.streams}
        fields |= dialect.request(history, tools if quirks.takes_tools else (), self.effort)
        fields |= {key: value for key, value in self.body.items() if key not in OURS_ALONE}
        if not (fields["stream"] and quirks.takes_stream_options):
            fields.pop("stream_options", None)
        fields = {key: value for key, value in fields.items() if value is not None}
        size = len(encoded(fields))
        room = quirks.window - size // BYTES_PER_TOKEN if quirks.window else quirks.most_output
        if room < min(LEAST_USEFUL_OUTPUT, quirks.most_output):
            reason = f"the prompt does not fit into the model's context of {quirks.window:,} tokens"
            raise NoReply(Outcome(Ending.EXHAUSTED, reason), 400)
        order = Order(
            Rate(self.model, price_options(fields)),
            size,
            most_output=min(room, quirks.most_output),
            replies=int(number(fields.get("n"))) or 1,
        )
        limit_field = "max_output_tokens" if quirks.uses_responses else quirks.limit_field

        def limited(limit: int) -> bytes:
            return json.dumps(fields | {limit_field: limit}).encode()

        return ModelCall(dialect.path, order, limited, is_streamed=fields["stream"] is True)
