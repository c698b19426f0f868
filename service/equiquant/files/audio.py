"""Recordings: a column for each audio channel, with full scale at 1."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import soundfile

from equiquant.files.table import Table, batch_rows, pick
from equiquant_api.arrays import Array

WIDER_THAN_FLOAT32 = {"PCM_32", "DOUBLE", "ALAC_32"}


class Audio(Table):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._open() as file:
            self.width, self.rate, self.numeric = file.channels, file.samplerate, range(file.channels)

    def batches(self, columns: Sequence[int]) -> Iterator[Array]:
        with self._open() as file:
            dtype, read = "float64" if file.subtype in WIDER_THAN_FLOAT32 else "float32", 0
            while len(rows := file.read(batch_rows(self.width), dtype, always_2d=True)):
                read += len(rows)
                self.share_read = read / file.frames
                yield pick(rows, columns)

    @contextmanager
    def _open(self) -> Iterator[soundfile.SoundFile]:
        try:
            with soundfile.SoundFile(self.path) as file:
                yield file
        except soundfile.LibsndfileError as error:
            raise self.fault(f"not a whole recording ({error.error_string})") from None
