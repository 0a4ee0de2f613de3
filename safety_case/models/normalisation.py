"""The last steps before a network: the order of the channels, the scale, mean and deviation."""

import torch
from torch import Tensor

from safety_case.case.sections.models import Input


class Normalisation:
    def __init__(self, spec: Input, device: torch.device) -> None:
        self._scale, self._reversed = spec.scale, spec.order == "bgr"
        with torch.inference_mode(False):
            self._mean, self._std = (
                torch.tensor(values, dtype=torch.float32).view(1, -1, 1, 1).to(device)
                for values in (spec.mean, spec.std)
            )
            self.unit_std = self._std / spec.scale
            """What divides a step on the 0..1 scale."""

    def __call__(self, pixels: Tensor) -> Tensor:
        """`pixels` are N x C x H x W, and run from 0 to 1."""
        pixels = pixels.flip(1) if self._reversed else pixels
        return ((pixels if self._scale == 1 else pixels * self._scale) - self._mean) / self._std
