"""Turns a file of samples into a file of codes with its codebook, and back."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from equiquant.cli.codebook_file import CodebookFile, beside
from equiquant.cli.converting import Conversion, fit_for_header
from equiquant.cli.display import listed, say
from equiquant.files import open_table
from equiquant.files.dialect import Dialect
from equiquant.files.output import STANDARD, writing
from equiquant.files.writers import Form
from equiquant_api.arrays import Array
from equiquant_api.errors import InvalidArgument

if TYPE_CHECKING:  # `decode` needs no client, and does not wait for one to load.
    from equiquant_api.verbs import ScalarQuantizing, VectorQuantizing
    from equiquant_client import AnyMap, Quantized

FULL_SCALE = 2.0**31  # Of the 32-bit integers in a WAV file of codes.

Written = Literal["codes", "values", "distances"]


def quantize(job: Conversion, model: "AnyMap", view: dict[str, Any], written: Written, codebook: Path | None) -> None:
    """Quantize the whole file with the codebooks of one moment, though the map may go on learning.

    Args:
        job: The file to read, and the file to write.
        model: The map whose codebooks are used.
        view: The keywords that choose among them.
        written: What is written for each row.
        codebook: Where the codebooks go. By default they go beside codes, and nowhere otherwise.
    """
    if codebook and codebook.resolve() in (job.table.path.resolve(), job.output.resolve()):
        raise InvalidArgument(f"the codebook would replace {codebook}; give it a file of its own")
    quantizer = model.quantizer(**view)
    books = CodebookFile(quantizer.codebooks, job.form.names, model.options.complex, job.form.rate, job.form.size)
    if unready := [name for name, book in zip(books.columns, books.codebooks, strict=False) if not book]:
        say(f"These columns are not ready, and get the code -1: {listed(unready)}.")
    quantize_rows = _on_server_while_unmoved(model, view, quantizer) if books.is_vector else quantizer

    def convert(rows: Array) -> Array:
        result = quantize_rows(rows)
        if written == "distances":
            return np.asarray(np.linalg.norm(rows - result.decode(), axis=1, keepdims=True))
        return result.decode() if written == "values" else result.codes.reshape(len(rows), -1)

    header = {"codes": books.code_names, "values": job.form.names, "distances": ["distance"]}[written]
    if written != "codes" and not codebook:
        job.run(convert, header)
        return

    content = books.to_json()
    if job.output == STANDARD:
        # Codes leave as they are made, so their codebook goes first. Its name keeps it from replacing another.
        path = codebook or beside(Path(f"{model.name}-{hashlib.sha256(content).hexdigest()[:8]}"))
        with writing(path) as file:
            file.write(content)
        say(f"Wrote the codebook to {path}.")
        job.run(convert, header)
    else:
        path = codebook or beside(job.output)
        with writing(path) as file:  # It appears only if the codes do.
            file.write(content)
            job.run(convert, header)
        say(f"Wrote the codebook to {path}.")


def decode(file: Path, codebook: Path | None, dialect: Dialect, output: Path, rate: int | None) -> None:
    """Write the values of a file's codes. It needs no server."""
    if not codebook and (file == STANDARD or not beside(file).exists()):
        raise InvalidArgument(f"there is no codebook beside {file}; give the one that made the codes with --codebook")
    books = CodebookFile.read(codebook or beside(file))
    table = open_table(file, dialect, notify=say)
    if len(table.numeric) != len(books.code_names):
        raise table.fault(f"it has {len(table.numeric)} numeric columns, and the codebook {len(books.code_names)}")

    def convert(rows: Array) -> Array:
        if rows.dtype.kind == "i" and not table.rate:
            return books.decode(rows)
        if table.rate:  # Audio is read as fractions of its full scale.
            rows = rows * FULL_SCALE
        rows = np.where(np.isnan(rows), -1, rows)
        codes = rows.clip(-FULL_SCALE, FULL_SCALE).astype(np.int64)
        if (codes != rows).any():
            raise table.fault(f"{rows[codes != rows][0]} is not a code; give a file that `quantize` wrote")
        return books.decode(codes)

    form = Form(fit_for_header(books.columns), rate or books.rate or table.rate, books.size)
    Conversion(table, table.numeric, output, form).run(convert)


def _on_server_while_unmoved(
    model: "AnyMap", view: dict[str, Any], quantizer: "ScalarQuantizing | VectorQuantizing"
) -> Callable[[Array], "Quantized"]:
    """The server's search for the nearest unit is far faster than numpy's, so it serves while the units stay."""
    has_moved = False

    def quantize_rows(rows: Array) -> "Quantized":
        nonlocal has_moved
        if not has_moved:
            served = model.quantize(rows, **view)
            has_moved = served.codebooks != quantizer.codebooks
        return quantizer(rows) if has_moved else served

    return quantize_rows
