"""Knows a segmenter's or a detector's parts again by what they make of a few fixed images."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from safety_case.guard.identity import made_up_picture
from safety_case.guard.intake import Intake
from safety_case.guard.records import Identity
from safety_case.guard.rounding import JUMPING, outputs_differ, scores_differ
from safety_case.guard.scenes.deployed import SceneGuard

_MADE_UP = [1, 6, 11]


def made_up_scenes(channels: int, size: tuple[int, int]) -> NDArray[np.uint8]:
    """Images x height x width x channels."""
    return np.stack([made_up_picture(number, size, channels) for number in _MADE_UP])


def scene_identity(guard: SceneGuard, size: tuple[int, int], real: NDArray[Any] | None) -> Identity:
    """`real` is a picture. A detector may well find nothing in the made-up ones."""
    pictures = [
        *made_up_scenes(guard.intake.spec.channels, size),
        *([] if real is None else [real]),
    ]
    plain, supervisor = Intake(guard.intake.spec, channels_last=True), guard.supervisors[0]
    with guard.as_assessed():
        sketches = [
            guard.scorer(pixels, own, graph=supervisor.shares_graph).sketch(supervisor)
            for pixels, _, own in plain.scenes(pictures)
        ]
    outputs, scores = (torch.stack(x).double().cpu().numpy() for x in zip(*sketches, strict=True))
    return Identity(size, np.zeros((0, 0)), outputs, {supervisor.name: scores.ravel()}, real)


def other_part(guard: SceneGuard, recorded: Identity, share: float) -> str | None:
    found, one = scene_identity(guard, recorded.picture_size, recorded.real), guard.supervisors[0]
    if outputs_differ(found.outputs, recorded.outputs, share).any():
        names = {"network": True, "`decode`": guard.scorer.decode is not None}
        return " or ".join(name for name, given in names.items() if given)
    old = recorded.scores[one.name]
    differ = scores_differ(found.scores[one.name], old, old, share)
    return f"supervisor `{one.name}`" if differ.mean() > JUMPING * one.runs_network else None
