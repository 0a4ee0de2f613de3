"""Brings the images that a guard is given to the form that was assessed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor

from safety_case.case.sections.models import Input
from safety_case.data.images.preprocessing import prepare
from safety_case.errors import InputError

Picture = Tensor | NDArray[Any] | Image
Images = Picture | Sequence[Picture]
Transform = Callable[[Image], Tensor]

# Rounding may take a pixel this far outside 0..1; normalising takes it much farther.
_OVERSHOOT = 0.01
_CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class Intake:
    spec: Input
    transform: Transform | None = None
    shape: tuple[int, ...] | None = None
    """Channels, height and width of the images that were assessed."""

    def __call__(self, images: Images, device: torch.device) -> tuple[Tensor, Tensor]:
        """Pixels on the 0..1 scale, and which images are finite. The others are made black."""
        if isinstance(images, Tensor | np.ndarray):
            parts = [self._from_array(images)]
        else:
            listed = images if isinstance(images, Sequence) else [images]
            parts = [self._from_picture(picture) for picture in listed]
        if not parts or not all(len(pixels) for pixels, _ in parts):
            raise InputError("the guard was given no images")
        for pixels, _ in parts:
            self._check_shape(tuple(pixels.shape[1:]), tuple(parts[0][0].shape[1:]))
        scaled = [_unit_scale(pixels.to(device)) for pixels, _ in parts]
        return torch.cat(scaled).contiguous(), torch.cat([ok.to(device) for _, ok in parts])

    def _from_picture(self, picture: object) -> tuple[Tensor, Tensor]:
        if isinstance(picture, Tensor | np.ndarray):
            return self._from_array(picture)
        if not isinstance(picture, Image):
            raise InputError(
                f"the guard takes tensors, arrays or PIL images, not {type(picture).__name__}"
            )
        pixels = torch.tensor(prepare(picture, self.spec, self.transform))[None]
        return pixels, torch.ones(1, dtype=torch.bool)

    def _from_array(self, array: Tensor | NDArray[Any]) -> tuple[Tensor, Tensor]:
        batch = _channels_first(_as_tensor(array))
        finite = batch.isfinite().flatten(1).all(dim=1)
        if batch.is_floating_point():
            batch = torch.where(finite[:, None, None, None], batch.float(), 0)
            _require_unit_scale(batch)
        spec = self.spec
        as_assessed = batch.shape[1] == spec.channels and spec.size in (None, batch.shape[2:])
        if len(batch) == 0 or (as_assessed and spec.resize is None and self.transform is None):
            return batch, finite
        prepared = [prepare(_as_stored(image), spec, self.transform) for image in batch.cpu()]
        return torch.stack([_unit_scale(torch.tensor(image)) for image in prepared]), finite

    def _check_shape(self, found: tuple[int, ...], first: tuple[int, ...]) -> None:
        if found != (expected := self.shape or first):
            raise InputError(
                f"the guard needs images of {' x '.join(map(str, expected))} and was given "
                f"{' x '.join(map(str, found))}. Resize them, or assess the model with `input.size`"
            )


def _as_tensor(array: Tensor | NDArray[Any]) -> Tensor:
    if isinstance(array, Tensor):
        if array.dtype == torch.uint8 or array.is_floating_point():
            return array.detach()
    elif array.dtype == np.uint8 or array.dtype.kind == "f":
        return torch.from_numpy(array.astype(np.uint8 if array.dtype == np.uint8 else np.float32))
    raise InputError(f"the guard takes uint8 pixels or floats from 0 to 1, not {array.dtype}")


def _channels_first(images: Tensor) -> Tensor:
    batch = images[None, None] if images.ndim == 2 else images[None] if images.ndim == 3 else images
    if batch.ndim == 4 and batch.shape[1] in _CHANNELS[:2]:
        return batch
    if batch.ndim == 4 and batch.shape[3] in _CHANNELS:
        return batch.permute(0, 3, 1, 2)
    if images.ndim == 4 and batch.shape[1] in _CHANNELS:
        return batch
    raise InputError(
        f"the guard cannot read images of shape {tuple(images.shape)}. Give N x C x H x W or "
        "N x H x W x C, with the channel axis even where there is one channel"
    )


def _require_unit_scale(batch: Tensor) -> None:
    if batch.numel() == 0:
        return
    low, high = torch.stack(batch.aminmax()).tolist()
    if low < -_OVERSHOOT or high > 1 + _OVERSHOOT:
        cause = "already normalised" if low < -_OVERSHOOT else "normalised, or on the 0..255 scale"
        raise InputError(
            f"the pixels run from {low:.3g} to {high:.3g}, so they look {cause}. The guard "
            "normalises by itself: give it uint8 pixels or floats from 0 to 1"
        )


def _as_stored(image: Tensor) -> NDArray[Any]:
    """Channels last, and bytes again where the floats came from bytes: those resize differently."""
    if image.is_floating_point():
        image = image.clamp(0, 1)
        levels = (image * 255).round()
        if (image * 255 - levels).abs().max() < 1e-3:
            image = levels.to(torch.uint8)
    return image.permute(1, 2, 0).contiguous().numpy()


def _unit_scale(pixels: Tensor) -> Tensor:
    return pixels.float() / 255 if pixels.dtype == torch.uint8 else pixels.float()
