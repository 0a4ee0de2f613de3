"""From prepared pixels to the numbers that a network takes."""

import torch
from torch import Tensor

from safety_case.case import Input


def unit_scale(pixels: Tensor) -> Tensor:
    """From bytes, or floats that need no scaling, to float32 from 0 to 1."""
    scaled = pixels.float()
    # By a tensor, since CUDA multiplies by the inverse of a plain number, which rounds otherwise.
    return scaled.div_(scaled.new_full((), 255)) if pixels.dtype == torch.uint8 else scaled


class Normalisation:
    """The last steps before a network: the order of the channels, the scale, mean and deviation."""

    def __init__(self, spec: Input, device: torch.device) -> None:
        self._scale, self._reversed, self._device = spec.scale, spec.order == "bgr", device
        self._channels = max(len(spec.mean), len(spec.std))
        with torch.inference_mode(False):
            self._mean, self._std = (
                torch.tensor(values, dtype=torch.float32).view(1, -1, 1, 1).to(device)
                for values in (spec.mean, spec.std)
            )
            self.unit_std = self._std / spec.scale
            """What divides a step on the scale from 0 to 1."""

    def __call__(self, pixels: Tensor) -> Tensor:
        """`pixels` are N x C x H x W."""
        # One copy, which is then changed in place: that of a frame takes 25 MB.
        own = unit_scale(pixels.to(self._device, copy=pixels.dtype != torch.uint8))
        own = own.flip(1) if self._reversed else own
        if own.shape[1] < self._channels:
            own = own.repeat(1, self._channels, 1, 1)
        return (own if self._scale == 1 else own.mul_(self._scale)).sub_(self._mean).div_(self._std)
