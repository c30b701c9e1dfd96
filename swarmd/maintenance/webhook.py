"""The webhook's listener. A command is obeyed and answered here. All other news goes to the observer."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial

import anyio
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from swarmd.config import LiveSettings
from swarmd.errors import SwarmdError
from swarmd.forge.protocol import Comment
from swarmd.forge.webhook import BadPayload, BadSignature, read_delivery
from swarmd.maintenance.arm import MaintainArm
from swarmd.maintenance.intake import Intake
from swarmd.maintenance.item_sync import ItemSync
from swarmd.maintenance.observer import Observer
from swarmd.runtime.logs import log
from swarmd.runtime.tasks import off_loop_if_large
from swarmd.runtime.web import serving_http

MAX_BODY = 2 << 20
READ_SECONDS, ANSWER_SECONDS = 10, 8  # GitHub hangs up after 10


@dataclass(frozen=True, kw_only=True)
class WebhookListener:
    settings: LiveSettings
    arm: MaintainArm
    intake: Intake
    sync: ItemSync
    observer: Observer

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[int]:
        """Listens for as long as the block lasts, and yields the port."""
        rules = self.settings.maintain
        self._secret()  # a missing one must stop the start
        app = Starlette(routes=[Route("/{path:path}", self._receive, methods=["POST"])])
        async with serving_http(app, rules.webhook_host, rules.webhook_port or 0, "maintain.webhook_port") as port:
            log.info("webhook.listening", message=f"Listening for webhooks on {rules.webhook_host}:{port}.", port=port)
            yield port

    async def _receive(self, request: Request) -> PlainTextResponse:
        try:
            body = await _read_body(request)
            if body is None:
                return PlainTextResponse(f"the limit is {MAX_BODY >> 20} MB", 413, {"Connection": "close"})
            event = await off_loop_if_large(partial(read_delivery, request.headers, secret=self._secret()), body)
            if event is None or event.repo.lower() != self.settings.current.own_repo.lower():
                return PlainTextResponse("ignored")
            if event.comment:
                with anyio.fail_after(ANSWER_SECONDS):
                    await self._answer(event.comment)
            else:
                self.observer.see(event)
        except BadSignature as error:
            return PlainTextResponse(str(error), 401)
        except BadPayload as error:
            return PlainTextResponse(str(error), 400)
        except SwarmdError, TimeoutError, ClientDisconnect:
            return PlainTextResponse("not now; the next poll will find it", 503)
        return PlainTextResponse("accepted", 202)

    async def _answer(self, comment: Comment) -> None:
        if await self.intake.take_comment(comment):
            if not await self.arm.blocked_reason(spends=False):
                await self.sync.sync(comment.item)
            self.arm.wake.set()

    def _secret(self) -> str:
        secret = self.settings.maintain.webhook_secret
        assert secret
        return secret.read()


async def _read_body(request: Request) -> bytes | None:
    """The request's body, or None as soon as it is past the limit."""
    body = bytearray()
    with anyio.fail_after(READ_SECONDS):
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY:
                return None
    return bytes(body)
