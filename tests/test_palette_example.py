import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from tests.data import recordings
from tests.servers import CLEAN_ENVIRONMENT

EXAMPLE = Path(__file__).parents[1] / "examples" / "palette.py"


def test_the_palette_beats_a_median_cut(server, tmp_path):
    source, target = recordings("photos/*.png")[-1], tmp_path / "reduced.png"
    environment = CLEAN_ENVIRONMENT | {"EQUIQUANT_SERVER": server.address}
    subprocess.run([sys.executable, EXAMPLE, source, target], env=environment, check=True)
    original, reduced = Image.open(source).convert("RGB"), Image.open(target)

    def error(image):
        return np.mean((np.asarray(image.convert("RGB"), float) - np.asarray(original)) ** 2)

    assert len(reduced.getcolors()) == 32
    assert error(reduced) < error(original.quantize(32, dither=Image.Dither.NONE))
