"""Finds what in an agent's request would make the model's service reach out, or cost what cannot be foreseen. No I/O.

The vendors' servers can search the web, fetch an address, call other servers and run code. Any of those would be a way
out of the sandbox. New ones keep appearing, so it is the harmless kinds of tool that are listed.
"""

from collections.abc import Iterator
from typing import Any

from swarmd.providers.loose_json import dig, objects, words

# The agent program runs these itself, or they only choose among its tools.
LOCAL_TOOLS = ("custom", "function", "namespace", "local_shell", "apply_patch", "bash_", "text_editor_", "tool_search")
SERVER_FIELDS = (
    *("mcp_servers", "container", "web_search_options", "plugins"),
    *("previous_response_id", "conversation", "prompt", "background"),  # input or output that the relay would not see
)
ADDRESS_FIELDS = ("url", "image_url", "file_url")
FREE_FORM = ("input_schema", "parameters", "schema")  # the service gives no meaning to the keys inside these


def objection_to(body: dict[str, Any]) -> str | None:
    """Why the request is not passed on, if it is not."""
    return next(_objections(body), None)


def _objections(body: dict[str, Any]) -> Iterator[str]:
    yield from (f"`{name}` is not relayed" for name in SERVER_FIELDS if body.get(name))
    model = words(body.get("model"))
    if model.endswith(":online") or "-search" in model or "-research" in model:
        yield "a model that searches the web is not relayed"
    for part in _parts(body):
        for tool in objects(part.get("tools")):
            if not str(tool.get("type") or "custom").startswith(LOCAL_TOOLS):
                yield f"the tool `{words(tool['type'])[:80]}` would run on the service's side, and is not relayed"
        addresses = (words(part.get(name)) for name in ADDRESS_FIELDS)
        if any(address and not address.startswith("data:") for address in addresses) or part.get("file_id"):
            yield "content that the service would have to fetch is not relayed"


def _parts(body: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Every object in the request that the service gives a meaning to."""
    pending: list[Any] = [body]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            yield value
            skipped = (*FREE_FORM, "input") if dig(value, "type") == "tool_use" and value is not body else FREE_FORM
            pending += [inner for key, inner in value.items() if key not in skipped]
