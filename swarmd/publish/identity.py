"""Who this daemon is to the swarm, and who is credited for its work."""

import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path

from swarmd.config import IdentitySettings
from swarmd.errors import ConfigError
from swarmd.forge.protocol import Account
from swarmd.git.repository import Author
from swarmd.runtime.files import write_atomically


@dataclass(frozen=True)
class Credit:
    solver: str
    author: Author
    login: str = ""  # the forge account that writes


def agent_id(settings: IdentitySettings, state_dir: Path) -> str:
    """Made anew when the state folder was copied from another host, so that two hosts never share one."""
    if settings.agent:
        return settings.agent
    host = re.sub(r"[^a-z0-9]+", "-", socket.gethostname().partition(".")[0].lower()).strip("-") or "host"
    file = state_dir / "agent-id"
    if not (file.exists() and re.fullmatch(rf"{host}-[0-9a-f]{{4}}", file.read_text().strip())):
        write_atomically(file, f"{host}-{os.urandom(2).hex()}\n".encode())
    return file.read_text().strip()


def credit(settings: IdentitySettings, account: Account | None) -> Credit:
    account = account or Account(settings.solver or "swarmd", settings.solver or "swarmd", "swarmd@localhost")
    own = re.sub(r"[^A-Za-z0-9]+", "-", account.login.removesuffix("[bot]"))[:39].strip("-")
    if settings.solver and settings.solver.lower() != own.lower() and not settings.allow_other_solver:
        raise ConfigError(
            f"identity.solver: {settings.solver} would be credited for work pushed as {account.login}; "
            "remove it, or set identity.allow_other_solver = true"
        )
    author = Author(settings.name or account.name or account.login, settings.email or account.email)
    return Credit(settings.solver or own, author, account.login)
