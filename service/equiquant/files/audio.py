"""Recordings: a column for each audio channel, with full scale at 1."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import soundfile

from equiquant.files.riff import Tail, unlisted_samples_start
from equiquant.files.table import Request, Table, batch_rows, pick
from equiquant_api.arrays import Array

WIDER_THAN_FLOAT32 = {"PCM_32", "DOUBLE", "ALAC_32"}


class _Forwards(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after every read where it can, which fails at the end of a FLAC that states no length."""

    def seekable(self) -> bool:
        return False


class Audio(Table):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._samples_start = unlisted_samples_start(self.path)
        with self._open() as sound:
            self.width = sound.channels
            self.rate = sound.samplerate
        if self._samples_start:
            self.reading = "to the end"
            self.notify("its header gives too short a length, so it is read to its end.")

    def batches(self, columns: Sequence[int]) -> Iterator[Array]:
        with self._open() as sound:
            dtype = "float64" if sound.subtype in WIDER_THAN_FLOAT32 else "float32"
            rows_read = 0
            while len(rows := sound.read(batch_rows(self.width), dtype, always_2d=True)):
                rows_read += len(rows)
                self.share_read = rows_read / sound.frames
                yield pick(rows, columns)

    @contextmanager
    def _open(self) -> Iterator[soundfile.SoundFile]:
        try:
            with ExitStack() as stack:
                sound = stack.enter_context(_Forwards(self.path))
                if self._samples_start:
                    tail = stack.enter_context(Tail(self.path, self._samples_start))
                    sound = stack.enter_context(self._as_raw(tail, sound))
                yield sound
        except soundfile.LibsndfileError as error:
            raise self.fault(f"not a whole recording ({error.error_string})") from None

    def _as_raw(self, samples: Tail, header: soundfile.SoundFile) -> soundfile.SoundFile:
        if not soundfile.check_format("RAW", header.subtype):
            raise self.fault(f"its header gives too short a length, without which {header.subtype} cannot be read")
        return _Forwards(samples, "r", header.samplerate, header.channels, header.subtype, "LITTLE", "RAW")
