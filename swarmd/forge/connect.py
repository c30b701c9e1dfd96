"""From settings to a forge. Nothing is sent until the forge is asked something.

The imports are lazy because httpx takes a fifth of a second to load, which a local swarm need not pay.
"""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from swarmd.config import ForgeSettings
from swarmd.forge.plain import PlainGit
from swarmd.forge.writer import ForgeWriter
from swarmd.runtime.clock import Clock
lazy from swarmd.forge.breaker import Breaker
lazy from swarmd.forge.credentials import AppKey, Installation, Token
lazy from swarmd.forge.gitea import Gitea
lazy from swarmd.forge.github import GitHub
lazy from swarmd.forge.http import Api, Credential, reply_cache
lazy from swarmd.runtime.http import http_client


@asynccontextmanager
async def open_forge(settings: ForgeSettings | None, clock: Clock) -> AsyncIterator[ForgeWriter]:
    if settings is None:
        yield PlainGit()
        return

    logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs addresses, and a log's address is signed
    logging.getLogger("httpcore").setLevel(logging.WARNING)
    headers = {"User-Agent": "swarmd", "Accept": "application/json"}
    if settings.kind == "github":
        headers |= {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
    async with http_client(patience=60, connections=16) as client:
        client.headers.update(headers)

        def api_with(credential: Credential) -> Api:
            return Api(client, settings.api_url.rstrip("/"), credential, clock, Breaker(clock), reply_cache())

        if settings.app_id and settings.installation_id and settings.app_key:
            app = api_with(AppKey(settings.app_id, settings.app_key, clock))
            api = Installation(app, settings.installation_id).api()
        else:
            assert settings.token
            api = api_with(Token(settings.token))
        yield GitHub(api, settings.repo) if settings.kind == "github" else Gitea(api, settings.repo)
