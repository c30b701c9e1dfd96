"""Who this daemon is to the swarm, and who is credited for its work."""

import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path

import anyio

from swarmd.config import IdentitySettings
from swarmd.errors import ConfigError
from swarmd.forge.protocol import Account, Forge
from swarmd.git.repository import Author
from swarmd.runtime.files import write_atomically


@dataclass(frozen=True)
class Credit:
    solver: str
    author: Author
    login: str = ""  # the forge account that writes


class Identity:
    def __init__(self, agent: str, settings: IdentitySettings, forge: Forge | None) -> None:
        self.agent = agent
        self._settings = settings
        self._forge = forge
        self._credit: Credit | None = None

    async def credit(self) -> Credit:
        """Who is credited. The forge is asked for its account once."""
        if self._credit is None:
            account = await self._forge.account() if self._forge else None
            self._credit = credit_for(self._settings, account)
        return self._credit

    async def author(self) -> Author:
        return (await self.credit()).author

    async def is_own(self, login: str) -> bool:
        return login.lower() == (await self.credit()).login.lower()


async def agent_id(settings: IdentitySettings, state_dir: Path) -> str:
    """This host's name in the swarm. It is made anew for a state folder that was copied from another host."""
    if settings.agent:
        return settings.agent
    host = re.sub(r"[^a-z0-9]+", "-", socket.gethostname().partition(".")[0].lower()).strip("-") or "host"
    file = state_dir / "agent-id"
    if not (file.exists() and re.fullmatch(rf"{host}-[0-9a-f]{{4}}", file.read_text().strip())):
        await anyio.to_thread.run_sync(write_atomically, file, f"{host}-{os.urandom(2).hex()}\n".encode())
    return file.read_text().strip()


def credit_for(settings: IdentitySettings, account: Account | None) -> Credit:
    """Raises `ConfigError` where one person would be credited for what another pushes."""
    account = account or Account(settings.solver or "swarmd", settings.solver or "swarmd", "swarmd@localhost")
    own = re.sub(r"[^A-Za-z0-9]+", "-", account.login.removesuffix("[bot]"))[:39].strip("-")
    if settings.solver and settings.solver.lower() != own.lower() and not settings.allow_other_solver:
        raise ConfigError(
            f"identity.solver: {settings.solver} would be credited for work pushed as {account.login}; "
            "remove it, or set identity.allow_other_solver = true"
        )
    author = Author(settings.name or account.name or account.login, settings.email or account.email)
    return Credit(settings.solver or own, author, account.login)
