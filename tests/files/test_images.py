"""Images give their pixels as stored, and upright."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from equiquant.files import open_table
from equiquant.files.dialect import Dialect
from equiquant.files.writers import Form, write_rows
from equiquant_api.errors import InvalidArgument
from tests.files.reading import read

pytestmark = pytest.mark.usefixtures("small_batches")


@pytest.mark.parametrize(("shape", "dtype", "width"), [((9, 11, 4), "u1", 3), ((9, 11), "u1", 1), ((9, 11), "u2", 1)])
def test_pixels_are_rows_and_are_taught_shuffled(tmp_path, rng, shape, dtype, width):
    Image.fromarray(pixels := rng.integers(0, np.iinfo(dtype).max, shape, dtype)).save(path := tmp_path / "a.png")
    rows = pixels.reshape(99, -1)[:, :width].tolist()
    taught = np.concatenate(list(open_table(path, Dialect()).lessons(range(width)))).tolist()
    assert read(path).tolist() == rows != taught
    assert sorted(taught) == sorted(rows)


@pytest.mark.parametrize(("planes", "colours"), [(1, 1), (2, 1), (3, 3), (4, 3)])
def test_a_png_of_sixteen_bits(tmp_path, rng, planes, colours):
    pixels = rng.integers(0, 2**16, (5, 7, planes), np.uint16)
    (path := tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    np.testing.assert_array_equal(read(path), pixels.reshape(35, -1)[:, :colours])


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", ">i2", "u4", "f4", "f8"])
@pytest.mark.parametrize(("colours", "photometric"), [(1, "minisblack"), (3, "rgb"), (5, "minisblack")])
@pytest.mark.parametrize("is_planar", [False, True])
def test_a_tiff_of_any_type(tmp_path, rng, dtype, colours, photometric, is_planar):
    pixels = rng.integers(-(2**31), 2**31, (6, 7, colours)).astype(dtype)
    stored = np.moveaxis(pixels, -1, 0) if is_planar else pixels
    planes = None if colours == 1 else "separate" if is_planar else "contig"
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, stored.squeeze(), photometric=photometric, planarconfig=planes, compression="lzw")
    np.testing.assert_array_equal(read(path), pixels.reshape(42, -1))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_turned_tiff_is_set_upright(tmp_path, rng, orientation, dtype):
    pixels = rng.integers(0, 256, (4, 6), np.uint8)
    tifffile.imwrite(path := tmp_path / "a.tif", pixels.astype(dtype), extratags=[(274, "H", 1, orientation)])
    image = Image.fromarray(pixels)
    image.getexif()[274] = orientation
    upright = ImageOps.exif_transpose(image)
    assert open_table(path, Dialect()).size == upright.size
    np.testing.assert_array_equal(read(path).ravel(), np.ravel(upright))


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (b"P5 2 1 1023\n\x03\xff\x00\x05", [[1023], [5]]),
        (b"P2\n# a comment\n2 1\n15\n15 3\n", [[15], [3]]),
        (b"P6 1 1 4095\n\x0f\xff\x00\x01\x01\x00", [[4095, 1, 256]]),
        (b"P6\n1 1\n255\n\x0a\x20\x09", [[10, 32, 9]]),
    ],
)
def test_netpbm_is_not_rescaled(tmp_path, content, rows):
    (path := tmp_path / "a.pnm").write_bytes(content)
    assert read(path).tolist() == rows


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize(("bits", "stored"), [(2, [0, 1, 2, 3]), (4, [1, 11]), (8, [27])])
def test_a_shallow_tiff_is_neither_stretched_nor_inverted(tmp_path, bits, stored, photometric):
    tifffile.imwrite(path := tmp_path / "a.tif", np.array([[0b00011011]], np.uint8), photometric=photometric)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["BitsPerSample"].overwrite(bits)
        file.pages.first.tags["ImageWidth"].overwrite(len(stored))
    assert read(path).ravel().tolist() == stored


@pytest.mark.parametrize(("bits", "stored"), [(2, [0, 1, 2, 3]), (4, [1, 11])])
def test_a_shallow_png_is_not_stretched(tmp_path, bits, stored):
    header = struct.pack(">IIB4x", len(stored), 1, bits)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(bytes([0, 0b00011011])), b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    (path := tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    assert read(path).ravel().tolist() == stored


def test_a_complex_tiff_makes_a_complex_table(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.array([[1 + 2j, 3j]], np.complex64))
    assert open_table(path, Dialect()).complex
    assert read(path).tolist() == [[1 + 2j], [3j]]


def test_an_imagej_stack_with_one_page_is_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.zeros((5, 6, 7), np.uint16), imagej=True, truncate=True)
    with pytest.raises(InvalidArgument, match="5 frames"):
        read(path)


def test_a_stack_is_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.zeros((2, 5, 5), "u2"))
    with pytest.raises(InvalidArgument, match="2 frames"):
        read(path)


@pytest.mark.parametrize("brightest", [255, 60_000])
@pytest.mark.parametrize("colours", [1, 3])
def test_a_png_is_written_as_deep_as_its_values(tmp_path, rng, brightest, colours):
    pixels = rng.integers(0, brightest, (12, colours)).astype(float)
    form = Form(["c"] * colours, size=(4, 3))
    write_rows(path := tmp_path / "a.png", form, [pixels])
    np.testing.assert_array_equal(read(path), pixels)
    with pytest.raises(InvalidArgument, match="cannot hold values"):
        write_rows(path, form, [-pixels])
