"""Recognises a segmenter's output, and refuses one that supervisors would misread."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from safety_case.case.sections.models import OutputKind
from safety_case.errors import MeasurementError
from safety_case.models.backends.module import inspection

_TRIED_PIXELS = 4096


def is_class_map(tensor: Tensor) -> bool:
    return tensor.ndim == 4 and tensor.is_floating_point()


def has_channels_last(given: Tensor, images: Tensor) -> bool:
    """Whichever two axes have the image's proportions are its height and width."""
    _, first, second, third = given.shape
    aspect = images.shape[2] / images.shape[3]
    return abs(math.log(first / second / aspect)) < abs(math.log(second / third / aspect))


def require_classes(given: Tensor, kind: OutputKind, slack: float = 1e-3) -> None:
    """`given` has its channels first."""
    if given.shape[1] < 2:
        raise MeasurementError(
            f"The network's output has the shape {list(given.shape)}, where a segmenter gives a "
            "map for each of at least two classes. For a single logit z, return [0, z]."
        )
    rows = given[0].flatten(1).T
    rows = rows[:: max(len(rows) // _TRIED_PIXELS, 1)]
    inspection.require_kind(rows, kind, {}, slack)
    if kind == "logits" and given.min() >= 0 and given.max() <= 1:
        raise MeasurementError(
            "All the network's outputs lie between 0 and 1, as a sigmoid's do, and supervisors "
            "would misread them. Give the network without its final sigmoid."
        )


def require_steady(run: Callable[[], list[Tensor]]) -> None:
    first, second = run(), run()
    if len(first) != len(second) or not all(map(inspection.close, first, second)):
        raise MeasurementError(inspection.UNSTEADY)


def resized(maps: Tensor, size: tuple[int, int]) -> Tensor:
    return torch.nn.functional.interpolate(maps, size, mode="bilinear", align_corners=False)
