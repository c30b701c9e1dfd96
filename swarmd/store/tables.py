"""The tables, the same on SQLite and PostgreSQL. Times are epoch seconds. A change here needs a migration."""

import sqlalchemy
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    TypeDecorator,
    UniqueConstraint,
)

metadata = MetaData()


class Text(TypeDecorator[str]):
    """Other people's text can hold a NUL, which PostgreSQL refuses, or half a character, which both do."""

    impl = sqlalchemy.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: object) -> str | None:
        return value and value.replace("\0", "?").encode(errors="replace").decode()


# A row is locked to serialise a decision across hosts.
locks = Table("locks", metadata, Column("name", Text, primary_key=True))

notes = Table(
    "notes",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", JSON, nullable=False),
)

leases = Table(
    "leases",
    metadata,
    Column("fence", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("owner", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
    sqlite_autoincrement=True,
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("task", Text, nullable=False),
    Column("subject", Text, nullable=False, index=True),
    Column("provider", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("started_at", Double, nullable=False, index=True),
    Column("ended_at", Double),
    Column("outcome", Text),
    Column("detail", Text),
    Column("model", Text),
    Column("effort", Text),
    Column("usd", Double),
    Column("tokens", BigInteger),
    Column("charged_usd", Double, nullable=False),
    Column("charged_tokens", BigInteger, nullable=False),
    Column("charged_runs", Integer, nullable=False),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("change", JSON, nullable=False),
    Column("progress", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    UniqueConstraint("kind", "subject"),
    sqlite_autoincrement=True,
)

ledger = Table(
    "ledger",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("action", Text, nullable=False),
    Column("target", Text, nullable=False, index=True),
    Column("detail", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("intended_at", Double, nullable=False, index=True),
    Column("outcome", Text),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("subject", Text, nullable=False, index=True),
    Column("intent", Text, nullable=False),
    Column("lane", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("spec", JSON, nullable=False),
    Column("progress", JSON, nullable=False),
    Column("rank", Double, nullable=False),
    Column("not_before", Double, nullable=False),
    Column("is_woken", Boolean, nullable=False),
    Column("fence", Integer, index=True),  # it is running while the lease with this fence is live
    Column("attempts", Integer, nullable=False),
    Column("outages", Integer, nullable=False),
    Column("interruptions", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Index("ix_jobs_queue", "state", "lane", "rank"),
    sqlite_autoincrement=True,
)

items = Table(
    "items",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("record", JSON, nullable=False),
    Column("publish_at", Double, index=True),  # null: the forge shows the record as it is
    Column("failures", Integer, nullable=False),
)

# Comment versions, heads and schedule slots that intake has dealt with.
seen_events = Table(
    "heard",
    metadata,
    Column("key", Text, primary_key=True),
    Column("at", Double, nullable=False, index=True),
)
