"""The worked examples, on real recordings."""

import numpy as np
import soundfile

from examples import cytometry, speech_spectrum
from tests.data import recordings


def test_speech_is_denoised_better_than_by_a_wiener_filter(tmp_path):
    speech, noise = recordings("speech/*.wav")[0], recordings("room_noise/doing_the_dishes.wav")[0]
    gains = speech_spectrum.main([str(speech), str(noise), "--output", str(tmp_path / "cleaned.wav")])
    assert gains["equiquant"] > gains["Wiener filter"] + 1
    assert soundfile.info(tmp_path / "cleaned.wav").frames == soundfile.info(speech).frames


def test_the_stain_rises_with_the_dose(tmp_path):
    paths = recordings("cytometry/no_gfp.csv") + recordings("cytometry/dapg*.csv")
    models = cytometry.main([*map(str, paths), "--plot", str(tmp_path / "stain.png")])
    by_dose = sorted(models, key=lambda name: float(name.removeprefix("dapg_").removesuffix("uM")))
    medians = [models[name].quantiles(0.5, "clean") for name in by_dose]
    assert 0 <= medians[0] < 1
    assert (np.diff(medians) > 0).all()
    assert (tmp_path / "stain.png").stat().st_size
