"""Learns a scalar map from a Dask array or data frame: a map for each partition, then a tree of merges."""

from collections.abc import Sequence
from typing import Any

import dask
import dask.array
import dask.dataframe
import numpy as np

from equiquant.scalar import ScalarMap
from equiquant_api.checks import CHANNELS, Channel, find_columns
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import ScalarOptions
from equiquant_api.samples import Samples, as_table

Collection = Any  # A Dask array, data frame or series.

FAN_IN = 8  # The maps that one task merges, and so holds at once.


def learn(
    observed: Collection,
    noise: Collection | None = None,
    *,
    columns: int | Sequence[str] | None = None,
    **options: Any,
) -> ScalarMap:
    """The map of all partitions, computed by Dask's current scheduler. `Client.import_map` puts it on a server.

    Args:
        observed: A Dask array of shape (n,) or (n, columns), a data frame or a series.
        noise: Likewise, for the noise channel.
        columns: The names of a data frame's columns to learn, or names for an array's. By default all are learned.
        options: Those of `equiquant.ScalarMap`. Partitions have no order, so there can be no half-life.
    """
    empty = ScalarMap(columns=_columns_of(observed) if columns is None else columns, **options)
    if empty.options.half_life or empty.options.half_life_seconds:
        raise InvalidArgument("partitions are learned in no order, so nothing can fade; leave the half-life out")
    empty.merge(empty)  # Refuses a rule that cannot merge, before any work is done.

    maps = [
        dask.delayed(_learn_partition)(empty.options, partition, channel)
        for channel, data in zip(CHANNELS, (observed, noise), strict=True)
        if data is not None
        for partition in _partitions(data, empty.options)
    ]
    while len(maps) > 1:
        maps = [dask.delayed(_merge)(*maps[start : start + FAN_IN]) for start in range(0, len(maps), FAN_IN)]
    # The partitions are optimised already, and culling this many tasks would take quadratic time.
    whole: ScalarMap = maps[0].compute(optimize_graph=False)
    return whole


def _columns_of(data: Collection) -> int | list[str]:
    if isinstance(data, dask.dataframe.DataFrame):
        return [str(name) for name in data.columns]
    if isinstance(data, dask.array.Array) and data.ndim > 1:
        return int(data.shape[1])
    return 1


def _partitions(data: Collection, options: ScalarOptions) -> list[Any]:
    """Lazy blocks of whole rows. What the collection's shape and names show to be wrong is refused here."""
    if isinstance(data, dask.array.Array):
        one_row = np.ones((1, *data.shape[1:]) if data.ndim else (), data.dtype)
        as_table(one_row, options.columns, complex=options.complex)
        if data.ndim > 1:
            data = data.rechunk({1: -1})  # A block needs all the columns.
        return list(data.to_delayed().flat)
    if isinstance(data, dask.dataframe.DataFrame) and options.names:
        places = find_columns(options.names, [str(name) for name in data.columns])
        data = data[list(data.columns[list(places)])]  # So that Dask reads no other column.
    if isinstance(data, dask.dataframe.DataFrame | dask.dataframe.Series):
        return list(data.to_delayed())
    raise InvalidArgument(
        f"expected a Dask array, data frame or series, got {type(data).__name__}; in memory, use ScalarMap.update"
    )


def _learn_partition(options: ScalarOptions, samples: Samples, channel: Channel) -> ScalarMap:
    model = ScalarMap.from_options(options)
    model.update(samples, channel)
    return model


def _merge(*parts: ScalarMap) -> ScalarMap:
    """Into a new map: Dask may run a task again, so its inputs must not change."""
    whole = ScalarMap.from_options(parts[0].options)
    for part in parts:
        whole.merge(part)
    return whole
