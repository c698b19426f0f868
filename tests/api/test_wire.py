import io
from contextlib import suppress

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from equiquant_api.errors import InvalidArgument
from equiquant_api.limits import CHUNK_BYTES, MAX_MESSAGE_BYTES
from equiquant_api.options import ScalarOptions, VectorOptions
from equiquant_api.wire.chunks import join_chunks, join_responses, split_response, to_chunks
from equiquant_api.wire.convert import options_from_map, options_to_map
from equiquant_api.wire.tensors import fill_tensor, from_tensor, split_rows
from equiquant_api.wire.v1.codebooks_pb2 import DenoiseResponse
from equiquant_api.wire.v1.types_pb2 import DTYPE_FLOAT32, Tensor

DTYPES = npst.floating_dtypes() | npst.complex_number_dtypes() | npst.boolean_dtypes()
DTYPES |= npst.integer_dtypes(sizes=(8, 16, 32)) | npst.unsigned_integer_dtypes(sizes=(8, 16, 32))
ARRAYS = npst.arrays(DTYPES, npst.array_shapes(max_dims=3))


def tensor_of(array, **options):
    fill_tensor(tensor := Tensor(), array, **options)
    return tensor


@given(ARRAYS)
def test_any_dtype_byte_order_and_layout_keeps_its_values(array):
    for layout in (array, array.T, array[::-2]):
        np.testing.assert_array_equal(from_tensor(tensor_of(layout)), layout)


def test_wide_integers_are_not_narrowed_to_single_precision():
    assert from_tensor(tensor_of(np.array([2**53 - 1]))).tolist() == [2**53 - 1]


def test_plain_values_need_no_shape():
    assert from_tensor(Tensor(values=[1, 2])).tolist() == [1, 2]
    assert from_tensor(tensor_of(np.eye(2), plain=True)).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "tensor",
    [
        Tensor(data=b"1234"),
        Tensor(dtype=99, data=b"1234"),
        Tensor(dtype=DTYPE_FLOAT32, data=b"12345"),
        Tensor(dtype=DTYPE_FLOAT32, data=b"1234", values=[1]),
        Tensor(dtype=DTYPE_FLOAT32, data=b"1234", shape=[2]),
        Tensor(dtype=DTYPE_FLOAT32, data=b"1234", shape=[1] * 100),
        Tensor(shape=[2**32 - 1, 0]),
        Tensor(shape=[0, 2**32 - 1, 2**32 - 1]),
    ],
)
def test_an_inconsistent_tensor_is_refused(tensor):
    with pytest.raises(InvalidArgument, match="tensor"):
        from_tensor(tensor)


@given(ARRAYS, st.data())
def test_a_damaged_tensor_is_refused_or_no_larger_than_its_bytes(array, data):
    message = bytearray(tensor_of(array).SerializeToString())
    message[data.draw(st.integers(0, len(message) - 1))] = data.draw(st.integers(0, 255))
    del message[data.draw(st.integers(1, 2 * len(message))) :]
    with suppress(DecodeError, InvalidArgument):
        assert from_tensor(Tensor.FromString(bytes(message))).nbytes <= len(message)


def test_rows_are_split_by_their_size_on_the_wire():
    flags = np.zeros((3_000_000, 3), bool)
    pieces = split_rows(flags)
    assert sum(map(len, pieces)) == len(flags)
    assert max(len(tensor_of(piece).data) for piece in pieces) <= CHUNK_BYTES


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES, 2 * CHUNK_BYTES + 1])
def test_chunks_are_void_unless_whole(size, rng):
    data = rng.bytes(size)
    chunks = list(to_chunks(io.BytesIO(data)))
    join_chunks(chunks, joined := io.BytesIO())
    assert joined.getvalue() == data
    for partial in (chunks[:-1], chunks[1:]):
        with pytest.raises(InvalidArgument, match="crc32"):
            join_chunks(partial, io.BytesIO())


def test_large_responses_travel_in_chunks_between_small_ones(rng):
    responses = [DenoiseResponse(values=tensor_of(rng.random(size))) for size in (5, 1_000_000, 600_000, 7)]
    sent = [part for response in responses for part in split_response(response)]
    assert max(part.ByteSize() for part in sent) < MAX_MESSAGE_BYTES
    assert list(join_responses(sent)) == responses


@pytest.mark.parametrize(
    "options",
    [
        ScalarOptions(),
        ScalarOptions(levels=7, columns=["a", "b"], half_life_seconds=0.5, complex=True, clean_bounds=(0, None)),
        VectorOptions(dim=2, shape=(3,), rule="som", seed=2**62, rule_options={"horizon": np.int64(9), "x": None}),
    ],
)
def test_options_survive_the_wire(options):
    assert options_from_map(options_to_map("name", options)) == options
