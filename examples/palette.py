"""Reduce a photograph to 32 colours through a running server.

python examples/palette.py photograph.png reduced.png
"""

import sys
import uuid

import numpy as np
from PIL import Image

from equiquant_client import Client

COLOURS = 32


def reduce_colours(client, image):
    pixels = np.asarray(image.convert("RGB")).reshape(-1, 3)
    palette = client.create_vector(f"palette-{uuid.uuid4().hex}", dim=3, shape=(COLOURS,), rule="kmeans")
    try:
        # One pass is enough if the pixels are shuffled. In scan order the first rows would choose the colours.
        palette.update(np.random.default_rng(0).permutation(pixels))
        result = palette.quantize(pixels, distances=True)
    finally:
        client.delete(palette.name)
    reduced = Image.fromarray(result.codes.astype(np.uint8).reshape(image.height, image.width))
    reduced.putpalette(result.codebooks[0].values.round().astype(np.uint8).tobytes())
    return reduced, np.sqrt(np.mean(result.distances**2) / 3)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with Client() as client, Image.open(sys.argv[1]) as photograph:
        reduced, error = reduce_colours(client, photograph)
    reduced.save(sys.argv[2])
    print(f"{COLOURS} colours, with an RMS error of {error:.1f} out of 255 in each of red, green and blue")
