"""Writes requests and reads replies in OpenAI's two APIs. No I/O."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from swarmd.providers.chat.history import AnyMessage, ModelMessage, ToolCall, ToolResult, ToolSpec, UserMessage
from swarmd.providers.loose_json import dig, objects, parsed, words
from swarmd.providers.service.replies import Event

# In a stream, these fields come in pieces. Any other is repeated or replaced.
GROWING = ("content", "reasoning", "reasoning_content", "refusal", "arguments", "text", "summary")


class Dialect(Protocol):
    path: str

    def request(self, history: Sequence[AnyMessage], tools: Sequence[ToolSpec], effort: str | None) -> dict[str, Any]:
        """The fields of a request. Those that are None are to be left out."""

    def message(self, events: Iterable[Event]) -> ModelMessage: ...


class ChatCompletions:
    path = "/chat/completions"

    def request(self, history: Sequence[AnyMessage], tools: Sequence[ToolSpec], effort: str | None) -> dict[str, Any]:
        return {
            "messages": list(map(self._written, history)),
            "tools": [{"type": "function", "function": tool.as_json()} for tool in tools] or None,
            "reasoning_effort": effort,
            "stream_options": {"include_usage": True},
        }

    def message(self, events: Iterable[Event]) -> ModelMessage:
        fields: dict[str, Any] = {}
        finish_reason = None
        for event in events:
            for choice in objects(event.get("choices"))[:1]:
                for piece in objects([choice.get("delta") or choice.get("message")]) if not choice.get("index") else ():
                    _merge(fields, piece | {"content": _text_of(piece.get("content"))})
                finish_reason = choice.get("finish_reason") or finish_reason
        calls = objects(fields.get("tool_calls"))
        for position, call in enumerate(calls):
            call.pop("index", None)
            call |= {"id": words(call.get("id")) or f"call_{position}", "type": "function"}
            if isinstance(arguments := dig(call, "function", "arguments"), str) and parsed(arguments) is None:
                call["function"]["arguments"] = "{}"  # servers refuse a conversation that has broken JSON in it
        filled = {key: value for key, value in fields.items() if value}  # services refuse empty fields
        return ModelMessage(
            text=words(fields.get("content")),
            reasoning=words(fields.get("reasoning_content") or fields.get("reasoning")),
            calls=[_call(call["id"], call.get("function")) for call in calls],
            is_cut_off=finish_reason in ("length", "model_length", "max_tokens"),
            as_received=[{"content": "", **filled, "role": "assistant"}],
        )

    @staticmethod
    def _written(message: AnyMessage) -> dict[str, Any]:
        match message:
            case UserMessage():
                return {"role": "user", "content": message.text}
            case ToolResult():
                return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        return message.as_received[0] if message.calls else {"role": "assistant", "content": message.text}


class Responses:
    path = "/responses"

    def request(self, history: Sequence[AnyMessage], tools: Sequence[ToolSpec], effort: str | None) -> dict[str, Any]:
        return {
            "input": [item for message in history for item in self._written(message)],
            "tools": [{"type": "function", **tool.as_json()} for tool in tools] or None,
            "reasoning": effort and {"effort": effort},
            "store": False,
        }

    def message(self, events: Iterable[Event]) -> ModelMessage:
        items: list[dict[str, Any]] = []
        response: Any = None
        for event in events:
            if event.get("type") == "response.output_item.done":
                items += objects([event.get("item")])
            response = event.get("response") or (event if "output" in event else response)
        items = items or objects(dig(response, "output"))
        by_type = {kind: [item for item in items if item.get("type") == kind] for kind in ("message", "function_call")}
        # Nothing is stored at the service, so reasoning can be sent back only where it came sealed.
        returned = (item for item in items if item.get("type") != "reasoning" or item.get("encrypted_content"))
        return ModelMessage(
            text="".join(_text_of(item.get("content")) for item in by_type["message"]),
            calls=[_call(words(item.get("call_id")), item) for item in by_type["function_call"]],
            is_cut_off=dig(response, "status") == "incomplete",
            as_received=[{key: value for key, value in item.items() if key != "id"} for item in returned],
        )

    @staticmethod
    def _written(message: AnyMessage) -> Iterator[dict[str, Any]]:
        match message:
            case UserMessage():
                yield {"role": "user", "content": message.text}
            case ToolResult():
                yield {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
            case ModelMessage() if message.calls:
                yield from message.as_received
            case ModelMessage():
                yield {"role": "assistant", "content": message.text}


def _call(call_id: str, function: Any) -> ToolCall:
    arguments = dig(function, "arguments")
    return ToolCall(call_id, words(dig(function, "name")), parsed(arguments) if type(arguments) is str else arguments)


def _text_of(content: Any) -> str:
    """Content is text, or a list of parts of which only some are."""
    parts = (part for part in objects(content) if part.get("type") in ("text", "output_text"))
    return words(content) or "".join(words(part.get("text")) for part in parts)


def _merge(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    """Adds one piece of a streamed message to what has come so far."""
    for key, value in piece.items():
        known = whole.get(key)
        if key in GROWING and isinstance(known, str) and isinstance(value, str):
            whole[key] = known + value
        elif isinstance(known, dict) and isinstance(value, dict):
            _merge(known, value)
        elif isinstance(known, list):
            for item in objects(value):
                if continued := next((each for each in reversed(objects(known)) if _continues(item, each)), None):
                    _merge(continued, item)
                else:
                    known.append(item)
        elif value or key not in whole:
            whole[key] = value


def _continues(piece: dict[str, Any], item: dict[str, Any]) -> bool:
    """Some servers give every tool call the same index, or none, so a new id also starts a new one."""
    return all(not piece.get(key) or piece[key] == item.get(key) for key in ("id", "type")) and (
        piece.get("index") == item.get("index")
    )
