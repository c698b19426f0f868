"""Reads the producers' names in which the `push` of release 0.1.0 notes how far a file has come.

They start with `file.CHANNEL.NAME.ID.`, and end in:

    rows             whose offset is the number of rows that are stored
    begun.CONTENT    a push of this content has begun
    stopped.DIGEST   a bad row stopped it
    done.CONTENT     it has finished

Stores of format 1 hold such producers, and that release's command line still asks for them.
"""

import re
from typing import NamedTuple

from equiquant.store.records import FileKey

DIGEST = "[0-9a-f]{20}"
PREFIX = re.compile(rf"file\.(?P<channel>observed|noise)\.[A-Za-z0-9_-]{{1,40}}\.(?P<id>{DIGEST})\.")
ENDING = re.compile(rf"rows|(begun|stopped|done)\.{DIGEST}")


class FileNote(NamedTuple):
    file: FileKey
    kind: str
    """`rows`, `begun`, `stopped` or `done`."""
    digest: str


def file_with_prefix(prefix: str) -> FileKey | None:
    """The file whose notes all start so, if there is one."""
    found = PREFIX.fullmatch(prefix)
    return FileKey(found["channel"], found["id"]) if found else None


def file_note(producer: str) -> FileNote | None:
    """What a producer's name says of a file. None for an ordinary producer."""
    found = PREFIX.match(producer)
    if not found or not ENDING.fullmatch(producer, found.end()):
        return None
    kind, _, digest = producer[found.end() :].partition(".")
    return FileNote(FileKey(found["channel"], found["id"]), kind, digest)
