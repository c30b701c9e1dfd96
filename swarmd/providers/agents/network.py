"""A network of the run's own, in which only the relay answers, and whatever the provider's `network` lists.

The sandbox has a loopback of its own and nothing else. Its first program opens listening sockets there, hands them to
the daemon, and becomes the agent. So the daemon answers inside, and nothing inside can connect to anything outside.
"""

import contextlib
import re
import socket
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated

import anyio
from anyio.abc import SocketAttribute, SocketListener, SocketStream
from pydantic import AfterValidator

from swarmd.providers import inside
from swarmd.providers.agents.listener import Call, speaking_http
from swarmd.runtime.listening import AT_ONCE, StreamHandler, answer_connections
from swarmd.runtime.tasks import alongside, task_group

LOOPBACK = "127.0.0.1"
RELAY_PORT, PROXY_PORT = 61080, 61081  # past those that Linux hands out by itself
MAX_TUNNELS = 64  # open at once, since clients keep idle connections
LOOPBACK_NAMES = (LOOPBACK, "localhost")


def _host_and_port(text: str) -> str:
    parts = re.fullmatch(r"[\w.-]+:(\d{1,5})", text.strip(), re.A)
    if not parts or not 0 < int(parts[1]) < 65536:
        raise ValueError('each must be a host and a port, such as "example.org:443"')
    host, port = _split(parts[0].lower())
    if host in LOOPBACK_NAMES and (port < 1024 or port in (RELAY_PORT, PROXY_PORT)):
        raise ValueError(f"a port of this host must be 1024 or more, and neither {RELAY_PORT} nor {PROXY_PORT}")
    return f"{host}:{port}"


Destination = Annotated[str, AfterValidator(_host_and_port)]


@dataclass(frozen=True)
class Network:
    """How to start a program so that it finds the relay at `relay_url`."""

    relay_url: str
    launcher: Sequence[str | Path] = ()  # goes before its command
    readable: Sequence[Path] = ()
    descriptors: Sequence[int] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    is_the_hosts: bool = False


@contextlib.asynccontextmanager
async def hosts_network(relay: StreamHandler) -> AsyncIterator[Network]:
    """Serves the relay on the host's own loopback, where there is no sandbox, or nothing untrusted in it."""
    [listener] = (await anyio.create_tcp_listener(local_host=LOOPBACK)).listeners
    assert isinstance(listener, SocketListener)
    async with listener, alongside(partial(answer_connections, listener, relay)):
        yield Network(f"http://{LOOPBACK}:{listener.extra(SocketAttribute.local_port)}", is_the_hosts=True)


@contextlib.asynccontextmanager
async def private_network(relay: StreamHandler, destinations: Sequence[str]) -> AsyncIterator[Network]:
    """A listed port of this host answers at the same port inside. Other hosts are reached through a proxy."""
    local = {port: host for host, port in map(_split, destinations) if host in LOOPBACK_NAMES}
    remote = [each for each in destinations if _split(each)[0] not in LOOPBACK_NAMES]
    handlers = {RELAY_PORT: relay} | {port: partial(_forward, host, port) for port, host in local.items()}
    env = {}
    if remote:
        handlers[PROXY_PORT] = speaking_http(partial(_tunnel, remote))
        env = dict.fromkeys(["https_proxy", "HTTPS_PROXY"], f"http://{LOOPBACK}:{PROXY_PORT}")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        launcher, readable = inside.command("open_ports")
        launcher += [str(theirs.fileno()), ",".join(map(str, handlers))]
        async with alongside(partial(_answer_inside, ours, list(handlers.values()))):
            yield Network(f"http://{LOOPBACK}:{RELAY_PORT}", launcher, readable, [theirs.fileno()], env)


async def _answer_inside(handover: socket.socket, handlers: Sequence[StreamHandler]) -> None:
    """The first handler is the relay."""
    await anyio.wait_readable(handover)
    _, descriptors, _, _ = socket.recv_fds(handover, 1, len(handlers), socket.MSG_CMSG_CLOEXEC)
    async with contextlib.AsyncExitStack() as listeners, task_group() as group:
        for position, (descriptor, handler) in enumerate(zip(descriptors, handlers, strict=True)):
            listener = await listeners.enter_async_context(await SocketListener.from_socket(descriptor))
            group.start_soon(answer_connections, listener, handler, MAX_TUNNELS if position else AT_ONCE)


async def _forward(host: str, port: int, stream: SocketStream) -> None:
    async with await anyio.connect_tcp(host, port) as outside:
        await _join(stream, outside)


async def _tunnel(allowed: Sequence[str], call: Call) -> None:
    if call.method != "CONNECT" or call.target.lower() not in allowed:
        return await call.refuse(403, "the provider's `network` does not list this address")
    async with await anyio.connect_tcp(*_split(call.target)) as outside:
        await call.begin(200, {})
        return await _join(call.stream, outside)


async def _join(one: SocketStream, other: SocketStream) -> None:
    async def copy(source: SocketStream, sink: SocketStream) -> None:
        async for chunk in source:
            await sink.send(chunk)
        await sink.send_eof()

    async with task_group() as group:
        group.start_soon(copy, one, other)
        group.start_soon(copy, other, one)


def _split(destination: str) -> tuple[str, int]:
    host, _, port = destination.rpartition(":")
    return host, int(port)
