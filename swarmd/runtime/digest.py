import hashlib


def digest(*parts: object) -> str:
    """A short name for some plain values. The store holds these, so the recipe must not change."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
