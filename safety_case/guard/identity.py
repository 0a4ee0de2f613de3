"""Knows a candidate's transform, network and supervisors again by what they make of fixed images.

The weights' digest misses a changed activation, stride or padding, and says nothing of other code.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from safety_case.guard.deployed import Guard
from safety_case.guard.intake import Intake
from safety_case.guard.records import Identity
from safety_case.guard.rounding import Values, outputs_differ, scores_differ

_IMAGES = 16
_BATCH = 4
_PIXELS_KEPT = 1009


def made_up_pixels(intake: Intake, size: tuple[int, int]) -> Tensor:
    """Noise, patches and ramps, dark to bright. Bundles depend on them, so they never change."""
    number, y, x, channel = np.ogrid[:_IMAGES, : size[0], : size[1], : intake.spec.channels]
    across = np.maximum(1, max(size) >> number % 4 * 2)
    noise = _scrambled(number * 7919 + y // across * 1543 + x // across * 389 + channel * 10007)
    ramp = (y * (number % 3) * 255 // size[0] + x * (channel + 1) * 85 // size[1]) % 256
    fine = _scrambled(number * 31 + y * 3571 + x * 59 + channel * 6007)
    pictures = np.choose(
        number // 4, [noise, (noise + fine) // 2, (noise + ramp) // 5, fine | ramp]
    )
    plain = Intake(intake.spec, intake.transform, channels_last=True)
    return plain(pictures.astype(np.uint8), torch.device("cpu"))[0]


def identity_of(guard: Guard, size: tuple[int, int]) -> Identity:
    pixels = made_up_pixels(guard.intake, size)
    outputs, scores = [], []
    for part in pixels.split(_BATCH):  # type: ignore[no-untyped-call]
        batch, found = guard.scores(part)
        features = batch.logits[:, :0] if batch.features is None else batch.features
        outputs.append(torch.cat([batch.logits, features], dim=1))
        scores.append(found)
    rows = pixels.flatten(1)
    kept = rows[:, :: math.ceil(rows.shape[1] / _PIXELS_KEPT) | 1]
    by_name = {name: _joined([part[name] for part in scores]) for name in scores[0]}
    return Identity(size, _joined([kept]), _joined(outputs), by_name)


def differences(
    guard: Guard, recorded: Identity, inliers: Mapping[str, Values], share: float
) -> Iterator[str]:
    """The parts that differ, causes first. `inliers` gives the scale of each supervisor."""
    found = identity_of(guard, recorded.picture_size)
    if guard.intake.transform and outputs_differ(found.pixels, recorded.pixels, share).any():
        yield "transform"
    if outputs_differ(found.outputs, recorded.outputs, share).any():
        yield "network"
    for one in (one for one in guard.supervisors if not one.is_ours):
        name = one.name
        differ = scores_differ(found.scores[name], recorded.scores[name], inliers[name], share)
        # A step by the sign of a gradient turns rounding into a jump on a few images.
        if differ.mean() > (0.25 if one.runs_network else 0):
            yield f"supervisor `{name}`"


def noise_pixels(shape: Sequence[int]) -> Tensor:
    """Two prepared images. A bundle of format 1 holds their first 16 logits."""
    return torch.from_numpy(_scrambled(np.arange(2 * math.prod(shape)))).view(2, *shape).byte()


def has_format_1_logits(guard: Guard, shape: Sequence[int], recorded: Sequence[float]) -> bool:
    found = _joined([guard.scores(noise_pixels(shape))[0].logits[:, :16]]).reshape(1, -1)
    return not outputs_differ(found, np.array([recorded]), 0.01).any()


def _scrambled(index: NDArray[np.int64]) -> NDArray[np.int64]:
    index = index.astype(np.int64) % 65521
    return (index * index * 31 + index * 7919) % 65521 % 256


def _joined(parts: Sequence[Tensor]) -> NDArray[np.float64]:
    return torch.cat(list(parts)).detach().double().cpu().numpy()
