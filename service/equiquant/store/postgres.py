"""The store that many servers share."""

import logging
import math
from importlib.util import find_spec
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, exc, func, select

from equiquant.store.sql import Store
from equiquant_api.errors import InvalidArgument, Unavailable

log = logging.getLogger(__name__)

# Each transaction sets these for itself, since behind PgBouncer it may run in any session, which others use too.
SETTINGS = (
    # A node paused inside a transaction would otherwise keep its row locks from its successor.
    "SET LOCAL idle_in_transaction_session_timeout = '{pause_seconds}s'",
    "SET LOCAL lock_timeout = '10s'",
    # Acknowledged means stored, even on a database tuned for other work.
    "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'",
)
# The default compression would take most of a commit's time. Not every build has this one.
QUICK_COMPRESSION = "SET LOCAL default_toast_compression = lz4"
HAS_QUICK_COMPRESSION = "SELECT 1 FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"
PAUSE_SECONDS = 3
PATIENT_PAUSE_SECONDS = 60
CHECK_SECONDS = 5.0  # How long a database may take over `SELECT 1` before it counts as down.
STATEMENT_SECONDS = 30.0  # How long one connection may be silent while the database answers others.
SCHEMA_LOCK = int.from_bytes(b"equiquan")  # The key of an advisory lock: any 64 bits that others are unlikely to use.
# SQLSTATEs.
DISK_FULL = "53100"
CORRUPTED = ("XX001", "XX002")  # Data, and an index.
DOWN = "the store failed (its database does not answer); try again"


class PostgresStore(Store):
    """From a `check` that fails until one that succeeds, every call fails at once, and so do those under way."""

    shared = True
    connections = 4

    def __init__(self, url: str) -> None:
        if not url.startswith(("postgresql://", "postgres://")):
            raise InvalidArgument("--store takes a postgresql:// URL; for a SQLite folder use --data")
        if not find_spec("psycopg"):
            raise InvalidArgument("a PostgreSQL store needs psycopg: install equiquant with its `postgres` extra")
        # Slow to import, and most servers never need them.
        from sqlalchemy.dialects.postgresql import insert

        from equiquant.store.postgres_driver import connect, parameters_of

        parameters = parameters_of(url)
        self._settings = list(SETTINGS)
        self._down = False
        self._statement_seconds = math.inf  # A migration takes as long as it takes.
        self._checker = _engine(lambda: connect(parameters, lambda seconds: seconds > CHECK_SECONDS), pool_size=1)
        # One more connection for a backup.
        engine = _engine(lambda: connect(parameters, self._gives_up), self.connections + 1, pool_pre_ping=True)
        super().__init__(engine, insert)
        self._statement_seconds = STATEMENT_SECONDS

    def close(self) -> None:
        self._down = True
        self._checker.dispose()
        super().close()

    def shrink(self) -> bool:
        """Autovacuum does that."""
        return False

    def check(self) -> None:
        try:
            with self._checker.connect() as db:
                db.execution_options(isolation_level="AUTOCOMMIT").execute(select(1))
        except exc.DBAPIError as error:
            if not self._down:
                log.error("the store failed", extra={"cause": str(error.orig)})
            self._down = True
            raise Unavailable(DOWN) from None
        self._down = False

    def _gives_up(self, silent_seconds: float) -> bool:
        return self._down or silent_seconds > self._statement_seconds

    def _connect(self) -> Connection:
        if self._down:
            raise Unavailable(DOWN)
        return super()._connect()

    def _open(self) -> None:
        try:
            with self._engine.begin() as db:
                self._set_up(db, patient=True, steady=False)
                db.execute(select(func.pg_advisory_xact_lock(SCHEMA_LOCK)))  # Nodes may start together.
                self._prepare(db)
                if db.exec_driver_sql(HAS_QUICK_COMPRESSION).first():
                    self._settings.append(QUICK_COMPRESSION)
        except exc.DBAPIError as error:
            raise Unavailable(f"cannot open the PostgreSQL store: {' '.join(str(error.orig).split())}") from None

    def _set_up(self, db: Connection, patient: bool, steady: bool) -> None:
        isolation = f"SET TRANSACTION ISOLATION LEVEL {'REPEATABLE READ' if steady else 'READ COMMITTED'}"
        statements = "; ".join([isolation, *self._settings])  # In one round trip.
        db.exec_driver_sql(statements.format(pause_seconds=PATIENT_PAUSE_SECONDS if patient else PAUSE_SECONDS))

    def _check_room(self, nbytes: int) -> None:
        """The disk is the database's affair."""

    def _is_full(self, error: BaseException | None) -> bool:
        return getattr(error, "sqlstate", None) == DISK_FULL

    def _is_damage(self, error: BaseException | None) -> bool:
        return getattr(error, "sqlstate", None) in CORRUPTED


def _engine(connect: Any, pool_size: int, **options: Any) -> Engine:
    engine = create_engine(
        "postgresql+psycopg://",
        creator=connect,
        pool_size=pool_size,
        hide_parameters=True,
        paramstyle="numeric_dollar",  # The database's own, which the driver's raw cursors pass on unread.
        **options,
    )
    # Many rows go into one INSERT. psycopg would send a statement for each, and the database would plan each.
    engine.dialect.use_insertmanyvalues_wo_returning = True
    return engine
