"""Label images, in which each pixel holds the number of its class."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safety_case.data.images.pictures import opened
from safety_case.data.scenes.label_files import files_in, matched, stem
from safety_case.errors import InputError
from safety_case.phrases import counted

Mask = NDArray[Any]
"""Height x width, of whole numbers."""


def find_masks(folder: Path, images: Sequence[str]) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is no folder of masks. Paths are relative to the case file.")
    files = files_in(folder, ".png")
    keys = matched(images, files, folder)
    if lacking := [image for image, key in zip(images, keys, strict=True) if key is None]:
        others = f" Nor have {counted(len(lacking) - 1, 'other image')}." * (len(lacking) > 1)
        raise InputError(
            f"`{lacking[0]}` has no mask: there is no {folder / stem(lacking[0])}.png.{others} "
            "Add it, or remove the image."
        )
    return [files[str(key)] for key in keys]


def read_mask(path: Path, size: Sequence[int] | None = None) -> Mask:
    """A palette is not applied: its indices are the values."""
    with opened(path) as image:
        if size is not None and (image.height, image.width) != tuple(size):
            raise InputError(
                f"the mask is {image.height} x {image.width}, and its image {size[0]} x {size[1]}. "
                "Masks are never resized, so give each at the size of its image."
            )
        values = np.asarray(image)
        if values.ndim == 3:
            colours = values[:, :, : 1 if image.mode in ("LA", "PA") else 3]
            if (colours != colours[:, :, :1]).any():
                raise InputError(
                    "the mask is in colour. Save it with one number for each pixel, as a grey or "
                    "palette PNG. Of Cityscapes, use the `labelTrainIds` files."
                )
            values = values[:, :, 0]
    return values.astype(np.uint8) if values.dtype == np.bool_ else values


def read_region(path: Path) -> NDArray[np.bool_]:
    """True where the image is not black."""
    with opened(path) as image:
        region = np.asarray(image.convert("RGB")).any(axis=2)
        if not region.any():
            raise InputError("the region is all black, so no alarm would count anywhere.")
    return np.asarray(region)
