"""From the scores of pixels to alarms: squares in which every score reaches the threshold."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from safety_case.metrics.histograms import Scores
from safety_case.tasks.scenes import UNSEEN
from safety_case.tasks.segmentation.view import stretched


class Alarms:
    """For one image, and for every threshold at once."""

    def __init__(self, scores: Tensor, patch: int, region: Tensor | None) -> None:
        self.pixel_scores, self._patch = scores, patch
        self._region = None
        if region is not None:
            height, width = scores.shape
            self._region = stretched(region.cpu(), height, width, torch.arange).to(scores.device)

    @cached_property
    def square_levels(self) -> Tensor:
        lowest = _filtered(self.pixel_scores, self._patch, self._patch // 2, torch.minimum)
        return lowest if self._region is None else torch.where(self._region, lowest, UNSEEN)

    @cached_property
    def cover_levels(self) -> Tensor:
        return _filtered(self.square_levels, self._patch, (self._patch - 1) // 2, torch.maximum)

    @property
    def scores(self) -> Scores:
        return self.pixel_scores.cpu().numpy()

    @cached_property
    def squares(self) -> Scores:
        return self.square_levels.cpu().numpy()

    @cached_property
    def cover(self) -> Scores:
        return self.cover_levels.cpu().numpy()


def _filtered(values: Tensor, side: int, before: int, pick: Callable[..., Tensor]) -> Tensor:
    """Over a square that starts `before` each pixel, with the edges repeated.

    Each step doubles the reach, so a wide square costs little more than a narrow one.
    """
    padding = [before, side - 1 - before] * 2
    values, reach = torch.nn.functional.pad(values[None, None], padding, "replicate")[0, 0], 1
    while step := min(reach, side - reach):
        values = pick(values[step:], values[:-step])
        values = pick(values[:, step:], values[:, :-step])
        reach += step
    return values
