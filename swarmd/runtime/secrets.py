"""Keeps secrets and host paths out of text that leaves the daemon."""

import re

SHORTEST = 8  # anything shorter is a flag rather than a key, and would mangle ordinary text
KEPT_PER_SOURCE = 48  # two days of a token that is replaced hourly

URL_PASSWORD = re.compile(r"(?<=://)[^/\s:@]{0,200}:[^/\s@]{1,500}@")
HOST_PATH = re.compile(r"(?:file://|(?<![\w./)]))/(?:[\w.@+-]+/)+(?=[\w.@+-])")

_by_source: dict[str, list[str]] = {}  # oldest first
_longest_first: tuple[str, ...] = ()  # replaced whole, since other threads read it


def remember(secret: str, source: str) -> str:
    """Has the secret redacted from now on, and returns it.

    `source` names where it came from. Only a source's own later secrets can push one out, so a token that is replaced
    every hour neither piles up nor displaces a key that never changes.
    """
    global _longest_first
    kept = _by_source.get(source, [])
    if len(secret) >= SHORTEST and kept[-1:] != [secret]:
        others = [each for each in kept if each != secret]
        _by_source[source] = [*others, secret][-KEPT_PER_SOURCE:]
        known = {each for secrets in _by_source.values() for each in secrets}
        _longest_first = tuple(sorted(known, key=len, reverse=True))
    return secret


def holds_secret(content: str | bytes) -> bool:
    text = content if isinstance(content, str) else content.decode(errors="replace")
    return any(secret in text for secret in _longest_first)


def redact(text: str) -> str:
    for secret in _longest_first:
        text = text.replace(secret, "[secret]")
    return URL_PASSWORD.sub("[secret]@", text)


def for_publication(text: str) -> str:
    """Redacts the text, and cuts absolute paths down to their last part."""
    return HOST_PATH.sub("", redact(text))
