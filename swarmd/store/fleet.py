"""What several hosts on one PostgreSQL database need beyond the shared tables: a list of the hosts, and news."""

import random
from collections.abc import Callable
from dataclasses import dataclass

import anyio
lazy import psycopg  # only a fleet needs the driver

from swarmd.runtime.clock import DAY
from swarmd.store.database import CHANNEL, POSTGRES_OPTIONS, Store, Transaction, spare_leases
from swarmd.store.notes import Notes

FORGET_AFTER = 7 * DAY
NEWS_SECONDS = 0.1  # news within this time counts as one


@dataclass(frozen=True)
class Host:
    seen_at: float
    state: str  # "healthy", "unhealthy", "stopped" or, as others see it, "silent"
    doing: str

    @property
    def is_alive(self) -> bool:
        return self.state in ("healthy", "unhealthy")


_hosts = Notes("host", Host)


def report(tx: Transaction, state: str, doing: str) -> None:
    _hosts.put(tx, tx.owner, Host(tx.now, state, doing))


def join(tx: Transaction) -> None:
    """If every other host is silent, the database may have been away while this one was down too."""
    if seen := [host.seen_at for name, host in _hosts.all(tx).items() if name != tx.owner]:
        spare_leases(tx, tx.now - max(seen))
    report(tx, "healthy", "starting")


def hosts(tx: Transaction) -> dict[str, Host]:
    known = _hosts.all(tx)
    if gone := [name for name, host in known.items() if host.seen_at < tx.now - FORGET_AFTER]:
        _hosts.drop(tx, *gone)
    return {
        name: Host(host.seen_at, "silent", host.doing)
        if host.state != "stopped" and host.seen_at < tx.now - tx.lease_seconds
        else host
        for name, host in sorted(known.items())
    }


async def listen(store: Store, on_news: Callable[[], None]) -> None:
    """Calls `on_news` when another host has announced a change. It is a hint, so one that is missed costs a poll."""
    address = store.engine.url.set(drivername="postgresql").render_as_string(hide_password=False)
    while True:
        try:
            async with await psycopg.AsyncConnection.connect(address, autocommit=True, **POSTGRES_OPTIONS) as link:
                await link.execute(f"listen {CHANNEL}")
                senders = {""}  # there may have been news while nobody listened
                while True:
                    if senders - {store.owner}:
                        on_news()
                    senders = {news.payload async for news in link.notifies(stop_after=1)}
                    senders |= {news.payload async for news in link.notifies(timeout=NEWS_SECONDS)}
        except psycopg.Error:
            await anyio.sleep(random.uniform(1, 2))
