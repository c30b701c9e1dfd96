"""Where a request's token comes from. Secrets are read at each use, so that they can be rotated."""

from dataclasses import replace

import anyio
lazy import jwt  # slow to import, and only an App needs it

from swarmd.config import Secret
from swarmd.errors import ConfigError, Outage
from swarmd.forge.http import Api, NotFound
from swarmd.forge.wire import moment
from swarmd.runtime.clock import Clock
from swarmd.runtime.secrets import remember

RENEW_SECONDS = 600  # a git push that starts with a token must be able to finish with it


class Token:
    def __init__(self, secret: Secret) -> None:
        self._secret = secret

    async def token(self) -> str:
        return self._secret.read_word()

    def rejected(self) -> str:
        return "forge.token is wrong, expired or revoked; replace it"


class AppKey:
    """Speaks for a GitHub App itself, which can do little but buy installation tokens."""

    def __init__(self, app_id: int | str, key: Secret, clock: Clock) -> None:
        self._app_id, self._key, self._clock = app_id, key, clock

    async def token(self) -> str:
        now = int(self._clock.now())
        claims = {"iss": str(self._app_id), "iat": now - 60, "exp": now + 540}
        try:
            return await anyio.to_thread.run_sync(lambda: jwt.encode(claims, jwt.Key.load(self._key.read(), "RS256")))
        except jwt.PyJWTError, ValueError, TypeError, AttributeError:
            raise ConfigError("forge.app_key is not an RSA private key in PEM form") from None

    def rejected(self) -> str:
        return "check forge.app_id, forge.app_key and this machine's clock"


class Installation:
    def __init__(self, app: Api, installation_id: int | str) -> None:
        self.app = app
        self.rights: dict[str, str] = {}
        self._path = f"/app/installations/{installation_id}/access_tokens"
        self._token, self._expires_at = "", 0.0
        self._renewing = anyio.Lock()

    async def token(self) -> str:
        async with self._renewing:
            if self.app.clock.now() > self._expires_at - RENEW_SECONDS:
                try:
                    self._token, self._expires_at, self.rights = await self.app.ask(
                        self._path, {}, lambda d: (d["token"], moment(d["expires_at"]), d["permissions"])
                    )
                except NotFound:
                    raise Outage("the App has no such installation; check forge.installation_id") from None
        return remember(self._token, "the App's installation")

    def rejected(self) -> str:
        self._expires_at = 0
        return "the App's token was revoked; swarmd will ask for another, if the App is still installed"

    def api(self) -> Api:
        return replace(self.app, credential=self)
