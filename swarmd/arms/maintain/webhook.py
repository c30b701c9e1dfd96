"""The webhook's listener. A command is acknowledged here; all other activity goes to the lossy observer."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from swarmd.arms.maintain.arm import MaintainArm
from swarmd.arms.maintain.intake import rules_of
from swarmd.errors import SwarmdError
from swarmd.forge.protocol import Comment
from swarmd.forge.webhook import BadPayload, BadSignature, Event, EventKind, read_delivery
from swarmd.jobs.commands import parse_command
from swarmd.runtime.logs import log
from swarmd.runtime.tasks import alongside
from swarmd.runtime.web import serving_http

MAX_BODY = 2 << 20
READ_SECONDS, ANSWER_SECONDS = 10, 8  # GitHub hangs up after 10


@dataclass
class Observer:
    """Looks at an item sooner than the next poll would. A newer look cancels an older one, which polling makes safe."""

    arm: MaintainArm
    tasks: TaskGroup
    looks: dict[int, anyio.CancelScope] = field(default_factory=dict)

    def see(self, event: Event) -> None:
        parts = self.arm.parts
        by_head = [pull.number for pull in parts.pulls if pull.head_sha == event.sha]
        for number in [event.item] if event.item else by_head:
            if older := self.looks.get(number):
                older.cancel()
            self.looks[number] = anyio.CancelScope()
            self.tasks.start_soon(self._look, number, event.kind, self.looks[number])

    async def _look(self, number: int, kind: EventKind, scope: anyio.CancelScope) -> None:
        parts = self.arm.parts
        with scope, contextlib.suppress(SwarmdError):
            is_new = kind in (EventKind.OPENED, EventKind.HEAD_MOVED) and rules_of(parts).review_pulls
            await self.arm.intake.notice([number], [await parts.forge.pull(number)] if is_new else [])
            self.arm.wake.set()
        if self.looks.get(number) is scope:
            del self.looks[number]


async def _acknowledge(arm: MaintainArm, comment: Comment) -> None:
    if parse_command(comment.body, rules_of(arm.parts).prefix):
        await arm.intake.hear(comment)
        if not await arm.standstill(spends=False):
            await arm.publisher.publish_now(comment.item)
        arm.wake.set()


@contextlib.asynccontextmanager
async def serving_webhook(arm: MaintainArm) -> AsyncIterator[int]:
    """Gives the port."""
    rules = rules_of(arm.parts)
    secret = rules.webhook_secret
    assert secret and rules.webhook_port is not None
    secret.read()

    async def receive(request: Request) -> PlainTextResponse:
        body = bytearray()
        try:
            with anyio.fail_after(READ_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > MAX_BODY:
                        return PlainTextResponse(f"the limit is {MAX_BODY >> 20} MB", 413, {"Connection": "close"})
            event = read_delivery(request.headers, bytes(body), secret.read())
            if event is None or event.repo.lower() != arm.parts.forge.repo.lower():
                return PlainTextResponse("ignored")
            with anyio.fail_after(ANSWER_SECONDS):
                await _acknowledge(arm, event.comment) if event.comment else observer.see(event)
        except (BadSignature, BadPayload) as error:
            return PlainTextResponse(str(error), 401 if isinstance(error, BadSignature) else 400)
        except (SwarmdError, TimeoutError, ClientDisconnect):
            return PlainTextResponse("not now; the next poll will find it", 503)
        return PlainTextResponse("accepted", 202)

    app = Starlette(routes=[Route("/{path:path}", receive, methods=["POST"])])
    async with (
        alongside() as tasks,
        serving_http(app, rules.webhook_host, rules.webhook_port, "maintain.webhook_port") as port,
    ):
        observer = Observer(arm, tasks)
        log.info("webhook.listening", message=f"Listening for webhooks on {rules.webhook_host}:{port}.", port=port)
        yield port
