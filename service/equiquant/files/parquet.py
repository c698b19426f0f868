"""Parquet: one file, or a folder of them as Spark, Dask and Arrow write it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from equiquant.files.dates import seconds_of, seconds_of_array
from equiquant.files.table import Request, Table, batch_rows
from equiquant_api.arrays import Array
from equiquant_api.limits import MIB

UNNAMED_INDEX = "__index_level_"
BUFFER_BYTES = MIB // 16  # For each column that is read.


class Parquet(Table):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        if self.path.is_dir():
            self.sources = self._parts()
        schemas = []
        self._rows = 0
        for source in self.sources:
            with self._open(source) as file:
                schemas.append(file.schema_arrow)
                self._rows += file.metadata.num_rows
        self._schema = self._unify(schemas)
        self.names = self._schema.names
        self.width = len(self.names)
        index = (schemas[0].pandas_metadata or {}).get("index_columns", [])
        for column, field in enumerate(self._schema):
            if field.name in index or field.name.startswith(UNNAMED_INDEX):
                self.left_out[column] = "the index"
            elif not _is_number(field.type):
                self.left_out[column] = str(field.type)

    def batches(self, columns: Sequence[int]) -> Iterator[Array]:
        fields = [self._schema.field(column) for column in columns]
        time_name = None if self.time_column is None else self.names[self.time_column]
        for field in fields:
            if self.names.count(field.name) > 1:
                raise self.fault(f"several columns are named {field.name!r}; rename them, or choose with --column")
            if field.name != time_name and not (_is_number(field.type) or field.type == pa.bool_()):
                raise self.fault(f"column {field.name!r} holds {field.type}, not numbers")
        names = [field.name for field in fields]
        is_single = time_name not in names and all(field.type == pa.float32() for field in fields)
        float_type = pa.float32() if is_single else pa.float64()
        rows_read = 0
        for source in self.sources:
            with self._open(source) as file:
                if absent := set(names) - set(file.schema_arrow.names):
                    raise self.fault(f"{source.name} has no column {min(absent)!r}; choose with --column")
                for batch in file.iter_batches(batch_rows(len(columns)), columns=names):
                    rows_read += len(batch)
                    self.share_read = rows_read / self._rows
                    floats = [
                        self._seconds(batch[name]) if name == time_name else _as_float(batch[name], float_type)
                        for name in names
                    ]
                    yield pa.RecordBatch.from_arrays(floats, names).to_tensor(null_to_nan=True).to_numpy()

    def _time_texts(self, column: int) -> Iterator[Sequence[str]] | None:
        field = self._schema.field(column)
        if pa.types.is_timestamp(field.type) or pa.types.is_date(field.type):
            return None
        if pa.types.is_nested(field.type):
            raise self.fault(f"column {field.name!r} holds {field.type}, not times")

        def texts() -> Iterator[Sequence[str]]:
            for source in self.sources:
                with self._open(source) as file:
                    for batch in file.iter_batches(columns=[field.name]):
                        if batch.num_columns:  # `batches` names a file that lacks it.
                            yield batch[0].cast(pa.string()).drop_null().to_pylist()

        return texts()

    def _seconds(self, times: pa.Array) -> pa.Array:
        seconds = seconds_of_array(times, self.time_format)
        if seconds is None:
            cells = times.cast(pa.string()).drop_null().to_pylist()
            wrong = next(cell for cell in cells if seconds_of(cell, self.time_format) is None)
            raise self.fault(f"{wrong!r:.60} is not a time in the format {self.time_format}; mend it")
        return pa.array(seconds)

    def _parts(self) -> list[Path]:
        """The folder's files, with part-2 before part-10. A writer's own notes start with _ or a dot."""
        files = [path.relative_to(self.path) for path in self.path.rglob("*") if path.is_file()]
        parts = [path for path in files if not any(name.startswith(("_", ".")) for name in path.parts)]
        if not parts:
            raise self.fault("it is a folder with no Parquet files; name the files to read")
        for part in parts:
            if part.suffix.lower() not in ("", ".parquet", ".parq", ".pq"):
                raise self.fault(f"it is a folder, and {part} in it is not Parquet; name the files to read")
        keys = {name.partition("=")[0] for part in parts for name in part.parent.parts if "=" in name}
        if keys:
            self.notify(f"leaving out {', '.join(sorted(keys))}, by which the folder is divided.")
        return [self.path / part for part in sorted(parts, key=_natural_order)]

    def _unify(self, schemas: Sequence[pa.Schema]) -> pa.Schema:
        if len(schemas) == 1:
            return schemas[0]
        try:
            return pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise self.fault(f"its files disagree about a column ({error})") from None

    @contextmanager
    def _open(self, source: Path) -> Iterator[parquet.ParquetFile]:
        try:
            with pa.OSFile(str(source)) as raw:
                # Without these two options a whole row group is read at once.
                yield parquet.ParquetFile(raw, buffer_size=BUFFER_BYTES, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            which = "" if source == self.path else f"{source.name} is "
            raise self.fault(f"{which}not a whole Parquet file ({error})") from None


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _as_float(values: pa.Array, float_type: pa.DataType) -> pa.Array:
    if pa.types.is_decimal(values.type):
        # Arrow's own cast multiplies by a power of ten, and so turns 0.35 into 0.35000000000000003.
        values = values.cast(pa.string())
    return values.cast(float_type, safe=False)


def _natural_order(path: Path) -> list[tuple[str, int]]:
    return [(text, int(digits or 0)) for text, digits in re.findall(r"(\D*)(\d*)", str(path))]
