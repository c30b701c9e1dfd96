"""Health, metrics and the page. Nothing here changes anything, and the webhook has a server of its own."""

import contextlib
import ipaddress
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial

import anyio
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from swarmd.arms.parts import Parts
from swarmd.errors import Outage
from swarmd.runtime.logs import log
from swarmd.runtime.supervisor import Arm
from swarmd.runtime.tasks import alongside
from swarmd.runtime.web import serving_http
from swarmd.status import page
from swarmd.status.metrics import Metrics
from swarmd.status.report import is_healthy, status
from swarmd.store import history

HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; style-src 'sha256-{page.STYLE_HASH}'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


async def keep_sampling(parts: Parts) -> None:
    noted = None
    while True:
        snapshot = parts.reader.snapshot
        if snapshot.commit and snapshot.counts != noted:
            with contextlib.suppress(Outage):  # the arms report it
                await parts.store.run(history.note_pool, snapshot.counts)
                noted = snapshot.counts
            await parts.clock.sleep(10)
        else:
            with anyio.move_on_after(60):
                await parts.next_announcement()


@contextlib.asynccontextmanager
async def serving_page(parts: Parts, arms: Mapping[str, Arm]) -> AsyncIterator[int]:
    """Gives the port."""
    host, port = parts.settings.http.host, parts.settings.http.port or 0
    reporting = anyio.Lock()  # however many ask, the arms queue behind one reader of the store at most

    async def health() -> Response:
        return PlainTextResponse("ok\n") if is_healthy(arms) else PlainTextResponse("stuck\n", 503)

    async def metrics() -> Response:
        async with reporting:
            return Response(generate_latest(Metrics(await status(parts, arms))), media_type=CONTENT_TYPE_LATEST)

    async def overview() -> Response:
        async with reporting:
            text = await page.render(parts, await status(parts, arms))
        return Response(text.encode(errors="replace"), media_type="text/html")

    def route(path: str, answer: Callable[[], Awaitable[Response]]) -> Route:
        async def endpoint(request: Request) -> Response:
            # A web site can point its own name at loopback, and the browser would then let it read the answer.
            if is_loopback(host) and not is_loopback(re.sub(r":\d+$", "", request.headers.get("host", ""))):
                return PlainTextResponse("Ask for this server as localhost or 127.0.0.1.\n", 421)
            response = await answer()
            response.headers.update(HEADERS)
            return response

        return Route(path, endpoint)

    app = Starlette(routes=[route("/", overview), route("/healthz", health), route("/metrics", metrics)])
    async with serving_http(app, host, port, "http.port") as port, alongside(partial(keep_sampling, parts)):
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        log.info("http.listening", message=f"Serving the status page at {address}", port=port)
        yield port
