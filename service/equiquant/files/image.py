"""Images: a row for each pixel, with the values as stored. An image is decoded whole."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from equiquant.files.table import Table, pick
from equiquant_api.arrays import Array

DEEP_GREY = ("I", "F")  # How the modes start that have more than eight bits.


class Picture(Table):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        height, width, self.width = self._decode().shape
        self.size, self.numeric = (width, height), range(self.width)
        self.names = ("red", "green", "blue") if self.width == 3 else ("grey",)

    def batches(self, columns: Sequence[int]) -> Iterator[Array]:
        return self._cut(self._decode().reshape(-1, self.width), columns)

    def lessons(self, columns: Sequence[int]) -> Iterator[Array]:
        """Shuffled, or a map that adapts would remember only the bottom of the picture."""
        pixels = self._decode().reshape(-1, self.width)
        # Unlike its successor's, this generator's sequence is frozen, so any release can resume a push.
        return self._cut(np.random.RandomState(0).permutation(pixels), columns)

    def _cut(self, pixels: Array, columns: Sequence[int]) -> Iterator[Array]:
        return (pick(pixels[span], columns) for span in self._spans(len(pixels), self.width))

    def _decode(self) -> Array:
        try:
            with Image.open(self.path) as image:
                if (frames := getattr(image, "n_frames", 1)) > 1 and image.format != "MPO":
                    raise self.fault(f"it has {frames} frames; save each as an image of its own")
                ImageOps.exif_transpose(image, in_place=True)
                if image.mode.startswith(DEEP_GREY):
                    return np.atleast_3d(np.asarray(image))
                return np.atleast_3d(np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")))
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise self.fault(f"not a readable image ({error})") from None
