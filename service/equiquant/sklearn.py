"""Maps as scikit-learn transformers. They need the extra: in the checkout, `pip install ".[sklearn]"`."""

import math
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from equiquant.scalar import ScalarMap
from equiquant.vector import VectorMap
from equiquant_api.arrays import Array, Codes, Floats
from equiquant_api.checks import OBJECTIVES, Objective, check_choice
from equiquant_api.errors import InvalidArgument

# By default `VectorQuantizer.fit` passes over a small table until the rule has had this many rows for each unit.
ROWS_PER_UNIT = 256
SHUFFLED_ROWS = 1 << 16  # Shuffled rows are copied this many at a time, so that the table is never copied whole.
SEEDS = 2**31


class _Transformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Takes dense tables of numbers, which may have gaps, and gives integer codes."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "map_")

    def _table(self, X: ArrayLike, *, reset: bool) -> Array:
        """The checked table. With `reset`, its columns become those that later tables must have."""
        if reset and hasattr(self, "map_"):
            del self.map_  # If the fit fails, the old map must not serve the new columns.
        table: Array = validate_data(self, X, reset=reset, dtype="numeric", ensure_all_finite=False)
        return table

    def _codes(self, X: ArrayLike, columns: int) -> Array:
        """Checked codes. A pipeline may have made floats of them."""
        numbers = check_array(X)
        if numbers.shape[1] != columns:
            raise InvalidArgument(f"the codes have {numbers.shape[1]} columns, and transform gives {columns}")
        codes: Array = numbers.astype(np.int64)
        if (codes != numbers).any():
            raise InvalidArgument("codes must be whole numbers, as transform gives them")
        return codes


class Discretizer(OneToOneFeatureMixin, _Transformer):  # type: ignore[misc]
    """Bins each feature into equally likely cells, in one pass and constant memory.

    It does the job of `KBinsDiscretizer(encode="ordinal")`. It also learns in batches, follows drift, takes NaN, and
    keeps all its bins where values repeat.

    Args:
        levels: The bins of each feature. There are fewer only where it has fewer distinct values.
        half_life: A row that is this many rows old weighs half as much; or `auto`. None never forgets.
        objective: `entropy` for equally likely bins, or `distortion` for the least squared error.

    Attributes:
        map_: The `ScalarMap` that has learned the rows.

    Example:
        >>> Discretizer(levels=2).fit_transform([[1.0], [2.0], [3.0], [40.0]]).ravel().tolist()
        [0, 0, 1, 1]
    """

    def __init__(
        self, levels: int = 32, *, half_life: float | Literal["auto"] | None = None, objective: Objective = "entropy"
    ) -> None:
        self.levels = levels
        self.half_life = half_life
        self.objective = objective

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn a table afresh. `y` is ignored."""
        check_choice("objective", self.objective, OBJECTIVES)
        table = self._table(X, reset=True)
        model = ScalarMap(self.levels, table.shape[1], self.half_life)
        if not model.update(table, weights=sample_weight).learned:
            raise InvalidArgument("there is nothing to learn: every value is missing, or every weight is zero")
        self.map_ = model
        return self

    def partial_fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn one more batch. `y` is ignored."""
        if not hasattr(self, "map_"):
            return self.fit(X, y, sample_weight)
        self.map_.update(self._table(X, reset=False), weights=sample_weight)
        return self

    def transform(self, X: ArrayLike) -> Codes:
        """Give each value's bin, in the smallest signed type that holds it. NaN gets -1."""
        check_is_fitted(self)
        return self.map_.quantize(self._table(X, reset=False), objective=self.objective).codes

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """Give each bin's median, or its mean under `distortion`; and NaN for -1."""
        check_is_fitted(self)
        codes = self._codes(X, self.n_features_in_)
        values = np.full(codes.shape, np.nan)
        for column, book in enumerate(self.map_.codebooks(objective=self.objective)):
            if book:
                values[:, column] = book.decode(codes[:, column])
        return values

    @property
    def thresholds_(self) -> list[Floats]:
        """For each feature, the cuts between its bins. A value on one belongs to the bin above it."""
        check_is_fitted(self)
        return [book.thresholds if book else np.empty(0) for book in self.map_.codebooks(objective=self.objective)]


class VectorQuantizer(ClassNamePrefixFeaturesOutMixin, _Transformer):  # type: ignore[misc]
    """Gives each row one code: that of the unit which stands for it.

    Args:
        shape: The number of units, or the units along each axis of a lattice.
        rule: How the units move, as for `VectorMap`.
        rule_options: The rule's own options.
        passes: How often `fit` goes through the table. By default, often enough for each unit to get 256 rows.
        random_state: Decides the order in which `fit` takes the rows, and the rule's own random choices.

    Attributes:
        map_: The `VectorMap` that has learned the rows.

    Example:
        >>> rows = [[0.0, 0.0], [0.0, 2.0], [9.0, 9.0], [9.0, 9.0]]
        >>> model = VectorQuantizer(2).fit(rows)
        >>> model.inverse_transform(model.transform([[8.0, 8.0]])).tolist()
        [[9.0, 9.0]]
    """

    def __init__(
        self,
        shape: int | tuple[int, ...] = 16,
        *,
        rule: str = "kmeans",
        rule_options: dict[str, Any] | None = None,
        passes: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.shape = shape
        self.rule = rule
        self.rule_options = rule_options
        self.passes = passes
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn a table afresh. Its rows are shuffled, since a rule would take their order for drift."""
        if self.passes is not None and not (isinstance(self.passes, int | np.integer) and self.passes >= 1):
            raise InvalidArgument(f"passes must be a whole number from 1, or None, got {self.passes!r:.80}")
        table = self._table(X, reset=True)
        model = self._new_map()
        random = np.random.default_rng(model.options.seed)
        for _ in range(self.passes or math.ceil(ROWS_PER_UNIT * model.options.units / len(table))):
            order = random.permutation(len(table))
            for start in range(0, len(table), SHUFFLED_ROWS):
                model.update(table[order[start : start + SHUFFLED_ROWS]])
        self._adopt(model)
        return self

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn one more batch, once and in its order."""
        is_first = not hasattr(self, "map_")
        table = self._table(X, reset=is_first)
        model = self._new_map() if is_first else self.map_
        model.update(table)
        self._adopt(model)
        return self

    def transform(self, X: ArrayLike) -> Codes:
        """Give each row's code, as a table of one column. A row that is not finite gets -1."""
        check_is_fitted(self)
        return self.map_.quantize(self._table(X, reset=False)).codes[:, None]

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """Give each code's unit, and NaN for -1."""
        check_is_fitted(self)
        return self.map_.codebook().decode(self._codes(X, 1)[:, 0])

    @property
    def units_(self) -> Floats:
        """A row for each unit, in the order of their codes."""
        check_is_fitted(self)
        return self.map_.codebook().values

    def _new_map(self) -> VectorMap:
        shape = (self.shape,) if isinstance(self.shape, int | np.integer) else self.shape
        seed = check_random_state(self.random_state).randint(SEEDS)
        return VectorMap(self.n_features_in_, shape, self.rule, seed, **self.rule_options or {})

    def _adopt(self, model: VectorMap) -> None:
        if not model.info().learned["observed"]:
            raise InvalidArgument("there is nothing to learn: every row has a value that is missing or not finite")
        self.map_: VectorMap = model
        self._n_features_out = 1
