"""A waveform's spectra: its noise, and the signal with the noise."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from equiquant.plots.style import COLOURS
from equiquant_api.errors import NotReady
from equiquant_api.verbs import ScalarVerbs

UNDER_NOISE_DB = 10  # The axis ends this far under the noise's lowest bins, so that a filter's notch cannot stretch it.


def draw_spectra(axes: Axes, model: ScalarVerbs, column: int) -> None:
    try:
        spectrum = model.noise_spectrum(column)
    except NotReady:
        axes.text(0.5, 0.5, "Nothing has looked like noise yet.", ha="center", transform=axes.transAxes)
        axes.set_axis_off()
        return
    with np.errstate(divide="ignore"):
        noise_db, observed_db = 10 * np.log10([spectrum.power, spectrum.power + spectrum.signal_power])
    axes.plot(
        spectrum.frequencies, observed_db, color=COLOURS["observed"], linewidth=1, label="observed, outside pauses"
    )
    axes.plot(spectrum.frequencies, noise_db, color=COLOURS["noise"], linewidth=1.6, label="noise")
    if (audible := noise_db[np.isfinite(noise_db)]).size:
        axes.set_ylim(bottom=float(np.quantile(audible, 0.05)) - UNDER_NOISE_DB)
    axes.set(xlim=spectrum.frequencies[[0, -1]], ylabel="power, dB per Hz")
    axes.xaxis.set_major_formatter(EngFormatter("Hz"))
    axes.legend(frameon=False, loc="upper right", ncols=2)
    axes.spines[["top", "right"]].set_visible(False)
