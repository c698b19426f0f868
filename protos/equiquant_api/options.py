"""The options that a map is created with, and keeps for life."""

import math
from numbers import Integral
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from equiquant_api.checks import Record, check_limit, check_timestamp, find_columns
from equiquant_api.errors import InvalidArgument
from equiquant_api.limits import MAX_COLUMN_NAME, MAX_COLUMNS, MAX_DIM, MAX_LEVELS, MAX_UNITS

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Bound = Annotated[float, Field(allow_inf_nan=False)] | None


class ScalarOptions(Record):
    """See `equiquant.ScalarMap`. A list given as `columns` is kept as a count and `names`."""

    kind: Literal["scalar"] = "scalar"
    levels: Annotated[int, Field(ge=2)] = 32
    columns: Count = 1
    names: tuple[Annotated[str, Field(min_length=1, max_length=MAX_COLUMN_NAME)], ...] = ()
    half_life: Positive | None = None
    half_life_seconds: Positive | None = None
    rule: str = "mer"
    learning_rate: Positive | None = None
    complex: bool = False
    clean_bounds: tuple[Bound, Bound] = (None, None)

    @model_validator(mode="before")
    @classmethod
    def _split_names(cls, fields: Any) -> Any:
        columns = fields.get("columns") if isinstance(fields, dict) else None
        if hasattr(columns, "__len__") and not isinstance(columns, str | bytes):
            return {**fields, "columns": len(columns), "names": tuple(columns)}  # type: ignore[arg-type]
        return fields

    @field_validator("clean_bounds", mode="before")
    @classmethod
    def _open_bounds(cls, bounds: Any) -> Any:
        match (None, None) if bounds is None else bounds:
            case (low, high):
                return None if low == -math.inf else low, None if high == math.inf else high
        return bounds

    @model_validator(mode="after")
    def _agree(self) -> Self:
        check_limit("levels", self.levels, MAX_LEVELS)
        check_limit("columns", self.columns, MAX_COLUMNS)
        low, high = self.clean_bounds
        if self.names and not len(set(self.names)) == len(self.names) == self.columns:
            raise ValueError("each column needs a name of its own")
        if self.half_life and self.half_life_seconds:
            raise ValueError("give half_life or half_life_seconds, not both")
        if low is not None and high is not None and low >= high:
            raise ValueError(f"clean_bounds must be (low, high) with low below high, got {self.clean_bounds}")
        return self

    def column_index(self, column: int | str) -> int:
        """The position of a column that is given by name or by position."""
        if isinstance(column, str) and self.names:
            return find_columns([column], self.names)[0]
        if isinstance(column, Integral) and 0 <= int(column) < self.columns:
            return int(column)
        raise InvalidArgument(f"no column {column!r:.80}: this map's are numbered 0 to {self.columns - 1}")


class VectorOptions(Record):
    """See `equiquant.VectorMap`. The rule itself checks `rule_options`, and fills in their defaults."""

    kind: Literal["vector"] = "vector"
    dim: Count
    shape: tuple[Count, ...] = Field(default=(16, 16), min_length=1, max_length=3)
    rule: str = "dsom"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    rule_options: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        check_limit("dim", self.dim, MAX_DIM)
        check_limit("units", self.units, MAX_UNITS)
        return self

    @property
    def units(self) -> int:
        return math.prod(self.shape)


Options = ScalarOptions | VectorOptions


def batch_time(options: Options, timestamp: float | None) -> float | None:
    """The time by which a batch fades, or None for a map that keeps no clock."""
    if options.kind == "scalar" and options.half_life_seconds:
        return check_timestamp(timestamp)
    if timestamp is not None:
        raise InvalidArgument("this map keeps no clock: leave timestamp out, or create it with half_life_seconds")
    return None
