"""Denoises a file, and tells of any column for which that did nothing."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from equiquant.cli.converting import Conversion
from equiquant.cli.display import how_to_give_noise, listed, say
from equiquant.cli.file_columns import check_rate
from equiquant_api.arrays import Array
from equiquant_client import AnyMap, RemoteScalarMap


def denoise(job: Conversion, model: AnyMap) -> None:
    """A scalar map gives back a waveform whose noise it does not know, and NaN for a column that is not ready."""
    if not isinstance(model, RemoteScalarMap):
        job.run(model.denoise)
        return
    is_waveform = bool(model.options.sample_rate)
    if is_waveform:
        check_rate(job.table, job.columns, model.options)
    convert = model.denoise_stream if is_waveform else partial(map, model.denoise)
    noisy = _Tally(model.options.columns)
    clean = _Tally(model.options.columns)
    job.run_stream(lambda batches: clean.passing(convert(noisy.passing(batches))))
    is_affected = clean.checksums == noisy.checksums if is_waveform else ~clean.has_numbers
    _explain(job, model, np.flatnonzero(noisy.has_numbers & is_affected).tolist())


class _Tally:
    """Enough of each column to compare two streams, without keeping the rows by which one lags."""

    def __init__(self, columns: int) -> None:
        self.has_numbers = np.zeros(columns, np.bool_)
        self.checksums = np.zeros(columns, np.uint64)
        """The sum of the finite values' bits. It wraps, and so does not depend on where batches are cut."""

    def passing(self, batches: Iterator[Array]) -> Iterator[Array]:
        for rows in batches:
            for part in (rows.real, rows.imag) if rows.dtype.kind == "c" else (rows,):
                columns = np.ascontiguousarray(part.reshape(-1, len(self.checksums)).T, np.float64)
                is_finite = np.isfinite(columns)
                self.has_numbers |= is_finite.any(axis=1)
                self.checksums += columns.view(np.uint64).sum(axis=1, where=is_finite)
            yield rows


def _explain(job: Conversion, model: RemoteScalarMap, columns: list[int]) -> None:
    """Name the columns, and give the first one's reason."""
    if not columns:
        return
    report = model.report(columns[0])
    if model.options.sample_rate:
        outcome = "Nothing was removed from"
        reason = "no pause has been found" if report.noise_mean is None else "no noise has been found"
    else:
        outcome = "Only NaN was written for"
        reason = report.not_ready or "it could not be denoised"
    names = listed([job.form.names[column] for column in columns])
    say(f"{outcome} {names}: {'in the first, ' if len(columns) > 1 else ''}{reason}.")
    if report.noise_mean is None:
        say(how_to_give_noise(model.name))
