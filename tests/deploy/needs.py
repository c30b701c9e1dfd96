import os
from pathlib import Path

import pytest

from swarmd.runtime.programs import find_program


def program(*names: str) -> Path:
    """The first that is installed. With none the test skips, except in CI."""
    if found := next(filter(None, map(find_program, names)), None):
        return found
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return stop(f"{names[0]} is not installed; as root, `make setup-test` installs it with apt")
