"""The input that a model file takes: its batch size, the place of its channels, its type."""

from dataclasses import dataclass

import torch
from torch import Tensor

from safety_case.case.sections.models import Input
from safety_case.errors import MeasurementError

_FEWEST_LEVELS = 16


@dataclass(frozen=True)
class InputForm:
    shape: tuple[int | None, ...] = (None,) * 4
    """As the file has it, with None for an axis of any length."""
    dtype: torch.dtype = torch.float32
    most: int | None = None
    """The most images in a batch, where the file takes fewer too."""

    @property
    def batch(self) -> int | None:
        return self.shape[0] or self.most

    def size(self, channels: int) -> tuple[int, int] | None:
        """Height and width, where they are fixed."""
        height, width = self.shape[1:3] if self._is_last(channels) else self.shape[2:]
        return (height, width) if height and width else None

    def fed(self, images: Tensor) -> Tensor:
        """Normalised N x C x H x W images in this form. A short batch is filled with copies."""
        if self.shape[0] and (lacking := self.shape[0] - images.shape[0]):
            images = torch.cat([images, images[-1:].expand(lacking, -1, -1, -1)])
        if self._is_last(images.shape[1]):
            images = images.permute(0, 2, 3, 1)
        if not self.dtype.is_floating_point:
            limits = torch.iinfo(self.dtype)
            images = images.round().clamp(limits.min, limits.max)
        return images.to(self.dtype).contiguous()

    def require(self, spec: Input, images: Tensor) -> None:
        """Refuses a preprocessing that does not lead to this form."""
        given = self.fed(images[:1]).shape[1:]
        if any(due not in (None, found) for due, found in zip(self.shape[1:], given, strict=True)):
            takes = " x ".join(str(length or "any") for length in self.shape[1:])
            raise MeasurementError(
                f"The file takes images of {takes}, and the case gives it "
                f"{' x '.join(map(str, given))}. Set `size` and `channels` under the model's "
                "`input`."
            )
        if self.dtype.is_floating_point or spec.transform is not None:
            return
        ends = (torch.tensor([[0.0], [spec.scale]]) - torch.tensor(spec.mean)) / torch.tensor(
            spec.std
        )
        low, high, limits = float(ends.min()), float(ends.max()), torch.iinfo(self.dtype)
        if high - low < _FEWEST_LEVELS or low < limits.min - 1 or high > limits.max + 1:
            raise MeasurementError(
                f"The file takes whole numbers from {limits.min} to {limits.max}, and the model's "
                f"`input` gives it pixels from {low:.4g} to {high:.4g}. For plain pixels, give "
                f"`scale: 255` and `mean: {-max(limits.min, -128)}`, without `std`."
            )

    def _is_last(self, channels: int) -> bool:
        first, last = self.shape[1], self.shape[3]
        return first != channels and last in (1, 3) and first not in (1, 3)
