"""Turns a file's bytes into text, however it was saved."""

import io

from swarmd.errors import WorkError

MAX_SOURCE = 1 << 20


def decode(data: bytes, name: str, limit: int = MAX_SOURCE) -> str:
    if len(data) > limit:
        raise WorkError(f"{name}: {len(data):,} bytes is past the limit of {limit:,}")
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise WorkError(f"{name}: not UTF-8 ({error.reason})") from None
