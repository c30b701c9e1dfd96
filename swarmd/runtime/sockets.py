"""Where the control socket is. The command line imports this, so it must stay light."""

import contextlib
import os
from collections.abc import Iterator

SOCKET = "swarmd.sock"


@contextlib.contextmanager
def short_address(path: str) -> Iterator[str]:
    """A socket's address holds about a hundred bytes, and a state folder's path may be longer."""
    folder, _, name = path.rpartition("/")
    descriptor = os.open(folder or ".", os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/{name}"
    finally:
        os.close(descriptor)
