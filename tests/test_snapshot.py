"""A snapshot that is cut, damaged or forged is refused, or else is harmless."""

import json
import zlib
from contextlib import suppress
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from equiquant import InvalidArgument, LimitExceeded, NotReady, ScalarMap, VectorMap, from_bytes
from equiquant.snapshot import CHECKSUM, MAGIC, PREFIX, VERSION

ROWS = np.random.default_rng(0).normal(size=(5000, 2))
KINDS = {
    "mer": lambda: ScalarMap(4, 2, half_life=1000),
    "mer-fast": lambda: ScalarMap(4, 2, rule="mer-fast"),
    "dsom": lambda: VectorMap(2, (2, 3)),
    "kmeans": lambda: VectorMap(2, (4,), "kmeans"),
}


@cache
def snapshot_of(kind):
    model = KINDS[kind]()
    model.update(ROWS)
    model.update(ROWS[:30] / 3, "noise")
    return model.to_bytes()


SNAPSHOTS = st.sampled_from(list(KINDS)).map(snapshot_of)


def sealed(body):
    return bytes(body) + CHECKSUM.pack(zlib.crc32(body))


def with_header(snapshot, change):
    length = PREFIX.unpack_from(snapshot)[2]
    change(header := json.loads(snapshot[PREFIX.size : PREFIX.size + length]))
    text = json.dumps(header).encode()
    return sealed(PREFIX.pack(MAGIC, VERSION, len(text)) + text + snapshot[PREFIX.size + length : -CHECKSUM.size])


@given(SNAPSHOTS, st.data())
def test_any_cut_or_changed_byte_is_refused(snapshot, data):
    at, changed = data.draw(st.integers(0, len(snapshot) - 1)), bytearray(snapshot)
    changed[at] ^= data.draw(st.integers(1, 255))
    for damaged in (snapshot[:at], bytes(changed), snapshot + b"\0"):
        with pytest.raises(InvalidArgument, match="snapshot"):
            from_bytes(damaged)


@settings(max_examples=400)
@given(SNAPSHOTS, st.data())
def test_damage_under_a_right_checksum_is_refused_or_harmless(snapshot, data):
    body = bytearray(snapshot[: -CHECKSUM.size])
    at = data.draw(st.integers(len(MAGIC), len(body) - 1))
    body[at : at + 2] = data.draw(st.binary(min_size=1, max_size=2)).ljust(2, b"\xff")
    try:
        model = from_bytes(sealed(body))
    except (InvalidArgument, LimitExceeded):
        return
    assert model.update(ROWS[:500]).learned > 0
    with suppress(NotReady):
        result = model.quantize(ROWS[:500])
        assert result.codes.max() < max(map(len, result.codebooks))


@pytest.mark.parametrize(
    "change",
    [
        lambda header: header["arrays"].popitem(),
        lambda header: header["arrays"].update(clock=["object", [1]]),
        lambda header: header["arrays"].update(clock=["float64", [2**31 - 1] * 4]),
        lambda header: header["arrays"].update(more=["float64", [0, *[2**31 - 1] * 3]]),
        lambda header: header["info"]["options"].update(columns=3),
        lambda header: header["info"]["options"].update(rule="unknown"),
        lambda header: header["info"]["learned"].update(observed=-1),
    ],
)
def test_a_header_that_does_not_fit_is_refused(change):
    assert from_bytes(with_header(snapshot_of("mer"), lambda header: None)).to_bytes() == snapshot_of("mer")
    with pytest.raises(InvalidArgument):
        from_bytes(with_header(snapshot_of("mer"), change))


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(InvalidArgument, match="upgrade equiquant"):
        from_bytes(sealed(PREFIX.pack(MAGIC, VERSION + 1, 0)))


@pytest.mark.parametrize("other", [b"", "text", None, b"\x80\x04pickle"])
def test_other_things_are_not_snapshots(other):
    with pytest.raises(InvalidArgument, match="not an equiquant snapshot"):
        from_bytes(other)
