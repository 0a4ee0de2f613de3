"""Brings files, PIL images and arrays to one form, so that equal pixels compare equal.

That form is a `Picture`: upright, grey or RGB, without alpha, and scaled from black to white. An
input whose scale or order of channels is in doubt is refused.
"""

import functools
import hashlib
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError, features

from safety_case.case import ChannelOrder
from safety_case.data.images.depth import DeepFile, deep_file
from safety_case.errors import InputError
from safety_case.limits import SizeLimit
from safety_case.switches import assign, shared

Picture = NDArray[Any]
"""H x W x 1 or 3. It is uint8 wherever that loses nothing, and else float32 from 0 to 1."""

PixelRange = tuple[float, float]
"""The values that stand for black and for white."""

# Named, because Pillow would otherwise hand a PostScript file to Ghostscript.
FORMATS = ("JPEG", "PNG", "PPM", "BMP", "TIFF", "GIF", "WEBP", "AVIF", "JPEG2000", "TGA")
_LARGE = 1 << 17
"""The number of pixels from which it pays to avoid a copy of an image."""
_CHANNEL_COUNTS = (1, 3, 4)
_OVERSHOOT = 1e-3
_ORIENTATION = 0x0112
# For each EXIF orientation: whether to mirror the image, and the quarter turns to the left after.
_UPRIGHT = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}
_SIXTEEN_BITS = (0, 65535)
_TOO_LARGE = f"the image has more than {SizeLimit.PIXELS.most:,} pixels. {SizeLimit.PIXELS.way_out}"


@shared
@contextmanager
def strict_decoding() -> Iterator[None]:
    """Undoes a switch, common in training code, that has Pillow pad truncated files with grey."""
    with (
        assign(ImageFile, "LOAD_TRUNCATED_IMAGES", False),
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
    ):
        yield


def read_file(path: Path, pixel_range: PixelRange | None = None) -> Picture:
    """The picture in an image file."""
    with opened(path) as image:
        if (pixels := _large_jpeg(image, path)) is not None:
            return _scaled(pixels, pixel_range)
        return from_pil(image, pixel_range)


def _large_jpeg(image: Image.Image, path: Path) -> NDArray[np.uint8] | None:
    """Decodes a large, plain JPEG straight into an array, or gives None for any other file.

    The decoder is Pillow's own, but taking an array out of Pillow takes as long as decoding.
    """
    plain = image.format in ("JPEG", "MPO") and image.mode == "RGB"
    if not (plain and image.height * image.width >= _LARGE and _has_turbo()):
        return None
    content = path.read_bytes()
    # Without its last marker it may be truncated, which only Pillow reports.
    if content.endswith(b"\xff\xd9") and image.getexif().get(_ORIENTATION, 1) == 1:
        with suppress(ImportError, RuntimeError):
            import imagecodecs

            return np.asarray(imagecodecs.jpeg8_decode(content))
    return None


@functools.cache
def _has_turbo() -> bool:
    return bool(features.check_feature("libjpeg_turbo"))


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """Opens an image file. Any fault in it, also as it is read, becomes an error that names it."""
    Image.init()
    SizeLimit.IMAGE_FILE.check_file(path)
    try:
        with Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN]) as image:
            check_size(image.height, image.width)
            # A camera's MPO file is one photograph followed by its previews.
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise InputError("it holds several frames. Save each as a file of its own.")
            yield image
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: {_TOO_LARGE}") from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path}: it is damaged, or in a format that cannot be read. "
            "Save it as PNG or JPEG, or remove it."
        ) from error
    except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
        raise InputError(
            f"{path}: the image cannot be read ({error}). Restore the file, or remove it."
        ) from error


def upright_size(image: Image.Image) -> tuple[int, int]:
    """The height and width of an image once it is turned upright, as `from_pil` gives it."""
    turned = image.getexif().get(_ORIENTATION, 1) in (5, 6, 7, 8)
    return image.size if turned else (image.height, image.width)


def from_pil(image: Image.Image, pixel_range: PixelRange | None = None) -> Picture:
    """The picture in a PIL image. Alpha is dropped, as torchvision's loaders drop it."""
    check_size(image.height, image.width)
    if deep := deep_file(image):
        return _from_deep(deep, pixel_range)
    if image.getexif().get(_ORIENTATION, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        return from_array(np.asarray(image), pixel_range=pixel_range or usual_range(image))
    if image.mode in ("P", "PA"):
        image = image.convert("RGBA")
    if image.mode not in ("L", "RGB", "F"):
        image = image.convert("L" if image.mode in ("1", "LA") else "RGB")
    return from_array(np.asarray(image), channel_order="last", pixel_range=pixel_range)


def _from_deep(file: DeepFile, declared: PixelRange | None) -> Picture:
    # A file that states a depth of its own, such as 12 bits, is on the 16-bit scale for Pillow.
    ends = (0, file.white) if declared is None or declared == _SIXTEEN_BITS else declared
    _require_reach(ends, file.white)
    header = file.open()
    # Pillow decodes a whole PNG to look for EXIF data at its end.
    bare = header.format == "PNG" and not re.search(b"eXIf|Raw profile type exif", file.content)
    exif = Image.Image.getexif(header) if bare else header.getexif()
    return _scaled(upright(file.values(), exif), ends)


def upright(values: NDArray[Any], exif: Image.Exif) -> NDArray[Any]:
    """Turns and mirrors an array as its file's EXIF orientation says."""
    mirrored, turns = _UPRIGHT.get(exif.get(_ORIENTATION, 1), (0, 0))
    return np.rot90(values[:, ::-1] if mirrored else values, turns)


def _require_reach(ends: PixelRange, most: int) -> None:
    if ends[1] > most + 1:
        raise InputError(
            f"it has {most.bit_length()}-bit pixels, which cannot reach the white of "
            f"`pixel_range`, {ends[1]:g}, so it would be read too dark. Give the image at its full "
            "depth, or put it in a set without that `pixel_range`."
        )


def from_array(
    array: NDArray[Any],
    *,
    channel_order: ChannelOrder | None = None,
    pixel_range: PixelRange | None = None,
) -> Picture:
    """The picture in an array of H x W, H x W x C or C x H x W."""
    if array.ndim == 2:
        array = array[:, :, None]
    elif find_channel_order(array.shape, channel_order) == "first":
        array = array.transpose(1, 2, 0)
    check_size(*array.shape[:2])
    return _scaled(array[:, :, :3], pixel_range)


def as_array(tensor: Any) -> Any:
    """A tensor as a NumPy array. NumPy has no bfloat16, so bytes rounded to it are recovered."""
    tensor = tensor.detach().cpu()
    if _type_name(tensor) == "bfloat16":
        levels = (tensor.float() * 255).round() / 255
        tensor = levels if levels.bfloat16().equal(tensor) else tensor.float()
    return tensor.numpy()


def find_channel_order(shape: tuple[int, ...], declared: ChannelOrder | None) -> ChannelOrder:
    """Where one image of this shape has its channels."""
    ends: dict[ChannelOrder, int] = {"first": 0, "last": -1}
    possible = [
        order
        for order, axis in ends.items()
        if len(shape) == 3 and shape[axis] in _CHANNEL_COUNTS and declared in (None, order)
    ]
    if len(possible) == 1:
        return possible[0]
    sides = " x ".join(map(str, shape)) or "()"
    if possible:
        raise InputError(
            f"an image of shape {sides} could have its channels first or last. "
            "Say which with `channel_order: first` or `channel_order: last`."
        )
    raise InputError(
        f"the shape {sides} is not that of an image"
        + (f" with `channel_order: {declared}`" if declared else "")
        + ". Give H x W, H x W x C or C x H x W, with 1, 3 or 4 channels."
    )


def pixel_kind(image: Any) -> str:
    """The kind of number in a PIL image, array or tensor: `uint8`, `integer`, `half` or `float`."""
    if isinstance(image, Image.Image):
        by_mode = {"I": "integer", "F": "float"}.get(image.mode[0])
        return by_mode or ("integer" if deep_file(image) else "uint8")
    name = _type_name(image)
    if "float" in name:
        return "half" if name.endswith("16") else "float"
    return "uint8" if name == "uint8" else "integer"


def usual_range(image: Any) -> PixelRange:
    """The values of black and white in an image, where the case declares no `pixel_range`."""
    kind = pixel_kind(image)
    if isinstance(image, Image.Image):
        return 0, {"uint8": 255, "integer": 65535}.get(kind, 1)
    whites = {"uint16": 65535, "bool": 1}
    return 0, 1 if kind in ("half", "float") else whites.get(_type_name(image), 255)


def _type_name(array: Any) -> str:
    return str(getattr(array.dtype, "name", array.dtype)).removeprefix("torch.")


def check_size(height: int, width: int) -> None:
    """Refuses an image that is empty, or too large to decode safely."""
    if height * width > SizeLimit.PIXELS.most:
        raise InputError(_TOO_LARGE)
    if height * width == 0:
        raise InputError("the image has no pixels. Remove it.")


def to_float(picture: Picture) -> NDArray[np.float32]:
    return picture.astype(np.float32) / np.float32(255) if picture.dtype == np.uint8 else picture


def to_bytes(picture: Picture) -> NDArray[np.uint8]:
    if picture.dtype == np.uint8:
        return picture
    return np.asarray(np.rint(np.clip(picture, 0, 1) * 255), dtype=np.uint8)


def to_pil(picture: Picture) -> Image.Image:
    pixels = to_bytes(picture)
    return Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)


def fingerprint(picture: Picture) -> bytes:
    """16 bytes that are the same for the same pixels, grey whether in one channel or three."""
    if picture.shape[2] == 1:
        picture = picture.repeat(3, axis=2)
    digest = hashlib.sha256(struct.pack("<II", *picture.shape[:2]))
    digest.update(np.ascontiguousarray(picture).data)
    return digest.digest()[:16]


def _scaled(array: NDArray[Any], declared: PixelRange | None) -> Picture:
    """Maps black and white to the ends of a picture's range, and refuses values beyond them."""
    if array.dtype == np.uint8:
        if declared is None or tuple(declared) == (0, 255):
            return array
        _require_reach(declared, 255)
    if array.dtype.kind not in "buif":
        raise InputError(f"its pixels are of type {array.dtype}, not numbers.")
    lowest, highest = float(array.min()), float(array.max())
    if not np.isfinite([lowest, highest]).all():
        raise InputError("it holds a pixel that is NaN or infinite. Mend or remove the image.")
    black, white = declared or usual_range(array)
    slack = _OVERSHOOT * (white - black) if array.dtype.kind == "f" else 0
    if lowest < black - slack or highest > white + slack:
        found = f"its pixels run from {lowest:.4g} to {highest:.5g}, outside {black:g}..{white:g}."
        if declared is None and lowest < 0:
            raise InputError(
                f"{found} It looks normalised already. Give the plain image, without `Normalize`: "
                "the model's `input` applies mean and std. For pixels on another scale, "
                "declare it, as in `pixel_range: [-1, 1]`."
            )
        raise InputError(f"{found} Declare their scale, as in `pixel_range: [0, 255]`.")
    unit = np.clip((array.astype(np.float64) - black) / (white - black), 0, 1)
    levels = np.rint(unit * 255)
    # An 8-bit image that was only stored in a wider type must equal its 8-bit original.
    rounding = 0.15 if array.dtype == np.float16 else 1e-3
    if np.abs(unit * 255 - levels).max() <= rounding:
        return np.asarray(levels, dtype=np.uint8)
    return np.asarray(unit, dtype=np.float32)
