"""FCS files give linear values, also where they bend the standard."""

import flowio
import numpy as np
import pytest

from equiquant.files import open_table
from equiquant.files.dialect import Dialect
from equiquant_api.errors import InvalidArgument
from tests.files.reading import read

pytestmark = pytest.mark.usefixtures("small_batches")

DATA_START = 512
EVENTS = np.arange(300).reshape(100, 3)


def fcs(events, dtype="<f4", end_error=0, header_error=0, **keywords):
    data = events.astype(dtype).tobytes()
    dtype = np.dtype(dtype)
    end = DATA_START + len(data) - 1 + end_error
    stated = {"BEGINDATA": DATA_START, "ENDDATA": end, "MODE": "L", "NEXTDATA": 0, "PAR": 3, "TOT": len(events)}
    stated["BYTEORD"] = "4,3,2,1" if dtype.byteorder == ">" else "1,2,3,4"
    stated["DATATYPE"] = "F" if dtype.kind == "f" else "I"
    for number, name in enumerate(["FSC", "FL1", "Time"], 1):
        stated |= {f"P{number}N": name, f"P{number}B": 8 * dtype.itemsize, f"P{number}R": 1024, f"P{number}E": "0,0"}
    text = "/" + "".join(f"${key}/{value}/" for key, value in (stated | keywords).items())
    offsets = (58, 57 + len(text), DATA_START, end + header_error, 0, 0)
    return ("FCS3.0    " + "".join(f"{offset:8}" for offset in offsets) + text).ljust(DATA_START).encode() + data


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cells.001"


@pytest.mark.parametrize("dtype", ["<u2", ">u2", ">u4"])
def test_amplifiers_are_undone_as_flowio_undoes_them(path, dtype):
    flagged = EVENTS + 2048
    path.write_bytes(fcs(flagged, dtype, P1G=2.0, P2E="4,0", TIMESTEP=0.01))
    assert open_table(path, Dialect()).names == ["FSC", "FL1", "Time"]
    linear = np.c_[EVENTS[:, 0] / 2, 10 ** (4 * EVENTS[:, 1] / 1024), EVENTS[:, 2] / 100]
    np.testing.assert_allclose(read(path), linear)
    np.testing.assert_allclose(read(path), flowio.FlowData(path).as_array())


@pytest.mark.parametrize(
    "bend", [{}, {"end_error": 1}, {"end_error": -1}, {"header_error": 1}, {"TOT": 0}, {"P2E": "4,1"}]
)
def test_a_bent_file_gives_the_same_events(path, bend):
    path.write_bytes(fcs(EVENTS, **bend))
    np.testing.assert_array_equal(read(path), EVENTS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (fcs(EVENTS)[:-1], "before its last event"),
        (fcs(EVENTS)[:-100], "not a whole FCS file"),
        (fcs(EVENTS, TOT=50), "states 50 events, and has room for 100"),
        (fcs(EVENTS, MODE="U"), "histograms"),
        (fcs(EVENTS, "<u2", P1B=10), "10 bits"),
    ],
    ids=range(5),
)
def test_what_cannot_be_read_is_named(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(InvalidArgument, match=cause):
        read(path)


def test_one_of_several_data_sets_must_be_chosen(path):
    path.write_bytes(fcs(EVENTS, NEXTDATA=len(fcs(EVENTS))) + fcs(EVENTS + 1))
    with pytest.raises(InvalidArgument, match="2 data sets; give --sheet"):
        read(path)
    np.testing.assert_array_equal(read(path, sheet="2"), EVENTS + 1)
