"""Images: a row for each pixel, with the values as stored. An image is decoded whole.

Pillow decodes images of eight bits a colour. It would round or rescale deeper ones, so those go to other libraries.
"""

import io
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from equiquant.files.table import Request, Table, pick
from equiquant_api.arrays import Array
from equiquant_api.errors import InvalidArgument

PNG_SIGNATURE = b"\x89PNG"
PNG_BIT_DEPTH = slice(24, 25)
PNG_DEPTH_AND_COLOUR = slice(24, 26)
PNG_STRETCHES = {b"\2\0": 255 // 3, b"\4\0": 255 // 15}  # What Pillow multiplies a grey of two or four bits by.
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
NETPBM_SIGNATURES = (b"P2", b"P3", b"P5", b"P6")  # Grey and colour, as text and as bytes.
GREY_MODES = ("1", "L", "LA")
DEEP_GREY_MODES = ("I", "F")  # How the names of Pillow's modes of more than eight bits start.
NAMES = {1: ("grey",), 3: ("red", "green", "blue")}


class Picture(Table):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        pixels = self._decode()
        height, width, self.width = pixels.shape
        self.complex = np.iscomplexobj(pixels)
        self.size = (width, height)
        self.names = NAMES.get(self.width, ())

    def batches(self, columns: Sequence[int]) -> Iterator[Array]:
        return self._cut(self._decode().reshape(-1, self.width), columns)

    def lessons(self, columns: Sequence[int]) -> Iterator[Array]:
        """Shuffled, or a map that adapts would remember only the bottom of the picture."""
        pixels = self._decode().reshape(-1, self.width)
        # Unlike its successor's, this generator's sequence is frozen, so any release can resume a push.
        return self._cut(np.random.RandomState(0).permutation(pixels), columns)

    def _cut(self, pixels: Array, columns: Sequence[int]) -> Iterator[Array]:
        return (pick(pixels[span], columns) for span in self._spans(len(pixels), self.width))

    def _decode(self) -> Array:
        """The upright picture without its alpha, in shape (height, width, colours)."""
        content = self.path.read_bytes()
        try:
            if content.startswith(TIFF_SIGNATURES):
                pixels = self._tiff(content)
            elif content.startswith(NETPBM_SIGNATURES):
                pixels = self._netpbm(content)
            elif content.startswith(PNG_SIGNATURE) and content[PNG_BIT_DEPTH] == bytes([16]):
                pixels = self._deep_png(content)
            elif content.startswith(PNG_SIGNATURE) and content[PNG_DEPTH_AND_COLOUR] in PNG_STRETCHES:
                pixels = self._with_pillow(content) // PNG_STRETCHES[content[PNG_DEPTH_AND_COLOUR]]
            else:
                pixels = self._with_pillow(content)
        except InvalidArgument:
            raise
        except UnidentifiedImageError:
            raise self.fault("not a readable image") from None
        except (
            OSError,
            SyntaxError,
            ValueError,
            RuntimeError,
            IndexError,
            ZeroDivisionError,
            Image.DecompressionBombError,
        ) as error:
            raise self.fault(f"not a readable image ({error})") from None
        return np.atleast_3d(pixels)

    def _with_pillow(self, content: bytes) -> Array:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is rotated.
        with Image.open(io.BytesIO(content)) as image:
            if image.format not in ("MPO", "TIFF"):  # Their further frames may be only previews.
                self._check_frames(getattr(image, "n_frames", 1))
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith(DEEP_GREY_MODES):
                return np.asarray(image)
            return np.asarray(image.convert("L" if image.mode in GREY_MODES else "RGB"))

    def _deep_png(self, content: bytes) -> Array:
        import imagecodecs

        with Image.open(io.BytesIO(content)) as image:
            self._check_frames(getattr(image, "n_frames", 1))
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        pixels = np.atleast_3d(imagecodecs.png_decode(content))
        colours = 3 if pixels.shape[2] >= 3 else 1
        return _upright(pixels[..., :colours], orientation)

    def _netpbm(self, content: bytes) -> Array:
        import netpbmfile

        with netpbmfile.NetpbmFile(io.BytesIO(content)) as file:
            self._check_frames(file.frames)
            pixels: Array = file.asarray()
            return pixels.reshape(file.height, file.width, -1).astype(pixels.dtype.newbyteorder("="))

    def _tiff(self, content: bytes) -> Array:
        import tifffile

        with tifffile.TiffFile(io.BytesIO(content)) as file:
            page = file.pages.first
            self._check_frames(max(1, sum(not each.aspage().is_reduced for each in file.pages)) * page.imagedepth)
            # ImageJ gives a large stack only one page, and counts its frames in the description.
            self._check_frames((file.imagej_metadata or {}).get("images", 1) if page.samplesperpixel == 1 else 1)
            is_rgb = page.photometric == tifffile.PHOTOMETRIC.RGB
            is_grey = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.MINISWHITE)
            alphas = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)
            colours = 3 if is_rgb else page.samplesperpixel - sum(kind in alphas for kind in page.extrasamples)
            is_shallow = page.bitspersample <= 8 and page.sampleformat == tifffile.SAMPLEFORMAT.UINT
            # Pillow would stretch two or four bits to eight, and invert a grey whose zero is white.
            is_plain = page.bitspersample == 8 and page.photometric != tifffile.PHOTOMETRIC.MINISWHITE
            suits_pillow = is_shallow and (is_rgb or colours == 1) and (is_plain or page.bitspersample == 1)
            if not (is_rgb or is_grey) or suits_pillow:
                if not is_shallow:
                    raise self.fault(f"it has {page.bitspersample} bits a colour, and is neither grey nor RGB")
                return self._with_pillow(content)
            if Image.MAX_IMAGE_PIXELS and page.imagelength * page.imagewidth > 2 * Image.MAX_IMAGE_PIXELS:
                raise self.fault("it has too many pixels to decode at once; cut it into tiles")  # Pillow's limit.
            pixels = page.asarray()
            if page.axes.startswith("S"):  # A plane for each colour.
                pixels = np.moveaxis(pixels, 0, -1)
            return _upright(np.atleast_3d(pixels)[..., :colours], page.tags.valueof("Orientation", 1))

    def _check_frames(self, frames: int) -> None:
        if frames > 1:
            raise self.fault(f"it has {frames} frames; save each as an image of its own")


def _upright(pixels: Array, orientation: int) -> Array:
    """Undo an orientation as TIFF and Exif number them: 1 to 4 are mirrorings, and 5 to 8 those of the transpose."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels
