"""Serves the `push` of release 0.1.0, which knows a file only by notes in producers' names.

Its calls about those producers act on the file's record, so command lines of any release see each other's pushes.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from google.protobuf.timestamp_pb2 import Timestamp

from equiquant.server.registry import FileKey, FileNote, FileRow, LiveMap, Opening, file_note
from equiquant_api.wire.v1.ingest_pb2 import Producer

FIELDS = {"begun": "begun", "stopped": "stopped", "done": "finished"}  # The record's field for each kind of note.


def as_producers(prefix: str, record: FileRow) -> list[Producer]:
    """The notes that stand for a record, in order of name."""
    digests = {kind: getattr(record, field) for kind, field in FIELDS.items()}
    offsets = {f"{kind}.{digest}": 0 for kind, digest in digests.items() if digest}
    if record.token:
        offsets["rows"] = record.offset
    expiry = Timestamp(seconds=int(record.expires_at))
    return [Producer(name=prefix + ending, offset=offsets[ending], expire_time=expiry) for ending in sorted(offsets)]


async def redirect(live: LiveMap, opening: Opening) -> Opening:
    """The stream of `rows` becomes the file's. Any other note is written by opening a stream that sends nothing."""
    note = file_note(opening.producer or "")
    if note is None:
        return opening
    if note.kind == "rows":
        return opening._replace(producer=None, file=note.file)
    writers: dict[str, Callable[[FileKey, str], Awaitable[None]]] = {
        "begun": live.files.begin,
        "stopped": live.files.stop,
        "done": live.files.finish,
    }
    await live.once(opening.token, partial(writers[note.kind], note.file, note.digest))
    return opening._replace(producer=None)


async def delete(live: LiveMap, note: FileNote) -> None:
    """Deleting `rows` starts the file again. Deleting a note that a newer one has replaced changes nothing."""
    if note.kind == "rows":
        await live.files.rewind(note.file)
    else:
        await live.files.erase(note.file, FIELDS[note.kind], note.digest)
