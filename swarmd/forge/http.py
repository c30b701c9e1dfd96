"""One request to a forge, and what each way of failing means."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import anyio
import httpx
from cachetools import LRUCache

from swarmd.errors import Denied, Outage
from swarmd.forge.breaker import Breaker
from swarmd.forge.pace import WritePace
from swarmd.forge.protocol import Gone, Refused, UnknownOutcome
from swarmd.forge.wire import MALFORMED
from swarmd.runtime.clock import Clock
from swarmd.runtime.http import NEVER_SENT, NO_ANSWER
from swarmd.runtime.retry import retrying
from swarmd.runtime.tasks import off_loop_if_large

REPLY_BYTES = 32 << 20
CACHE_BYTES = 64 << 20  # GitHub describes 1,000 pull requests in about 20 MB
LOG_BYTES = 256 << 10
REQUEST_SECONDS = 120
NEW_CONTENT = ("/comments", "/pulls", "/reviews", "/reactions")
DECLINED = (400, 405, 409, 412, 413, 422)


class Transient(Outage):
    """A fault that the same read may not meet again."""


class NotFound(Outage):
    """Forges also hide what a credential may not see, so this alone does not show that a thing is absent."""


class Forbidden(Denied):
    """The credential lacks a right, unless the caller knows the forge's message to mean something else."""

    def __init__(self, message: str, complaint: str) -> None:
        super().__init__(message)
        self.complaint = complaint


class Credential(Protocol):
    async def token(self) -> str: ...

    def rejected(self) -> str:
        """Forget any token that was kept, and say what the operator should check."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    body: bytes
    next_page: str | None


def reply_cache() -> LRUCache[httpx.URL, Reply]:
    """An entry is used only after the forge has answered 304 to the present credential, so it can outlive a token."""
    return LRUCache(CACHE_BYTES, getsizeof=lambda reply: len(reply.body) + 8192)  # headers outweigh a short body


@dataclass(frozen=True)
class Api:
    client: httpx.AsyncClient
    base: str
    credential: Credential
    clock: Clock
    breaker: Breaker
    cache: LRUCache[httpx.URL, Reply]
    pace: WritePace | None = None

    async def get[T](self, path: str, parse: Callable[[Any], T]) -> T:
        return (await self.read(self.url(path), parse))[0]

    async def read[T](self, url: httpx.URL, parse: Callable[[Any], T]) -> tuple[T, Reply]:
        async def attempt() -> tuple[T, Reply]:
            kept = self.cache.get(url)
            condition = {"If-None-Match": kept.headers["etag"]} if kept else {}
            request = httpx.Request("GET", url, headers=condition)
            reply = await self._exchange(request, Transient)
            if kept and reply.status == 304:
                reply = kept
            value = await _decode(request, reply, parse, Transient)
            if "etag" in reply.headers:
                self.cache[url] = reply
            return value, reply

        return await retrying(attempt, on=Transient, clock=self.clock)

    async def ask[T](self, path: str, body: object, parse: Callable[[Any], T]) -> T:
        """A POST that is safe to repeat."""
        return await retrying(
            lambda: self._submit("POST", path, body, parse, Transient), on=Transient, clock=self.clock
        )

    async def write[T](self, method: str, path: str, body: object, parse: Callable[[Any], T]) -> T:
        if self.pace:
            await self.pace.wait_for_turn(creates=method == "POST" and path.endswith(NEW_CONTENT))
        return await self._submit(method, path, body, parse, UnknownOutcome)

    async def tail(self, path: str) -> str:
        """The end of a text that the forge may keep at another address, which gets no credential."""

        async def attempt() -> str:
            request = httpx.Request("GET", self.url(path))
            reply = await self._exchange(request, Transient, log=True)
            if reply.status == 302:
                elsewhere = httpx.Request("GET", request.url.join(reply.headers.get("location", "")))
                reply = await self._send(elsewhere, Transient, log=True)
            if reply.status != 200:
                error = NotFound if reply.status == 404 else Transient
                raise error(f"{_name(request)}: the log's store answered {reply.status}")
            return reply.body.decode(errors="replace")

        return await retrying(attempt, on=Transient, clock=self.clock)

    def url(self, path: str, query: Mapping[str, str | int] | None = None) -> httpx.URL:
        return httpx.URL(self.base + path, params=query or {})

    async def _submit[T](
        self, method: str, path: str, body: object, parse: Callable[[Any], T], unsure: type[Outage]
    ) -> T:
        # ASCII JSON, because a model's text can hold a lone surrogate that UTF-8 cannot.
        content = None if body is None else json.dumps(body)
        headers = {"Content-Type": "application/json"}
        request = httpx.Request(method, self.url(path), content=content, headers=headers)
        return await _decode(request, await self._exchange(request, unsure), parse, unsure)

    async def _exchange(self, request: httpx.Request, unsure: type[Outage], *, log: bool = False) -> Reply:
        """`unsure` is raised when the forge may have received the request and gave no clear answer."""
        token = await self.credential.token()
        self.breaker.admit()
        request.headers.update({**self.client.headers, "Authorization": f"Bearer {token}"})
        reply = await self._send(request, unsure, log=log)
        status = reply.status
        complaint = _complaint(reply.body).replace(token, "***")[:300] if status >= 400 else ""
        self.breaker.observe(status, reply.headers, complaint)
        if status < 300 or status == 304 or (log and status == 302):
            return reply
        said = f"{_name(request)} answered {status} {complaint}".rstrip()
        if status >= 500:
            raise unsure(said)
        if status == 401:
            raise Outage(f"{said}: {self.credential.rejected()}")
        if status == 403:
            needs = reply.headers.get("x-accepted-github-permissions", "the right to do this")
            raise Forbidden(f"{said}: give the forge credential {needs}", complaint)
        if status == 404 or status < 400:
            raise NotFound(f"{said}: check forge.api_url and forge.repo, and that the credential has access")
        if status == 410:
            raise Gone(said)
        raise Refused(said) if status in DECLINED and unsure is UnknownOutcome else Outage(said)

    async def _send(self, request: httpx.Request, unsure: type[Outage], *, log: bool) -> Reply:
        body = bytearray()
        try:
            with anyio.fail_after(REQUEST_SECONDS):
                response = await self.client.send(request, stream=True)
                try:
                    async for chunk in response.aiter_bytes():
                        body += chunk
                        if log:
                            del body[:-LOG_BYTES]
                        elif len(body) > REPLY_BYTES:
                            raise unsure(f"{_name(request)}: the reply is over {REPLY_BYTES >> 20} MB")
                finally:
                    await response.aclose()
        except NEVER_SENT as error:
            raise Transient(f"cannot reach {request.url.netloc.decode()}: {error!r}") from None
        except (*NO_ANSWER, TimeoutError) as error:
            # The error's text can quote the bytes that were exchanged.
            raise unsure(f"{_name(request)} got no whole reply ({type(error).__name__})") from None
        next_page = response.links.get("next", {}).get("url")
        return Reply(response.status_code, response.headers, bytes(body), next_page)


async def _decode[T](request: httpx.Request, reply: Reply, parse: Callable[[Any], T], unsure: type[Outage]) -> T:
    def read(body: bytes) -> T:
        return parse(json.loads(body) if body else None)

    try:
        return await off_loop_if_large(read, reply.body)
    except MALFORMED as error:
        raise unsure(f"{_name(request)}: the reply is not the JSON expected ({type(error).__name__})") from None


def _name(request: httpx.Request) -> str:
    return f"{request.method} {request.url.netloc.decode()}{request.url.path}"


def _complaint(body: bytes) -> str:
    try:
        data = json.loads(body)
        details = [e.get("message", e) if isinstance(e, dict) else e for e in data.get("errors") or []]
        return " ".join("; ".join(map(str, [data["message"], *details])).split())
    except MALFORMED:
        return ""
