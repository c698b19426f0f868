"""The options that a map is created with, and keeps for life."""

import math
from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator, model_validator

from equiquant_api.checks import Record, check_limit
from equiquant_api.codebooks import Metric
from equiquant_api.limits import MAX_COLUMN_NAME, MAX_COLUMNS, MAX_DIM, MAX_LEVELS, MAX_SAMPLE_RATE, MAX_UNITS

Topology = Literal["rectangular", "hexagonal"]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Bound = Annotated[float, Field(allow_inf_nan=False)] | None
ColumnName = Annotated[str, Field(min_length=1, max_length=MAX_COLUMN_NAME)]


class ScalarOptions(Record):
    """See `equiquant.ScalarMap`. A list given as `columns` is kept as a count and `names`."""

    kind: Literal["scalar"] = "scalar"
    levels: Annotated[int, Field(ge=2)] = 32
    columns: Count = 1
    names: tuple[ColumnName, ...] = ()
    half_life: Positive | Literal["auto"] | None = None
    half_life_seconds: Positive | None = None
    rule: str = "mer"
    learning_rate: Positive | None = None
    complex: bool = False
    clean_bounds: tuple[Bound, Bound] = (None, None)
    sample_rate: Annotated[Positive, Field(le=MAX_SAMPLE_RATE)] | None = None
    rate_is_from_file: bool = False
    """Whether `equiquant push` took the rate from a file, so that nobody chose it."""

    @model_validator(mode="before")
    @classmethod
    def _split_names(cls, fields: Any) -> Any:
        """Users give `columns` as a count or as names."""
        columns = fields.get("columns") if isinstance(fields, dict) else None
        if _is_list(columns):
            return {**fields, "columns": len(columns), "names": tuple(columns)}  # type: ignore[arg-type]
        return fields

    @field_validator("half_life", mode="wrap")
    @classmethod
    def _number_or_auto(cls, half_life: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """One error in place of one for each member of the union."""
        try:
            return validate(half_life)
        except ValidationError:
            raise ValueError("must be a finite number of rows greater than 0, or 'auto'") from None

    @field_validator("clean_bounds", mode="before")
    @classmethod
    def _open_bounds(cls, bounds: Any) -> Any:
        """An infinite bound is no bound, and JSON has no infinity."""
        match bounds:
            case None:
                return None, None
            case (low, high):
                return None if low == -math.inf else low, None if high == math.inf else high
        return bounds

    @model_validator(mode="after")
    def _agree(self) -> Self:
        check_limit("levels", self.levels, MAX_LEVELS)
        check_limit("columns", self.columns, MAX_COLUMNS)
        low, high = self.clean_bounds
        _check_names(self.names, self.columns)
        if self.half_life and self.half_life_seconds:
            raise ValueError("give a half-life in rows or in seconds, not both")
        if low is not None and high is not None and low >= high:
            raise ValueError(f"the lower clean bound must be below the upper, got {low} and {high}")
        return self

    @property
    def width(self) -> int:
        """The values in a row."""
        return self.columns


class VectorOptions(Record):
    """See `equiquant.VectorMap`. The rule itself checks `rule_options`, and fills in their defaults."""

    kind: Literal["vector"] = "vector"
    dim: Count
    names: tuple[ColumnName, ...] = ()
    shape: tuple[Count, ...] = Field(default=(16, 16), min_length=1, max_length=3)
    rule: str = "dsom"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    rule_options: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _take_names(cls, fields: Any) -> Any:
        """Users give the names as `columns`, as for a scalar map, and may then leave `dim` out."""
        if not isinstance(fields, dict) or "columns" not in fields:
            return fields
        fields = dict(fields)
        columns = fields.pop("columns")
        if columns is None:
            return fields
        if not _is_list(columns):
            raise ValueError(f"columns must be a list of names, got {columns!r:.80}; their number is dim")
        dim = len(columns) if fields.get("dim") is None else fields["dim"]
        return fields | {"dim": dim, "names": tuple(columns)}

    @model_validator(mode="after")
    def _agree(self) -> Self:
        _check_names(self.names, self.dim)
        check_limit("dim", self.dim, MAX_DIM)
        check_limit("units", self.units, MAX_UNITS)
        return self

    @property
    def units(self) -> int:
        return math.prod(self.shape)

    @property
    def width(self) -> int:
        """The values in a row."""
        return self.dim

    @property
    def metric(self) -> Metric:
        """How rows are compared with units. It is an option of most rules."""
        return cast(Metric, self.rule_options.get("metric", "euclidean"))

    @property
    def topology(self) -> Topology:
        """How the lattice is laid out. It is an option of `som` and `dsom`."""
        return cast(Topology, self.rule_options.get("topology", "rectangular"))

    @property
    def complex(self) -> bool:
        """A vector map's rows are always real."""
        return False


Options = ScalarOptions | VectorOptions


def satisfies(existing: Options, wanted: Options) -> bool:
    """Whether a map that exists will do for someone who wants these options."""
    if existing.kind == "vector" or wanted.kind == "vector":
        return existing == wanted
    unchosen = {"rate_is_from_file"}
    if existing.rate_is_from_file and wanted.sample_rate is None:
        unchosen.add("sample_rate")
    return existing.model_dump(exclude=unchosen) == wanted.model_dump(exclude=unchosen)


def _is_list(columns: object) -> bool:
    return hasattr(columns, "__len__") and not isinstance(columns, str | bytes)


def _check_names(names: tuple[str, ...], width: int) -> None:
    if names and not len(set(names)) == len(names) == width:
        raise ValueError("each column needs a name of its own")
