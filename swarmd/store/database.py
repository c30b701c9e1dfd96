"""Transactions on SQLite or PostgreSQL, run off the event loop.

A query is a plain function whose first parameter is a `Transaction`: `await store.run(query, ...)`.
"""

import contextlib
import threading
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Concatenate

import anyio
import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DatabaseError, DBAPIError
lazy from alembic import command, config  # slow to import, and seldom needed

from swarmd.config import StoreSettings
from swarmd.errors import ConfigError, Outage
from swarmd.runtime.clock import Clock
from swarmd.runtime.secrets import remember
from swarmd.store.tables import leases, locks

SQLITE_FILE = "swarmd.db"
CHANNEL = "swarmd"
MIGRATIONS = Path(__file__).parent / "migrations"
_ALEMBIC = threading.Lock()  # it keeps the connection in a global, so stores in one process must take turns
# A host that freezes or vanishes inside a transaction must not hold the others' locks for long.
POSTGRES_OPTIONS: dict[str, Any] = {
    "connect_timeout": 3,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 10,  # else a server that vanishes before it answers is awaited for two hours
    "keepalives_interval": 5,
    "options": "-c statement_timeout=30s -c idle_in_transaction_session_timeout=10s",
}


@dataclass
class Transaction:
    connection: sa.Connection
    clock: Clock
    owner: str
    lease_seconds: float

    @property
    def is_shared(self) -> bool:
        return self.connection.dialect.name == "postgresql"

    @cached_property
    def now(self) -> float:
        """Hosts that share a database share its clock."""
        if self.is_shared:
            return float(self.execute(sa.text("select extract(epoch from clock_timestamp())")).scalar_one())
        return self.clock.now()

    def on_own_clock(self, moment: float | None) -> float | None:
        """A host that waited for the database's time on its own clock would spin, or oversleep."""
        return moment - self.now + self.clock.now() if moment and self.is_shared else moment

    def execute(self, statement: sa.Executable) -> Any:
        return self.connection.execute(statement)

    def insert(self, table: sa.Table) -> Any:
        """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return getattr(sa.dialects, self.connection.dialect.name).insert(table)

    def announce(self) -> None:
        """Tells the other hosts, once this commits, that what they wait for may have changed."""
        if self.is_shared:
            self.execute(sa.select(sa.func.pg_notify(CHANNEL, self.owner)))

    def lock(self, name: str) -> None:
        """Held until the transaction ends. SQLite admits one writer anyway."""
        if self.is_shared:
            self.execute(self.insert(locks).values(name=name).on_conflict_do_nothing())
            self.execute(sa.select(locks).where(locks.c.name == name).with_for_update())


class Store:
    def __init__(self, url: sa.URL, clock: Clock, owner: str, lease_seconds: float = 90) -> None:
        self.lease_seconds = lease_seconds
        self.clock = clock
        self.owner = owner
        self.is_shared = url.get_backend_name() == "postgresql"
        self.name = url.render_as_string() if self.is_shared else str(url.database)
        self._threads = anyio.CapacityLimiter(4 if self.is_shared else 1)
        self._is_migrated = False
        self._away_since: float | None = None  # on the monotonic clock
        self._migrating = threading.Lock()
        if self.is_shared:
            self.engine = sa.create_engine(url, pool_size=4, pool_pre_ping=True, connect_args=POSTGRES_OPTIONS)
        else:
            self.engine = sa.create_engine(url, connect_args={"isolation_level": None, "timeout": 30})
            sa.event.listen(self.engine, "begin", lambda connection: connection.exec_driver_sql("begin"))

    async def run[**P, T](
        self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._run(lambda tx: query(tx, *args, **kwargs), may_abandon=False)

    async def peek[T](self, query: Callable[[Transaction], T], seconds: float = 1) -> T:
        """For reports, which must not hang with the database."""
        with anyio.move_on_after(seconds):
            return await self._run(query, may_abandon=True)
        raise Outage(f"the store {self.name} does not answer")

    async def _run[T](self, query: Callable[[Transaction], T], may_abandon: bool) -> T:
        def transact() -> T:
            with self._migrating:
                if not self._is_migrated:
                    self._migrate()
            if (since := self._away_since) is not None:
                self._transact(lambda tx: spare_leases(tx, self.clock.monotonic() - since))
                self._away_since = None
            return self._transact(query)

        began = self.clock.monotonic()
        try:
            return await anyio.to_thread.run_sync(transact, limiter=self._threads, abandon_on_cancel=may_abandon)
        except DBAPIError as error:
            cause = " ".join(str(error.orig).split())
            if type(error) is DatabaseError and not self.is_shared:
                raise self._damaged(cause) from error
            if isinstance(error, sa.exc.IntegrityError | sa.exc.ProgrammingError) and self._is_migrated:
                raise
            if self.is_shared and self._away_since is None:
                self._away_since = began
            raise Outage(f"the store {self.name} is unavailable: {cause}") from error

    def _transact[T](self, query: Callable[[Transaction], T]) -> T:
        with self.engine.begin() as connection:
            return query(Transaction(connection, self.clock, self.owner, self.lease_seconds))

    def _damaged(self, cause: str) -> ConfigError:
        return ConfigError(f"the store {self.name} is damaged ({cause}); restore it, or move it away to start afresh")

    def _migrate(self) -> None:
        known = sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
        with self.engine.begin() as connection:
            if self.is_shared:
                connection.exec_driver_sql("select pg_advisory_xact_lock(hashtext('swarmd migrations'))")
            elif (verdict := connection.exec_driver_sql("pragma quick_check(1)").scalar()) != "ok":
                raise self._damaged(" ".join(str(verdict).split()))
            version = None
            if sa.inspect(connection).has_table("alembic_version"):
                version = connection.exec_driver_sql("select version_num from alembic_version").scalar()
            if version and version not in known:
                raise ConfigError(f"the store {self.name} was written by a newer swarmd (schema {version}); upgrade")
            if version != known[-1]:
                _upgrade(connection)
        if not self.is_shared:
            with contextlib.closing(self.engine.raw_connection()) as raw:
                raw.cursor().execute("pragma journal_mode = wal")
        self._is_migrated = True


def spare_leases(tx: Transaction, outage_seconds: float) -> None:
    """Nobody could renew during a long outage. Without this, the first host back would take the others' paid work."""
    if outage_seconds > (grace := tx.lease_seconds / 2):
        endangered = leases.c.expires_at.between(tx.now - outage_seconds, tx.now + grace)
        tx.execute(sa.update(leases).where(endangered).values(expires_at=tx.now + grace))


def _upgrade(connection: sa.Connection) -> None:
    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with _ALEMBIC:
        command.upgrade(settings, "head")


def store_url(settings: StoreSettings, state_dir: Path) -> sa.URL:
    if settings.url is None:
        return sa.URL.create("sqlite", database=str(state_dir / SQLITE_FILE))
    with contextlib.suppress(ArgumentError, ValueError):
        url = sa.make_url(settings.url)
        if url.get_backend_name() in ("postgresql", "postgres"):
            password = settings.password.read() if settings.password else None
            remember(url.password or "", "store.url")
            return url.set(drivername="postgresql+psycopg", password=password)
    raise ConfigError("store.url: must look like postgresql://user@host/database")


@contextlib.asynccontextmanager
async def open_store(url: sa.URL, clock: Clock, owner: str, lease_seconds: float = 90) -> AsyncIterator[Store]:
    store = Store(url, clock, owner, lease_seconds)
    try:
        yield store
    finally:
        store.engine.dispose()
