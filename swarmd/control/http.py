"""Health, metrics and the page. Nothing here changes anything, and the webhook has a server of its own."""

import contextlib
import ipaddress
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field

import anyio
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from swarmd.config.settings import HttpSettings
from swarmd.control.metrics import Metrics
from swarmd.control.page import STYLE_HASH, StatusPage
from swarmd.control.status import StatusReporter
from swarmd.runtime.logs import log
from swarmd.runtime.supervisor import Supervisor
from swarmd.runtime.web import serving_http

HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; style-src 'sha256-{STYLE_HASH}'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


@dataclass(frozen=True, kw_only=True)
class StatusServer:
    settings: HttpSettings
    supervisor: Supervisor
    reporter: StatusReporter
    page: StatusPage
    _reporting: anyio.Lock = field(default_factory=anyio.Lock)  # however many ask, the arms queue behind one at most

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[int]:
        """Serves for as long as the block lasts, and yields the port."""
        host = self.settings.host
        answers = {"/": self._overview, "/healthz": self._health, "/metrics": self._metrics}
        app = Starlette(routes=[self._route(path, answer) for path, answer in answers.items()])
        async with serving_http(app, host, self.settings.port or 0, "http.port") as port:
            shown_host = f"[{host}]" if ":" in host else host
            log.info("http.listening", message=f"Serving the status page at http://{shown_host}:{port}/", port=port)
            yield port

    def _route(self, path: str, answer: Callable[[], Awaitable[Response]]) -> Route:
        async def endpoint(request: Request) -> Response:
            # A web site can point its own name at loopback, and the browser would then let it read the answer.
            asked_for = re.sub(r":\d+$", "", request.headers.get("host", ""))
            if is_loopback(self.settings.host) and not is_loopback(asked_for):
                return PlainTextResponse("Ask for this server as localhost or 127.0.0.1.\n", 421)
            response = await answer()
            response.headers.update(HEADERS)
            return response

        return Route(path, endpoint)

    async def _health(self) -> Response:
        return PlainTextResponse("ok\n") if self.supervisor.is_healthy else PlainTextResponse("stuck\n", 503)

    async def _metrics(self) -> Response:
        async with self._reporting:
            report = await self.reporter.status()
        return Response(generate_latest(Metrics(report)), media_type=CONTENT_TYPE_LATEST)

    async def _overview(self) -> Response:
        async with self._reporting:
            text = await self.page.render(await self.reporter.status())
        return Response(text.encode(errors="replace"), media_type="text/html")
