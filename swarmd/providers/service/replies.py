"""Follows a model's reply as it arrives, in any of the three APIs, streamed or whole. No I/O."""

from collections.abc import Iterator
from typing import Any

from swarmd.providers.loose_json import dig, objects, parsed, words
from swarmd.runtime.process import LineSplitter

CONTENT = ("content_block", "response.output", "response.reasoning")  # how the types of those events begin
LAST = ("message_stop", "response.completed", "response.incomplete")
REFUSED = ("refusal", "content_filter")

Event = dict[str, Any]


class EventDecoder:
    """Turns bytes into events. A reply that is not streamed is one event."""

    def __init__(self) -> None:
        self.is_streamed: bool | None = None
        self._splitter = LineSplitter()
        self._whole = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Event]:
        """An empty chunk marks the end."""
        if self.is_streamed is None and chunk.strip():  # not every service names the content's type
            self.is_streamed = not chunk.lstrip().startswith(b"{")
        if self.is_streamed:
            lines = self._splitter.feed(chunk)
            yield from objects([parsed(line.removeprefix(b"data:")) for line in lines if line.startswith(b"data:")])
        elif chunk:
            self._whole += chunk
        else:
            yield from objects([parsed(bytes(self._whole))])


def events_in(data: bytes) -> Iterator[Event]:
    decoder = EventDecoder()
    yield from decoder.feed(data)
    yield from decoder.feed(b"")


class ModelReply:
    def __init__(self) -> None:
        self.data = bytearray()
        self.facts: dict[str, Any] = {}  # its model, and what else bears on its price
        self.usage: dict[str, Any] = {}
        self.error: Event | None = None
        self.has_content = False
        self.is_whole = False
        self.is_refused = False  # for its content, or that of the request
        self._decoder = EventDecoder()
        self._has_events = False

    @property
    def model(self) -> str:
        return words(self.facts.get("model"))[:200]

    @property
    def is_something_else(self) -> bool:
        """Whether it is no model's reply at all, but a gateway's page or message."""
        opening = self.data[:100].lstrip()
        is_json = not self._decoder.is_streamed and self._has_events
        return not self.is_whole and (is_json or opening.startswith(b"<"))

    def feed(self, chunk: bytes) -> None:
        """An empty chunk marks the end."""
        self.data += chunk
        for event in self._decoder.feed(chunk):
            self._has_events = True
            self._take(event)

    def _take(self, event: Event) -> None:
        parts = objects([event.get("message"), event.get("response"), event])
        choices = objects(event.get("choices"))
        for part in parts:
            self.facts |= {key: part[key] for key in ("model", "service_tier") if part.get(key)}
            if isinstance(usage := part.get("usage"), dict):  # the Messages API reports input first, and output last
                self.usage |= {key: value for key, value in usage.items() if value or not self.usage.get(key)}
        failed = next((part for part in [*parts, *choices] if part.get("error")), None)
        if failed or event.get("type") == "error":
            self.error = failed or event
            return
        reasons = [choice.get("finish_reason") for choice in choices]
        reasons += [event.get("stop_reason"), dig(event, "delta", "stop_reason")]
        reasons += [dig(part, "incomplete_details", "reason") for part in parts]
        self.is_refused |= any(reason in REFUSED for reason in reasons)
        is_complete = not self._decoder.is_streamed and any(
            field in event for field in ("choices", "output", "content")
        )
        self.is_whole |= is_complete or event.get("type") in LAST or any(each.get("finish_reason") for each in choices)
        pieces = (
            value
            for each in objects([each.get("delta") for each in choices])
            for key, value in each.items()
            if key != "role"
        )
        self.has_content |= self.is_whole or any(pieces) or words(event.get("type")).startswith(CONTENT)
