"""What calls return, in the library and the client alike."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from equiquant_api.arrays import Array, Codes, Floats
from equiquant_api.checks import Channel, Record, Source
from equiquant_api.codebooks import Codebook, VectorCodebook, decode_columns, entropy_bits
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import Options
from equiquant_api.rows import RowFormat

Counts = dict[Channel, Annotated[int, Field(ge=0, lt=2**63)]]


class Learned(NamedTuple):
    """Counts of values, or of rows for a vector map. Those that are not finite, or weigh 0, are skipped."""

    learned: int
    skipped: int


class MapInfo(Record):
    """What describes a map, apart from what it has learned."""

    name: str = ""
    """Empty for a map in process."""
    options: Annotated[Options, Field(discriminator="kind")]
    """Those that the map was created with, and the defaults of the others."""
    learned: Counts
    """For each channel, the values that it has learned in the map's life. A vector map counts rows."""
    skipped: Counts
    """Likewise, those that were missing, not finite, or of weight 0."""
    remembered_names: tuple[str, ...] = ()
    """Where the options name no columns: the names in the first table that the map learned."""
    labels: dict[str, str] = Field(default_factory=dict)
    """What `set_labels` gave it."""

    @property
    def row_format(self) -> RowFormat:
        """What checks samples for this map, and puts their columns in order."""
        return RowFormat(self.options, self.remembered_names)

    @property
    def names(self) -> tuple[str, ...]:
        """The columns' names, given or remembered. Empty if there are none."""
        return self.row_format.names


@dataclass(frozen=True, eq=False)
class Quantized:
    """Codes, with the codebooks that give them their meaning."""

    codes: Codes
    """A scalar map's have the samples' shape, and a last axis of 2 if those are complex. A vector map has one a row."""
    codebooks: tuple[Codebook | None, ...]
    """One for each column of a scalar map, or None where the column is not ready. A vector map has one."""
    distances: Floats | None = None
    """From each row to its unit, if a vector map was asked for them."""
    complex: bool = False
    """Whether the samples were complex."""

    def decode(self) -> Array:
        """Give the value of each code, in the samples' shape, and NaN for -1."""
        first = self.codebooks[0]
        if isinstance(first, VectorCodebook):
            return first.decode(self.codes)
        decoded = decode_columns(self.codebooks, self.codes)
        return decoded.view(np.complex128)[..., 0] if self.complex else decoded

    def positions(self) -> Array:
        """Give each code's place on a vector map's lattice."""
        first = self.codebooks[0]
        if not isinstance(first, VectorCodebook):
            raise InvalidArgument("only a vector map's codes have lattice positions")
        return first.positions(self.codes)


class ColumnReport(Record):
    """What a scalar map knows of one column's noise and clean signal. A figure that cannot be had is None."""

    column: int
    """Its position."""
    not_ready: str | None = None
    """Why this column has no clean codebook; None when it has one."""
    noise_mean: float | None = None
    """The noise's mean."""
    noise_level: float | None = None
    """The noise's standard deviation. With a sample rate, that of the last few seconds."""
    snr_db: float | None = None
    """The clean signal's variance over the noise's, in decibels."""
    fit: float | None = None
    """The overlap, 0 to 1, between the observed distribution and the clean one convolved with the noise."""
    mutual_information: float | None = None
    """The bits that a noisy sample's observed code carries about its clean cell."""
    half_life: float | None = None
    """The observed channel's, in rows. With `auto` it is the present choice, and infinite while nothing fades."""


class Drift(Record):
    """How far one column has moved from a reference codebook. The figures are None where either side is empty."""

    column: int
    """Its position; 0 for a vector map."""
    psi: float | None = None
    """The population stability index. By custom, under 0.1 is little change and over 0.25 is much."""
    ks: float | None = None
    """The largest gap, from 0 to 1, between the two distribution functions at the reference's cuts."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Power spectral densities, scaled as by `scipy.signal.welch`: one-sided if real, and two-sided if complex."""

    frequencies: Floats
    """In hertz, ascending."""
    power: Floats
    """The noise's, in the samples' units squared per hertz."""
    signal_power: Floats
    """Likewise the signal's, over its last ten seconds or so outside pauses."""


@dataclass(frozen=True, eq=False)
class Intervals:
    """The clean thresholds, and for each the range that holds the true one with probability `confidence`."""

    thresholds: Floats
    lower: Floats
    upper: Floats
    confidence: float


@dataclass(frozen=True, eq=False)
class VectorReport:
    """How well a vector map fits its recent samples, or given ones. The arrays have the lattice's shape."""

    distortion: float
    """Mean squared distance to the nearest unit."""
    topographic_error: float
    """The share of samples whose two nearest units are not lattice neighbours."""
    entropy: float
    """Of `hit_shares`, in bits."""
    hit_shares: Floats
    """Each unit's share of the rows."""
    u_matrix: Floats
    """Each unit's mean distance to its lattice neighbours."""
    activations: Floats | None = None
    """For the rule `mer`: how often each unit is a corner of the cell that holds the sample."""
    rows: int = 0
    """How many rows were scored."""
    noise_level: float | None = None
    """The noise's standard deviation, as a root mean square over the columns."""
    snr_db: float | None = None
    """The clean signal's variance over the noise's, each summed over the columns, in decibels."""
    not_ready: str | None = None
    """Why the map has no clean codebook; None when it has one."""

    def joined(self, other: "VectorReport") -> "VectorReport":
        """The report on the samples of both, which must have been given to one state of a map."""
        rows = self.rows + other.rows
        ours = self.rows / rows
        theirs = other.rows / rows
        hit_shares = ours * self.hit_shares + theirs * other.hit_shares
        return replace(
            self,
            distortion=ours * self.distortion + theirs * other.distortion,
            topographic_error=ours * self.topographic_error + theirs * other.topographic_error,
            entropy=entropy_bits(hit_shares.ravel()),
            hit_shares=hit_shares,
            rows=rows,
        )


class Pin(Record):
    """Describes the codebooks that a server keeps under a label."""

    label: str
    source: Source
    created: datetime


class Producer(Record):
    """A name under which a server keeps a stream's position: `offset` rows, until `expires`."""

    name: str
    offset: int
    expires: datetime
