"""From any ordinary image file to upright RGB pixels."""

import errno
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from ...errors import KitError
from ...support import limits
from ..sources.decoded import resized
from .listing import UNREAD_SUFFIXES, printable

# Plain raster formats only. Pillow knows others, such as EPS, for which it would start another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
_LARGE_FROM_PIXELS = 20_000_000
_WORKING_BYTES_PER_PIXEL = 8  # Pillow's four, and a copy to turn or convert
_one_dataset, _one_large_image = threading.Lock(), threading.Lock()


class BadImage(Exception):
    """What is wrong with one file, in words that follow its name."""


@contextmanager
def strict_pillow() -> Iterator[None]:
    """Pillow's switches are global. Its own limit refuses a large photograph, and notebooks often allow cut files."""
    with _one_dataset, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")  # about metadata, and without the file's name
        Image.init()
        before = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = limits.MAX_PIXELS, False
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = before


def longer_side(path: str) -> int:
    """From the header alone."""
    with _opened(path) as image:
        return max(image.size)


def decode(path: str, size: int) -> np.ndarray:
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


@contextmanager
def _opened(path: str) -> Iterator[Image.Image]:
    """A fault of the file is a BadImage, which is remembered. A fault of the computer is a KitError, which is not."""
    try:
        with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
            try:
                limits.check_pixels(*image.size)
            except ValueError as error:
                raise BadImage(str(error)) from None
            yield image
    except (BadImage, KitError):
        raise
    except Image.DecompressionBombError:
        raise BadImage(f"it is past the limit of {limits.MAX_PIXELS:,} pixels per image") from None
    except UnidentifiedImageError:
        if path.lower().endswith(UNREAD_SUFFIXES):
            raise BadImage("the kit does not read this format; convert it to JPEG or PNG") from None
        raise BadImage("it is not an image in a format that the kit reads, whatever its name says") from None
    except MemoryError:
        raise KitError(
            f"Memory ran out while decoding {printable(path)}. Close other programs, or shrink it."
        ) from None
    except Exception as error:  # a damaged file can raise nearly anything
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise KitError(f"Cannot read {printable(path)}: {error.strerror}. Check it, and run again.") from None
        raise BadImage(f"it is cut off or damaged ({str(error) or type(error).__name__})") from None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        sixteen_bits = image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM"))
        values = np.asarray(image)
        # The high byte, as Pillow takes for 16-bit colour.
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
