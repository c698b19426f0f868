"""WAV files whose header gives too short a length: a recorder was stopped, wrote to a pipe, or passed 4 GB."""

import io
import os
import struct
from pathlib import Path

CHUNK_HEADER = struct.Struct("<4sI")  # A name, and the length of what follows.
FIRST_CHUNK = 12  # After "RIFF", a length and "WAVE".
TAGS = (b"ID3", b"TAG", b"APETAGEX")  # Taggers append these without a chunk around them.
LOOK_AHEAD = 64  # Fewer bytes than these after the stated end are padding.
SECTOR = 4096  # So are zeros that fill up a sector.


def unlisted_samples_start(path: Path) -> int | None:
    """Where the samples start, if they go on past their stated length. None for any other file."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(FIRST_CHUNK)
        if not (start.startswith(b"RIFF") and start.endswith(b"WAVE")):
            return None
        while len(header := file.read(CHUNK_HEADER.size)) == CHUNK_HEADER.size:
            name, length = CHUNK_HEADER.unpack(header)
            content = file.tell()
            end = content + length
            if name == b"data":
                file.seek(end)
                return content if _are_samples(file.read(LOOK_AHEAD), size - end, length) else None
            file.seek(end + length % 2)  # Chunks start at even positions.
    return None


def _are_samples(following: bytes, bytes_left: int, stated_length: int) -> bool:
    """Whether the bytes after the stated end are more samples, and not a chunk, a tag or padding."""
    # Not every writer pads a chunk of odd length.
    if any(_starts_chunk(following[padding:], bytes_left) for padding in {0, stated_length % 2}):
        return False
    if stated_length == 0:
        return bytes_left > 0
    is_padding = bytes_left < LOOK_AHEAD or (not any(following) and bytes_left < SECTOR)
    return not is_padding


def _starts_chunk(following: bytes, bytes_left: int) -> bool:
    if following.startswith(TAGS):
        return True
    if len(following) < CHUNK_HEADER.size:
        return False
    name, length = CHUNK_HEADER.unpack_from(following)
    is_cut_short = name == b"LIST"  # Too common a name to be chance, whatever its length.
    return bool(name.replace(b"_", b"").rstrip().isalnum() and (length <= bytes_left or is_cut_short))


class Tail(io.FileIO):
    """A file that seems to begin at `start`."""

    def __init__(self, path: Path, start: int) -> None:
        super().__init__(path)
        self._start = start
        self.seek(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return super().seek(offset + self._start if whence == os.SEEK_SET else offset, whence) - self._start

    def tell(self) -> int:
        return super().tell() - self._start
