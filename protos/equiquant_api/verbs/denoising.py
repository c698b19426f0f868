"""What `denoise_stream` is made of, in process and on a server."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from equiquant_api.arrays import Array
from equiquant_api.samples import Samples


class Denoising(Protocol):
    """One stream of rows on its way through a denoiser."""

    def push(self, samples: Samples) -> Array:
        """Take the next rows, and give the clean rows that they complete. Those may be fewer, or none."""

    def finish(self) -> Array:
        """Give the rest of the clean rows."""


def clean_pieces(denoising: Denoising, chunks: Iterable[Samples]) -> Iterator[Array]:
    """The clean rows, each as soon as it is complete. No piece is empty."""
    for chunk in chunks:
        piece = denoising.push(chunk)
        if len(piece):
            yield piece
    rest = denoising.finish()
    if len(rest):
        yield rest
