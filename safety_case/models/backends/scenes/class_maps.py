"""Recognises a segmenter's output, and refuses one that supervisors would misread."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from safety_case.case.sections.models import OutputKind
from safety_case.errors import MeasurementError
from safety_case.models.backends.module import inspection
from safety_case.models.backends.output_kinds import kind_of_outputs

_TRIED_PIXELS = 4096
_STRIDES = (1, 2, 4, 8, 16, 32)


def is_class_map(tensor: Tensor) -> bool:
    return tensor.ndim == 4 and tensor.is_floating_point()


def has_channels_last(given: Tensor, images: Tensor) -> bool:
    """Whichever two axes fit the image better are its height and width."""
    return _misfit(given.shape[1:3], images.shape[2:]) < _misfit(given.shape[2:], images.shape[2:])


def _misfit(sides: torch.Size, image: torch.Size) -> tuple[bool, float]:
    """Proportions alone mislead: 19 x 34 has more nearly those of 540 x 960 than 34 x 60 has."""
    (down, across), (height, width) = sides, image
    strided = any(abs(down - height / x) <= 1 and abs(across - width / x) <= 1 for x in _STRIDES)
    return not strided, abs(math.log(down * width / (across * height)))


def require_classes(given: Tensor, kind: OutputKind, slack: float = 1e-3) -> None:
    """`given` has its channels first."""
    if given.shape[1] < 2:
        raise MeasurementError(
            f"The network's output has the shape {list(given.shape)}, where a segmenter gives a "
            "map for each of at least two classes. For a single logit z, return [0, z]."
        )
    rows = given[0].flatten(1).T
    rows = rows[:: max(len(rows) // _TRIED_PIXELS, 1)]
    # A softmax that was enlarged afterwards is still one wherever no two classes meet.
    off = torch.minimum((rows.abs().sum(dim=1) - 1).abs(), rows.logsumexp(dim=1).abs())
    if kind_of_outputs(calm := rows[off <= off.median()], slack) != "logits":
        rows = calm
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
