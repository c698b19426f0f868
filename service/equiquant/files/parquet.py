"""Parquet tables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from equiquant.files.table import Table, batch_rows
from equiquant_api.arrays import Array
from equiquant_api.limits import MIB

PANDAS_INDEX = "__index_level_"


class Parquet(Table):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._open() as file:
            self._schema, self._rows = file.schema_arrow, file.metadata.num_rows
        self.names, self.width = self._schema.names, len(self._schema)
        self.numeric = [
            column
            for column, field in enumerate(self._schema)
            if _is_number(field.type) and not field.name.startswith(PANDAS_INDEX)
        ]

    def batches(self, columns: Sequence[int]) -> Iterator[Array]:
        fields = [self._schema.field(column) for column in columns]
        for field in fields:
            if not (_is_number(field.type) or field.type == pa.bool_()):
                raise self.fault(f"column {field.name!r} holds {field.type}, not numbers")
        single = all(field.type == pa.float32() for field in fields)
        floats = pa.schema((field.name, pa.float32() if single else pa.float64()) for field in fields)
        read = 0
        with self._open() as file:
            for batch in file.iter_batches(batch_rows(len(columns)), columns=floats.names):
                read += len(batch)
                self.share_read = read / self._rows
                yield batch.select(floats.names).cast(floats, safe=False).to_tensor(null_to_nan=True).to_numpy()

    @contextmanager
    def _open(self) -> Iterator[parquet.ParquetFile]:
        try:
            # Without these two options a whole row group is read at once.
            with pa.OSFile(str(self.path)) as raw:
                yield parquet.ParquetFile(raw, buffer_size=MIB // 16, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise self.fault(f"not a whole Parquet file ({error})") from None


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))
