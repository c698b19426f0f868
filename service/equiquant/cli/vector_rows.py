"""A vector map's report, and rows drawn from it, on the command line."""

from collections.abc import Iterator
from functools import reduce
from pathlib import Path

import numpy as np

from equiquant.cli.columns import labels
from equiquant.cli.converting import fit_for_header
from equiquant.cli.display import counted, print_json, print_table, say
from equiquant.cli.file_columns import describe, matching_columns
from equiquant.files import open_table
from equiquant.files.dialect import Dialect
from equiquant.files.output import STANDARD
from equiquant.files.writers import Form, write_rows
from equiquant_api.checks import Source
from equiquant_api.results import VectorReport
from equiquant_client import RemoteVectorMap

FIGURES = ("distortion", "topographic_error", "entropy", "rows", "noise_level", "snr_db")


def print_report(report: VectorReport, json: bool) -> None:
    if json:
        return print_json(report)
    if (
        report.not_ready and report.noise_level is not None
    ):  # Most maps are never given noise, and want no clean source.
        say(f"There is no clean codebook: {report.not_ready}")
    return print_table(FIGURES, [[getattr(report, figure) for figure in FIGURES]])


def report_on_file(model: RemoteVectorMap, source: Source, file: Path, dialect: Dialect) -> VectorReport:
    table = open_table(file, dialect, model.row_format.names, say)
    columns = matching_columns(table, (), model.row_format)
    say(f"{table}: {describe(table, columns)}.")

    def reports() -> Iterator[VectorReport]:
        scored = False
        for rows in table.batches(columns):
            if np.isfinite(rows).all(axis=1).any():
                scored = True
                yield model.report(source, rows)
        if not scored:
            raise table.fault("it has no row without missing values")

    return reduce(VectorReport.joined, reports())


def write_sample(model: RemoteVectorMap, count: int, source: Source, seed: int | None, output: Path) -> None:
    write_rows(output, Form(fit_for_header(labels(model))), [model.sample(count, source, seed)])
    if output != STANDARD:
        say(f"Wrote {counted(count, 'row')} to {output}.")
