"""Writes many rows with few statements, since a statement costs far more than a row does."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Executable, Table, bindparam

from equiquant_api.limits import MIB

# Of the `data` in one statement. Both databases and their drivers copy a statement's values several times.
STATEMENT_BYTES = MIB

Values = Mapping[str, Any]


def execute_all(db: Connection, statement: Executable, rows: Iterable[Values]) -> None:
    """Execute the statement for each of the rows, of which there may be none."""
    for some in _grouped(rows):
        db.execute(statement, some).close()


def upsert(insert: Callable[[Table], Any], table: Table) -> Executable:
    """A statement that adds a row, or replaces the one that has its key. `insert` is the dialect's own."""
    adding = insert(table)
    replaced = {
        column.name: adding.excluded[column.name] for column in table.c if not (column.primary_key or column.unique)
    }
    statement: Executable = adding.on_conflict_do_update(index_elements=table.primary_key, set_=replaced).returning(
        *table.primary_key  # Only then does SQLAlchemy put many rows into one such statement.
    )
    return statement


def delete_by_key(table: Table) -> Executable:
    """A statement that deletes the row with the given primary key."""
    return table.delete().where(*(column == bindparam(column.name) for column in table.primary_key))


def _grouped(rows: Iterable[Values]) -> Iterator[Sequence[Values]]:
    group: list[Values] = []
    nbytes = 0
    for row in rows:
        group.append(row)
        nbytes += len(row.get("data", b""))
        if nbytes >= STATEMENT_BYTES:
            yield group
            group = []
            nbytes = 0
    if group:
        yield group
