"""The tables. A change here needs a new `VERSION`, and a step at the end of `migrations.STEPS`."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

VERSION = 2

# Names sort by their bytes in both databases, whatever PostgreSQL's locale.
Name = Text().with_variant(Text(collation="C"), "postgresql")

metadata = MetaData()


def _map_uid() -> Column[str]:
    return Column("map_uid", Name, ForeignKey("equiquant_maps.uid", ondelete="CASCADE"), primary_key=True)


def _position() -> list[Column[Any]]:
    """The columns of a stream's position."""
    return [
        Column("token", Text, nullable=False),
        Column("expires_at", Double, nullable=False, index=True),
        Column("offset", BigInteger, nullable=False),
        Column("learned", BigInteger, nullable=False),
        Column("skipped", BigInteger, nullable=False),
    ]


formats = Table("equiquant_format", metadata, Column("version", Integer, nullable=False))

maps = Table(
    "equiquant_maps",
    metadata,
    Column("uid", Name, primary_key=True),
    Column("name", Name, nullable=False, unique=True),
    Column("info", Text, nullable=False),
    Column("epoch", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("observed_at", Double),
    Column("noise_at", Double),
)

# Apart from `maps`, so that taking or listing a map touches no large value. A snapshot is cut into pieces, since both
# databases and their drivers copy a value several times on its way.
snapshots = Table(
    "equiquant_snapshots",
    metadata,
    _map_uid(),
    Column("piece", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# What a map has learned since its snapshot: a row for each commit.
journal = Table(
    "equiquant_journal",
    metadata,
    _map_uid(),
    Column("revision", BigInteger, primary_key=True),
    Column("written_at", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

producers = Table(
    "equiquant_producers",
    metadata,
    _map_uid(),
    Column("name", Name, primary_key=True),
    *_position(),
    sqlite_with_rowid=False,
)

files = Table(
    "equiquant_files",
    metadata,
    _map_uid(),
    Column("channel", Name, primary_key=True),
    Column("id", Name, primary_key=True),
    *_position(),
    Column("begun", Text, nullable=False),
    Column("stopped", Text, nullable=False),
    Column("finished", Text, nullable=False),
    sqlite_with_rowid=False,
)

pins = Table(
    "equiquant_pins",
    metadata,
    _map_uid(),
    Column("label", Name, primary_key=True),
    Column("uid", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),
)
