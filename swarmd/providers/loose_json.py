"""Reads JSON that a service or a program has sent, in which any field may be missing or hold anything."""

import contextlib
import json
from typing import Any


def parsed(data: bytes | str) -> Any:
    """The value, or None for what is not JSON."""
    try:
        return json.loads(data)
    except ValueError, RecursionError:
        return None


def encoded(value: object) -> bytes:
    """Compact JSON. Half a surrogate pair, which JSON can spell and UTF-8 cannot, stays escaped."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def dig(value: Any, *path: str) -> Any:
    """What lies at that path of keys, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def objects(value: Any) -> list[dict[str, Any]]:
    """The objects of a list."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def number(value: Any) -> float:
    """Zero for anything that cannot be an amount or a time."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        return float(value) if 0 < float(value) < 1e15 else 0
    return 0


def words(value: Any) -> str:
    """Text that can be stored: JSON may spell half a surrogate pair."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""
