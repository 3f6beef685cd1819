"""From an image file to a square of RGB pixels, for benchmarks and for users' own images."""

import errno
import io
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from ...errors import KitError
from ...support import limits
from ...support.text import printable
from .faults import reading

READ_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm"),
)
# Pictures that the kit cannot read. They count as bad files, since passing over them would lose images in silence.
UNREAD_SUFFIXES = (
    *(".heic", ".heif", ".jxl", ".jp2", ".tga", ".exr", ".psd", ".svg", ".eps", ".dcm"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"),
)

# Plain raster formats only. Pillow knows others, such as EPS, for which it would start another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
_LARGE_FROM_PIXELS = 20_000_000
_WORKING_BYTES_PER_PIXEL = 8  # Pillow's four, and a copy to turn or convert
_one_dataset, _one_large_image = threading.Lock(), threading.Lock()


class BadImage(ValueError):
    """What is wrong with one file, in words that follow its name."""


@contextmanager
def strict_pillow() -> Iterator[None]:
    """Set Pillow's global switches while a dataset is decoded.

    Pillow's own limit would refuse a large photograph, and many notebooks tell it to accept cut-off files.
    """
    with _one_dataset, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")  # these warnings do not say which file is meant
        Image.init()
        before = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
        # Pillow only warns at its limit, and refuses an image at twice that.
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = limits.MAX_PIXELS // 2, False
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = before


def longer_side(path: str | Path) -> int:
    """Reads only the file's header."""
    with _opened(path) as image:
        return max(image.size)


def decode_plainly(path: Path, size: int, read: Callable[[Path], bytes] = Path.read_bytes) -> np.ndarray:
    """A benchmark's image, as published code reads it: rotation tags and transparency are ignored."""
    with reading(path), _opened(path, io.BytesIO(read(path))) as image:
        return resized(image.convert("RGB"), size)


def decode_as_shown(path: str, size: int) -> np.ndarray:
    """A user's image, as a viewer shows it: upright, and on white where it is transparent."""
    with _opened(path) as image:
        image.draft(None, (2 * size, 2 * size))  # a JPEG can be decoded at an eighth of its size
        pixels = image.width * image.height
        with _one_large_image if pixels > _LARGE_FROM_PIXELS else nullcontext():
            if pixels > _LARGE_FROM_PIXELS:
                limits.check_memory(f"Decoding {printable(path)}", _WORKING_BYTES_PER_PIXEL * pixels)
            image.load()
            with suppress(Exception):  # damaged metadata does not spoil the picture
                ImageOps.exif_transpose(image, in_place=True)
            return resized(_as_rgb(image), size)


def resized(image: Image.Image, size: int) -> np.ndarray:
    """The whole image as a square, whatever its proportions."""
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))


@contextmanager
def _opened(path: str | Path, content: BinaryIO | None = None) -> Iterator[Image.Image]:
    """Raises BadImage if the file is at fault, which the cache may record, and KitError if the computer is."""
    try:
        with Image.open(content or path, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
            yield image
    except KitError:
        raise
    except Image.DecompressionBombError:
        raise BadImage(f"it is past the limit of {limits.MAX_PIXELS:,} pixels per image") from None
    except UnidentifiedImageError:
        if str(path).lower().endswith(UNREAD_SUFFIXES):
            raise BadImage("the kit does not read this format; convert it to JPEG or PNG") from None
        raise BadImage("it is not an image in a format that the kit reads, whatever its name says") from None
    except MemoryError:
        raise KitError(
            f"Memory ran out while decoding {printable(path)}. Close other programs, or shrink it."
        ) from None
    except Exception as error:  # a damaged file can raise nearly anything
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise KitError(f"Cannot read {printable(path)}: {error.strerror}. Check it, and run again.") from None
        raise BadImage(f"it is cut off or damaged ({str(error) or type(error).__name__})") from error


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        sixteen_bits = image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM"))
        values = np.asarray(image)
        # Take the high byte, as Pillow does for 16-bit colour.
        return Image.fromarray((values >> 8 if sixteen_bits else _scaled(values)).astype(np.uint8)).convert("RGB")
    if image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info:
        ground, layer = Image.new("RGB", image.size, "white"), image.convert("RGBA")
        ground.paste(layer, mask=layer)
        return ground
    return image if image.mode == "RGB" else image.convert("RGB")


def _scaled(values: np.ndarray) -> np.ndarray:
    """Floats and 32-bit numbers do not say what white is. Take the first usual range that fits, or else their own."""
    values = np.nan_to_num(values.astype(np.float64), nan=0, posinf=0, neginf=0)
    low, high = values.min(), values.max()
    usual = [(0, white) for white in (1, 255, 65_535) if low >= 0 and high <= white]
    low, high = usual[0] if usual else (low, high)
    return (255 * (values - low) / (high - low or 1)).round()
