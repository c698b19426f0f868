import subprocess
import sys

import numpy as np
import pytest

from equiquant_api.codebooks import Codebook, ScalarCodebook, VectorCodebook, code_type
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import ScalarOptions
from equiquant_api.quantizers import MANY_COLUMNS, PlainScalarQuantizer
from equiquant_api.results import Quantized
from equiquant_api.rows import RowFormat

SCALAR = ScalarCodebook([0.1, 2, 4], [0.25, 0.5, 0.25], [1 / 3, 3])
VECTOR = VectorCodebook([[1e7, 0], [1e7 + 4, 0]], [0.5, 0.5], (1, 2))


def test_codes_at_and_beyond_the_thresholds():
    codes = SCALAR.quantize([-np.inf, 1 / 3, 2.9, 3, np.inf, np.nan])
    assert (codes.tolist(), codes.dtype) == ([0, 1, 1, 2, 2, -1], np.int8)
    np.testing.assert_array_equal(SCALAR.decode(codes), [0.1, 2, 2, 4, 4, np.nan])


def test_the_nearest_unit_at_large_coordinates():
    codes = VECTOR.quantize([[1e7 + 3, 0], [1e7 + 1, 0], [np.inf, 0]])
    assert codes.tolist() == [1, 0, -1]
    assert VECTOR.positions(codes).tolist() == [[0, 1], [0, 0], [-1, -1]]


@pytest.mark.parametrize(("cells", "dtype"), [(1, "i1"), (128, "i1"), (129, "i2"), (32_768, "i2"), (32_769, "i4")])
def test_codes_take_the_smallest_type(cells, dtype):
    assert code_type(cells) == dtype


@pytest.mark.parametrize("book", [SCALAR, VECTOR])
def test_json_keeps_the_id(book):
    assert Codebook.from_json(book.to_json()).id == book.id
    with pytest.raises(ValueError, match="read-only"):
        book.values[0] = 0


def test_ids_never_change():
    """Stored pins are checked against them."""
    assert (SCALAR.id, VECTOR.id) == ("3c3e26a1fdd133ee26abde0d", "9ca8bd56d7ce40fd52a063c5")


@pytest.mark.parametrize(
    "change", [{"thresholds": [3, 1]}, {"thresholds": [1]}, {"values": "x"}, {"probabilities": []}, {"id": "other"}]
)
def test_an_inconsistent_codebook_is_refused(change):
    content = {name: value for name, value in SCALAR.to_dict().items() if name != "id"}
    with pytest.raises(InvalidArgument, match="codebook"):
        Codebook.from_dict(content | change)


@pytest.mark.parametrize("codes", [[3], [-2], [0.5]])
def test_foreign_codes_are_refused(codes):
    with pytest.raises(InvalidArgument, match="-1 to 2"):
        SCALAR.decode(codes)


def test_each_column_decodes_by_its_own_codebook():
    other = ScalarCodebook([7], [1], [])
    result = Quantized(np.array([[2, -1, 0], [-1, -1, -1]], np.int8), (SCALAR, None, other))
    np.testing.assert_array_equal(result.decode(), [[4, np.nan, 7], [np.nan] * 3])
    pairs = Quantized(np.array([[[1, 2], [0, 0]]], np.int8), (SCALAR, other), complex=True)
    assert pairs.decode().tolist() == [[2 + 4j, 7 + 7j]]


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("equiquant_api.codebooks", {"grpc", "numba", "scipy"}),
        ("equiquant_client", {"equiquant", "numba", "scipy"}),
        ("equiquant", {"grpc", "numba", "numpy"}),
    ],
)
def test_imports_stay_light(module, absent):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)
    assert not absent & set(loaded.split())


def test_a_penalty_moves_a_border_and_a_cosine_ignores_length():
    penalised = VectorCodebook([[0], [4]], [0.5, 0.5], (2,), penalties=[8, 0])
    assert penalised.quantize([[0.9], [1.1], [np.nan]]).tolist() == [0, 1, -1]
    angles = VectorCodebook([[1, 0], [0, 1]], [0.5, 0.5], (2,), penalties=[0.5, 0], metric="cosine")
    assert angles.quantize([[1e300, 1e299], [5, 4], [1e-300, 0], [0, 0]]).tolist() == [0, 1, 0, -1]


@pytest.mark.parametrize("extra", [{"penalties": [0, 0]}, {"penalties": [1, 0]}, {"metric": "cosine"}])
def test_penalties_and_a_metric_survive_json_and_cannot_be_dropped(extra):
    plain = VectorCodebook([[1, 0], [0, 1]], [0.5, 0.5], (2,))
    book = VectorCodebook([[1, 0], [0, 1]], [0.5, 0.5], (2,), **extra)
    assert Codebook.from_json(book.to_json()) == book != plain
    assert plain.to_dict().keys() == {"id", "values", "probabilities", "shape"}
    with pytest.raises(InvalidArgument, match="inconsistent"):
        Codebook.from_dict(plain.to_dict() | {"id": book.id})


@pytest.mark.parametrize(
    "extra", [{"penalties": [0]}, {"penalties": [0, -1]}, {"penalties": [0, np.nan]}, {"metric": "l1"}, {"metric": 3}]
)
def test_unsound_penalties_and_metrics_are_refused(extra):
    with pytest.raises(InvalidArgument):
        Codebook.from_dict({"values": [[0], [1]], "probabilities": [0.5, 0.5], "shape": [2]} | extra)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, np.complex128])
@pytest.mark.parametrize("most_cells", [1, 2, 32, 200])
def test_many_columns_are_quantized_as_each_is_by_itself(rng, dtype, most_cells):
    is_complex = dtype is np.complex128
    sizes = [most_cells, *rng.integers(1, most_cells + 1, MANY_COLUMNS)]
    books = [ScalarCodebook(np.arange(size), np.ones(size) / size, np.arange(1, size)) for size in sizes]
    parts = rng.integers(-2, 2 * most_cells + 2, (2500, len(books) + 1, 2)) / 2
    if dtype is not np.int16:
        parts[:3] = np.reshape([np.nan, np.inf, -np.inf], (3, 1, 1))
    parts = parts if is_complex else parts[..., 0].astype(dtype)
    quantizer = PlainScalarQuantizer(
        RowFormat(ScalarOptions(columns=len(books) + 1, complex=is_complex)), (*books, None)
    )
    codes = quantizer(parts.view(dtype)[..., 0] if is_complex else parts).codes
    for column, book in enumerate(books):
        np.testing.assert_array_equal(codes[:, column], book.quantize(parts[:, column]))
    assert (codes[:, -1] == -1).all()
