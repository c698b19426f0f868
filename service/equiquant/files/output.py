"""Files that appear whole or not at all."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from equiquant_api.errors import InvalidArgument

STANDARD = Path("-")


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` if the block succeeds, or standard output for `-`."""
    if path == STANDARD:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    target = check_target(path)
    with tempfile.TemporaryDirectory(prefix=".equiquant-", dir=target.parent) as folder:
        with (partial := Path(folder, target.name)).open("wb") as file:
            yield file
        partial.replace(target)


def check_target(path: Path) -> Path:
    """Where a file of this name would really be, if one can be put there."""
    target = path.resolve()
    if not target.parent.is_dir():
        raise InvalidArgument(f"cannot write {path}: there is no folder {path.parent}")
    if target.exists() and not target.is_file():
        raise InvalidArgument(f"cannot write {path}: it is not a regular file; name a file")
    return target
