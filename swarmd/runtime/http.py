"""What every HTTP client here must know."""

import functools
import ssl

import httpx
import socksio

from swarmd.errors import ConfigError

NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError, socksio.SOCKSError)
# httpx lets the last two through as they are.
NO_ANSWER = (httpx.HTTPError, httpx.InvalidURL, socksio.SOCKSError, ssl.SSLError)


@functools.cache
def _trusted() -> ssl.SSLContext:
    """The system's authorities, which git trusts too. They are slow to load."""
    return ssl.create_default_context()


def http_client(patience: float, connections: int = 100) -> httpx.AsyncClient:
    """A client that goes through the environment's proxy. `patience` is how long a server may stay silent."""
    timeout = httpx.Timeout(patience, connect=min(patience, 10))
    limits = httpx.Limits(max_connections=connections, max_keepalive_connections=20)
    try:
        return httpx.AsyncClient(verify=_trusted(), timeout=timeout, limits=limits)
    except ValueError, httpx.InvalidURL:  # their text would quote the proxy's password
        raise ConfigError("a proxy variable is not an http, https, socks5 or socks5h address") from None


async def read_bounded(response: httpx.Response, limit: int) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            raise httpx.DecodingError(f"the reply is over {limit >> 20} MB")
    return bytes(body)
