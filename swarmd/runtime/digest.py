"""Short names for plain values. The store and the cache hold them, so the recipe and the lengths must not change."""

import hashlib


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def digest(*parts: object) -> str:
    return key_of(*parts)[:24]
