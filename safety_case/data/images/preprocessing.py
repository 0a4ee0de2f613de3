"""Prepares one picture for a network: converts, resizes, crops or pads, and transforms it.

Normalisation by mean and std is left to the network's side, so that one cached array serves every
network of the same size.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from safety_case.case import Input
from safety_case.data.images.pictures import Picture, check_size, to_float, to_pil
from safety_case.data.images.resampling import resized_for_crop
from safety_case.errors import InputError, blaming

Transform = Callable[[Image.Image], Any]

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_DEEP_MODES: tuple[Callable[[NDArray[np.float32]], NDArray[Any]], ...] = (
    np.ascontiguousarray,
    lambda grey: np.rint(grey * 65535).astype(np.uint16),
)
"""From grey of 0 to 1, the arrays for Pillow's modes `F` and `I;16`. It has no deep colour."""
_SAME_RESULT = 0.01
"""How far a transform's own rounding may move its result, as a share of that result's range."""


def prepare(picture: Picture, spec: Input, transform: Transform | None = None) -> NDArray[Any]:
    """One image as a network takes it, C x H x W: uint8, or float32 that needs no more scaling."""
    return finish(fit(picture, spec), spec, transform)


def finish(
    picture: Picture, spec: Input, transform: Transform | None, *, may_round: bool = False
) -> NDArray[Any]:
    """The second half of `prepare`: applies any transform, and puts the channels first.

    A transform gets all the bits of a picture. One that cannot take them is refused, unless the
    picture `may_round`.
    """
    if transform is None:
        return np.ascontiguousarray(picture.transpose(2, 0, 1))
    image = None
    if picture.dtype != np.uint8 and not spec.round_pixels:
        image = _at_full_depth(picture, transform, spec.transform)
        if image is None and not may_round:
            raise InputError(
                f"it has more than 8 bits a channel, and the transform `{spec.transform}` would "
                "get only 8. For all bits, say what it does with `pixel_range`, `mean` and `std`. "
                "With `channels: 1` it may also stay, if it reads PIL's mode `F`, from 0 to 1, as "
                "it reads `L`. If the network was trained on 8 bits, add `round_pixels: true` to "
                "the model's `input`."
            )
    return _transformed(image or to_pil(picture), transform, spec.transform)


def fit(picture: Picture, spec: Input) -> Picture:
    """The first half of `prepare`: converts, resizes and crops exactly as torchvision does."""
    if spec.channels == 1 and picture.shape[2] == 3:
        eight_bit = picture.dtype == np.uint8
        grey = np.asarray(to_pil(picture).convert("L")) if eight_bit else picture @ _LUMA
        picture = grey[:, :, None]
    if spec.pad is not None and spec.size:
        picture = _padded(_resized(picture, filled(picture.shape[:2], spec), spec), spec)
    elif isinstance(spec.resize, int):
        height, width = picture.shape[:2]
        shorter = min(height, width)
        sides = spec.resize * height // shorter, spec.resize * width // shorter
        picture = _resized(picture, sides, spec)
    elif target := spec.resize or spec.size:
        picture = _resized(picture, target, spec)
    if spec.size and picture.shape[:2] != spec.size:
        picture = _cropped(picture, spec.size)
    return picture if picture.shape[2] == spec.channels else picture.repeat(3, axis=2)


def filled(size: tuple[int, ...], spec: Input) -> tuple[int, int]:
    """The height and width that an image of this size takes up in what the network is given."""
    height, width = spec.size or size
    if spec.pad is None:
        return height, width
    if spec.pad_at == "centre":
        # Each place rounds as the library that made it common: ultralytics here, and YOLOX below.
        ratio = min(height / size[0], width / size[1])
        return max(round(size[0] * ratio), 1), max(round(size[1] * ratio), 1)
    if height * size[1] <= width * size[0]:
        return height, max(size[1] * height // size[0], 1)
    return max(size[0] * width // size[1], 1), width


def margins(part: tuple[int, ...], spec: Input) -> tuple[int, int]:
    """The padding above and to the left of an image that has `filled` this part of the input."""
    if spec.pad_at == "end" or spec.size is None:
        return 0, 0
    return (spec.size[0] - part[0]) // 2, (spec.size[1] - part[1]) // 2


def describe_steps(spec: Input) -> str:
    """The steps of `prepare` in words, for the report."""
    steps = ["converted to " + ("grey" if spec.channels == 1 else "RGB")]
    method = f"with Pillow's {spec.interpolation} filter"
    if spec.pad is not None and spec.size:
        steps.append(f"fitted into {spec.size[0]} x {spec.size[1]} {method}")
        sides = "all round" if spec.pad_at == "centre" else "right and below"
        steps.append(f"padded {sides} with {spec.pad}")
    elif isinstance(spec.resize, int):
        steps.append(f"shorter side resized to {spec.resize} {method}")
    elif target := spec.resize or spec.size:
        steps.append(f"resized to {target[0]} x {target[1]} {method}")
    else:
        steps.append("not resized")
    if spec.resize and spec.size:
        steps.append(f"centre cropped to {spec.size[0]} x {spec.size[1]}")
    if spec.round_pixels:
        steps.append("rounded to 8 bits a channel")
    steps.append(f"transformed by {spec.transform}" if spec.transform else "scaled to 0..1")
    return ", ".join(steps)


def _resized(picture: Picture, size: tuple[int, int], spec: Input) -> Picture:
    if picture.shape[:2] == size:
        return picture
    check_size(*size)
    method = Image.Resampling[spec.interpolation.upper()]
    if picture.dtype == np.uint8:
        return resized_for_crop(picture, size, spec.size or size, method)
    planes = [
        np.asarray(Image.fromarray(np.ascontiguousarray(plane)).resize(size[::-1], method))
        for plane in picture.transpose(2, 0, 1)
    ]
    return np.asarray(np.stack(planes, axis=2).clip(0, 1), dtype=np.float32)


def _padded(picture: Picture, spec: Input) -> Picture:
    value = (spec.pad or 0) / (1 if picture.dtype == np.uint8 else 255)
    whole = np.full((*(spec.size or ()), picture.shape[2]), value, picture.dtype)
    top, left = margins(picture.shape[:2], spec)
    whole[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return whole


def _cropped(picture: Picture, size: tuple[int, int]) -> Picture:
    height, width = picture.shape[:2]
    if height < size[0] or width < size[1]:
        raise InputError(
            f"it is {height} x {width} after `resize`, too small for a crop of "
            f"{size[0]} x {size[1]}. Raise `resize` in the model's `input`."
        )
    top, left = round((height - size[0]) / 2), round((width - size[1]) / 2)
    return picture[top : top + size[0], left : left + size[1]]


def _at_full_depth(picture: Picture, transform: Transform, name: str | None) -> Image.Image | None:
    """The picture in a mode that keeps its bits, and that the transform is shown to understand.

    A transform may misread such a mode without any error, as `convert("RGB")` does. So a ramp from
    black to white must give it the same result in that mode as in 8 bits.
    """
    if picture.shape[2] != 1:
        return None
    ramp = np.linspace(0, 255, picture.size).astype(np.uint8).reshape(picture.shape)
    for as_mode in _DEEP_MODES:
        with suppress(InputError):
            due = _transformed(to_pil(ramp), transform, name)
            found = _transformed(Image.fromarray(as_mode(to_float(ramp)[:, :, 0])), transform, name)
            if found.shape == due.shape and np.abs(found - due).mean() < _SAME_RESULT * np.ptp(due):
                return Image.fromarray(as_mode(picture[:, :, 0]))
    return None


def _transformed(image: Image.Image, transform: Transform, name: str | None) -> NDArray[Any]:
    called = f"the transform `{name}`" if name else "the transform"
    with blaming(InputError, f"{called} raised"):
        result = transform(image)
        array = np.asarray(result.detach().cpu() if hasattr(result, "detach") else result)
    if array.dtype.kind != "f" or array.ndim != 3 or array.shape[0] > max(4, array.shape[2]):
        raise InputError(
            f"{called} returned a {type(result).__name__} of shape {array.shape} and type "
            f"{array.dtype}. It must return a C x H x W float tensor, as `ToTensor` does."
        )
    if not np.isfinite(array).all():
        raise InputError(f"{called} returned a value that is NaN or infinite.")
    return np.ascontiguousarray(array, dtype=np.float32)
