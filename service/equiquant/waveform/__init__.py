"""Waveforms: columns whose rows are consecutive samples. Finds and follows their noise, and removes it.

framing, frames, segments   short-time frames, which never span two segments
tracking                    the noise of each bin, and the proof that it is noise
fine_noise, wiener          finer spectra for slow waveforms, and the long filters made from them
model                       all that a map keeps of its waveforms
denoising                   the filters, and the stream that runs them
"""

from equiquant.waveform.denoising.stream import Stream
from equiquant.waveform.framing import Framing
from equiquant.waveform.model import Knowledge, Waveforms

__all__ = ["Framing", "Knowledge", "Stream", "Waveforms"]
