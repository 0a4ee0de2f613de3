"""A few logits on made-up images, which tell two networks apart where their weights cannot.

The weights' digest misses a changed activation, stride or padding, and a bundle holds no images.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from safety_case.case.sections.models import Input
from safety_case.models.devices import holds_values

_IMAGES = 2
_LOGITS = 16
# Of the largest logit. Another device or TF32 moves them by far less, another network by far more.
_TOLERANCE = 0.01


def made_up_images(spec: Input, shape: Sequence[int], device: torch.device) -> Tensor:
    """Normalised. Bundles depend on these pixels, so they come from no random generator."""
    index = torch.arange(_IMAGES * math.prod(shape), dtype=torch.int64) % 65521
    pixels = ((index * index * 31 + index * 7919) % 65521 % 256).view(_IMAGES, *shape).float() / 255
    mean, std = (torch.tensor(values).float().view(1, -1, 1, 1) for values in (spec.mean, spec.std))
    return ((pixels - mean) / std).to(device)


def witness(
    network: Callable[[Tensor], Tensor], spec: Input, shape: Sequence[int], device: torch.device
) -> tuple[float, ...]:
    """Empty where the logits are not finite."""
    with torch.no_grad():
        logits = network(made_up_images(spec, shape, device))[:, :_LOGITS]
    if not holds_values(logits) or not logits.isfinite().all():
        return ()
    return tuple(logits.flatten().tolist())


def same_network(recorded: Sequence[float], found: Sequence[float]) -> bool:
    if len(found) != len(recorded):
        return False
    allowed = _TOLERANCE * max(map(abs, recorded), default=0.0)
    return all(abs(one - other) <= allowed for one, other in zip(recorded, found, strict=True))
