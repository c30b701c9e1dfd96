"""A conversation with a model, in a form that belongs to neither API."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class UserMessage:
    text: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Any


@dataclass(frozen=True)
class ModelMessage:
    text: str
    reasoning: str = ""  # where the server sets it apart
    calls: Sequence[ToolCall] = ()
    is_cut_off: bool = False  # by the limit on its length
    as_received: Sequence[dict[str, Any]] = ()  # services want their own fields back beside a tool's result


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    text: str


AnyMessage = UserMessage | ModelMessage | ToolResult


@dataclass(frozen=True)
class ToolSpec:
    """A tool that takes one piece of text."""

    name: str
    description: str
    parameter: str

    def as_json(self) -> dict[str, Any]:
        parameters = {
            "type": "object",
            "properties": {self.parameter: {"type": "string"}},
            "required": [self.parameter],
        }
        return {"name": self.name, "description": self.description, "parameters": parameters}
