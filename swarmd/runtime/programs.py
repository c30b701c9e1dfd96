"""Finding programs: on the path, or where `make setup` put them beside the virtual environment."""

import os
import shutil
import sys
from pathlib import Path

from swarmd.errors import ConfigError

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def find_program(name: str) -> Path | None:
    installed = Path(sys.prefix).parent / ".tools" / "bin"
    found = shutil.which(name, path=f"{installed}:{os.environ.get('PATH', '')}:{SYSTEM_PATH}")
    return Path(found).absolute() if found else None


def require_program(name: str, remedy: str) -> Path:
    if found := find_program(name):
        return found
    raise ConfigError(f"{name} is not installed: {remedy}")
