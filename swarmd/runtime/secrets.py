"""Keeps secrets and host paths out of text that leaves the daemon."""

import re

_known: set[str] = set()

URL_PASSWORD = re.compile(r"(?<=://)[^/\s:@]{0,200}:[^/\s@]{1,500}@")
HOST_PATH = re.compile(r"(?:file://|(?<![\w./)]))/(?:[\w.@+-]+/)+(?=[\w.@+-])")


def remember(secret: str) -> str:
    if len(secret) >= 8:  # anything shorter is a flag rather than a key, and would mangle ordinary text
        _known.add(secret)
    return secret


def holds_secret(text: str) -> bool:
    return any(secret in text for secret in tuple(_known))


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return URL_PASSWORD.sub("[secret]@", text)


def for_publication(text: str) -> str:
    """Also cuts absolute paths down to their last part."""
    return HOST_PATH.sub("", redact(text))
