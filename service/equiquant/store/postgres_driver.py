"""psycopg's connection, made to give up on a database that has gone silent.

A paused database, or a pooler in front of one, still answers TCP's keepalives, so libpq would wait for ever.
"""

import time
from collections.abc import Callable
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from equiquant_api.errors import InvalidArgument

# A URL's own parameters win over these.
DEFAULTS = {
    # These notice within seconds that the database's host has gone.
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "15000",
    # Or a database in SQL_ASCII would give bytes for text.
    "client_encoding": "UTF8",
}

GiveUp = Callable[[float], bool]
"""Whether to stop waiting for a database that has been silent for so many seconds."""


class Connection(psycopg.Connection[Any]):
    give_up: GiveUp = staticmethod(lambda seconds: False)

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._watched(gen), *args, **kwargs)

    def _watched(self, operation: Any) -> Any:
        """An operation yields what it waits for, and is sent what is ready: ten times a second, if only nothing."""
        heard_at = time.monotonic()
        try:
            awaited = next(operation)
            while True:
                ready = yield awaited
                if ready:
                    heard_at = time.monotonic()
                elif self.give_up(time.monotonic() - heard_at):
                    self.close()
                    raise psycopg.OperationalError("the database does not answer")
                awaited = operation.send(ready)
        except StopIteration as end:
            return end.value


def parameters_of(url: str) -> dict[str, Any]:
    """A URL as libpq reads it, which may name several hosts."""
    try:
        given = conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        raise InvalidArgument("the store's URL must be like postgresql://user:password@host:5432/name") from None
    has_standbys = "," in str(given.get("host"))
    return DEFAULTS | ({"target_session_attrs": "read-write"} if has_standbys else {}) | given


def connect(parameters: dict[str, Any], give_up: GiveUp) -> Connection:
    # A prepared statement's values would count as idle time while they travel, and PgBouncer would lose it.
    # The usual cursor would rewrite each statement's placeholders, which takes a sixth of a large commit.
    connection = Connection.connect(prepare_threshold=None, cursor_factory=psycopg.RawCursor, **parameters)
    connection.give_up = give_up
    return connection
