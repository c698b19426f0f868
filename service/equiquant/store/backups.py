"""A backup is a SQLite store without journals, followed by the SHA-256 of its bytes. SQLite ignores that tail.

Backups of format 1 and a server's own file have no such tail, which shows in their length.
"""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

from equiquant.store.sql import Store
from equiquant.store.sqlite import FILE_NAME, SqliteStore
from equiquant_api.errors import Damaged
from equiquant_api.limits import MIB

SMALLEST_PAGE_BYTES = 512  # The length of a SQLite file is a multiple of this.
DIGEST_BYTES = hashlib.sha256().digest_size


class NewBackup:
    """A backup that is being written, in the temporary folder."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="equiquant-", ignore_cleanup_errors=True)
        self._path = Path(self._folder.name, FILE_NAME)
        self.store = SqliteStore(self._path, scratch=True)

    def seal(self) -> IO[bytes]:
        """End the writing, and open the whole backup."""
        self.store.close()
        digest = _digest(self._path, self._path.stat().st_size)
        with self._path.open("ab") as file:
            file.write(digest)
        return self._path.open("rb")

    def discard(self) -> None:
        self.store.close()
        self._folder.cleanup()


@contextmanager
def open_backup(path: Path) -> Iterator[Store]:
    """A SQLite store to read from. The file stays as it is: one of an earlier format is migrated in a copy."""
    if path.is_file():
        _check_seal(path)
    with closing(SqliteStore(path, existing=True)) as original:
        original.verify()
        if not original.outdated:
            yield original
            return
        with tempfile.TemporaryDirectory(prefix="equiquant-") as folder:
            original.copy_to(Path(folder, FILE_NAME))
            with closing(SqliteStore(Path(folder, FILE_NAME), scratch=True)) as migrated:
                yield migrated


def _check_seal(path: Path) -> None:
    length = path.stat().st_size - DIGEST_BYTES
    if length % SMALLEST_PAGE_BYTES == 0:
        with path.open("rb") as file:
            file.seek(length)
            if file.read() != _digest(path, length):
                raise Damaged("the backup's checksum is wrong")


def _digest(path: Path, length: int) -> bytes:
    """Of a file's first bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for start in range(0, length, MIB):
            digest.update(file.read(min(MIB, length - start)))
    return digest.digest()
