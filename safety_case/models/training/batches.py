"""Shuffled, augmented and normalised batches of the training images."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from safety_case.case.sections.models import Input, Training
from safety_case.models.normalisation import Normalisation

Labelled = Iterator[tuple[Tensor, Tensor]]


@dataclass(frozen=True, eq=False)
class TrainingData:
    pixels: NDArray[Any]
    """N x C x H x W, uint8 or float32 on the 0..1 scale. May be a file larger than memory."""
    labels: NDArray[np.int64]
    held_out: NDArray[np.bool_]
    """The images that choose `best` and are never learnt from."""
    digest: str


class Batches:
    def __init__(
        self, data: TrainingData, spec: Input, recipe: Training, device: torch.device
    ) -> None:
        self._data = data
        self._recipe = recipe
        self._device = device
        self._normalised = Normalisation(spec, device)

    def shuffled(self, generator: torch.Generator) -> Labelled:
        rows = np.flatnonzero(~self._data.held_out)
        rows = rows[torch.randperm(len(rows), generator=generator).numpy()]
        # BatchNorm cannot learn from a batch of one, so a lone last image waits for another epoch.
        for start in range(0, len(rows) - 1, self._recipe.batch_size):
            images, labels = self._read(np.sort(rows[start : start + self._recipe.batch_size]))
            images = augmented(
                images, padding=self._recipe.crop_padding, flip=self._recipe.flip, draws=generator
            )
            yield self._normalised(images), labels

    def in_order(self, mask: NDArray[np.bool_]) -> Labelled:
        rows = np.flatnonzero(mask)
        for start in range(0, len(rows), self._recipe.batch_size):
            images, labels = self._read(rows[start : start + self._recipe.batch_size])
            yield self._normalised(images), labels

    def _read(self, rows: NDArray[np.intp]) -> tuple[Tensor, Tensor]:
        images, labels = (
            _sent(torch.from_numpy(np.array(values[rows])), self._device)
            for values in (self._data.pixels, self._data.labels)
        )
        return images / 255 if images.dtype == torch.uint8 else images, labels


def _sent(values: Tensor, device: torch.device) -> Tensor:
    # Only CUDA keeps the source alive until a copy that nobody waits for is done.
    return values.to(device, non_blocking=device.type == "cuda")


def augmented(images: Tensor, *, padding: int, flip: bool, draws: torch.Generator) -> Tensor:
    """Shift each image by up to `padding` pixels over black, and mirror half of them."""
    count, _, height, width = images.shape
    # Drawn on the CPU, so that a seed gives the same images on every device.
    top, left = torch.randint(2 * padding + 1, (2, count, 1), generator=draws)
    rows, columns = top + torch.arange(height), left + torch.arange(width)
    if flip:
        columns = columns.where(torch.rand(count, 1, generator=draws) < 0.5, columns.flip(1))
    image, rows, columns = (
        _sent(index, images.device) for index in (torch.arange(count), rows, columns)
    )
    padded = functional.pad(images, (padding,) * 4)
    cropped = padded[image[:, None, None], :, rows[:, :, None], columns[:, None, :]]
    return cropped.permute(0, 3, 1, 2).contiguous()
