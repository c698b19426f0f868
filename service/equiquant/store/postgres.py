"""The store that many servers share."""

from importlib.util import find_spec
from typing import Any

from sqlalchemy import Connection, create_engine, event, exc, func, make_url, select

from equiquant.store.sql import Store
from equiquant_api.errors import InvalidArgument, Unavailable

SESSION = (
    # A node paused inside a transaction would otherwise keep its row locks from its successor.
    "SET idle_in_transaction_session_timeout = '3s'",
    "SET lock_timeout = '10s'",
    # Acknowledged means stored, even on a database tuned for other work.
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
)
# A URL's own parameters win over these. They notice within seconds that the database's host has gone.
TIMEOUTS = {"connect_timeout": "5", "keepalives_idle": "5", "keepalives_interval": "2", "tcp_user_timeout": "15000"}
SCHEMA_LOCK = int.from_bytes(b"equiquan")  # The key of an advisory lock: any 64 bits that others are unlikely to use.
DISK_FULL = "53100"  # PostgreSQL's SQLSTATE for disk_full.


class PostgresStore(Store):
    shared = True
    connections = 4

    def __init__(self, url: str) -> None:
        if not url.startswith(("postgresql://", "postgres://")):
            raise InvalidArgument("--store takes a postgresql:// URL; for a SQLite folder use --data")
        if not find_spec("psycopg"):
            raise InvalidArgument("a PostgreSQL store needs psycopg: install equiquant with its `postgres` extra")
        from sqlalchemy.dialects.postgresql import insert  # Slow to import, and most servers never need it.

        try:
            parsed = make_url(url)
        except (exc.ArgumentError, ValueError):
            raise InvalidArgument("the store's URL must be like postgresql://user:password@host:5432/name") from None
        engine = create_engine(
            parsed.set(drivername="postgresql+psycopg", query={**TIMEOUTS, **parsed.query}),
            pool_size=self.connections + 1,  # One more for a backup.
            pool_pre_ping=True,
            isolation_level="READ COMMITTED",
            hide_parameters=True,
            # A prepared statement's values would count as idle time while they travel, and a snapshot can be large.
            connect_args={"prepare_threshold": None},
        )
        event.listen(engine, "connect", _configure)
        super().__init__(engine, insert)

    def _open(self) -> None:
        try:
            with self._engine.begin() as db:
                self._allow_pauses(db)
                db.execute(select(func.pg_advisory_xact_lock(SCHEMA_LOCK)))  # Nodes may start together.
                self._prepare(db)
        except exc.DBAPIError as error:
            raise Unavailable(f"cannot open the PostgreSQL store: {' '.join(str(error.orig).split())}") from None

    def _allow_pauses(self, db: Connection) -> None:
        db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")

    def _is_full(self, error: BaseException | None) -> bool:
        return getattr(error, "sqlstate", None) == DISK_FULL


def _configure(connection: Any, _: object) -> None:
    for statement in SESSION:
        connection.execute(statement)
    connection.commit()
