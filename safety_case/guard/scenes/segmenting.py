"""A segmenter's pass over one image. Supervisors see its pixels as a batch of samples."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from safety_case.case.sections.models import Input, Model
from safety_case.data.images.preprocessing import filled
from safety_case.errors import MeasurementError
from safety_case.guard.base import is_exporting
from safety_case.guard.scenes.alarms import Alarms
from safety_case.guard.scorer import FittedSupervisor
from safety_case.models.backends.protocol import Backend
from safety_case.models.backends.scenes.class_maps import resized
from safety_case.supervisors.protocol import Batch

_VALUES_AT_ONCE = 1 << 18
"""So that a supervisor's copies in double precision stay in the processor's cache."""
_SKETCHED = 1009


@dataclass(frozen=True)
class Frame:
    """An image's own size, and how much of the network's input it fills."""

    size: tuple[int, int]
    spec: Input

    @property
    def padded(self) -> tuple[int, int]:
        """The network's input, in the image's pixels."""
        if self.spec.pad is None or self.spec.size is None:
            return self.size
        sides = zip(self.size, self.spec.size, filled(self.size, self.spec), strict=True)
        height, width = (round(own * whole / part) for own, whole, part in sides)
        return height, width

    def enlarged(self, maps: Tensor) -> Tensor:
        maps = resized(maps, self.padded)
        return maps if self.spec.pad is None else maps[:, :, : self.size[0], : self.size[1]]


@dataclass(frozen=True)
class _PixelRows:
    """The network as a supervisor may run it: with a row of logits for each pixel."""

    backend: Backend
    frame: Frame

    def __call__(self, images: Tensor) -> Tensor:
        return _rows(self.frame.enlarged(self.backend(images)))

    def run(self, images: Tensor) -> tuple[Tensor, None]:
        return self(images), None

    def private_copy(self) -> Self:
        return replace(self, backend=self.backend.private_copy())

    def condition(self) -> object:
        return self.backend.condition()


class Segmented:
    def __init__(self, batch: Batch, frame: Frame, model: Model, region: Tensor | None) -> None:
        """`batch` is the shared pass, whose logits and features are maps."""
        self._batch, self._frame, self._region = batch, frame, region
        self._patch = model.alarm.patch
        with torch.set_grad_enabled(batch.logits.requires_grad):
            self._logits = frame.enlarged(batch.logits)
        self.sound = batch.logits.isfinite().all()

    @cached_property
    def mask(self) -> Tensor:
        # Several times faster than `argmax` across maps.
        return self._logits[0].detach().max(dim=0).indices

    @property
    def found(self) -> tuple[Any, int]:
        if not self.sound:
            raise MeasurementError("the network's logits are not finite.")
        return self.mask.cpu().numpy(), self._logits.shape[1]

    def scored(self, supervisor: FittedSupervisor) -> Alarms:
        return self.laid_out(self.values(supervisor))

    def laid_out(self, values: Tensor) -> Alarms:
        return Alarms(values, self._patch, self._region)

    def values(self, supervisor: FittedSupervisor) -> Tensor:
        """Height x width, in float32. A sweep adds an axis of settings."""
        batch, logits, features = self._batch, self._logits, None
        if supervisor.runs_network:
            network = _PixelRows(batch.network, self._frame)  # type: ignore[arg-type]
            with torch.set_grad_enabled(logits.requires_grad):
                whole = Batch(_rows(logits), None, batch.inputs, network, batch.std)
            # A private copy of the network was made for the size of the last image.
            supervisor.move(logits.device)
            return torch.unflatten(supervisor.score(whole, {}).float(), 0, logits.shape[2:])
        if "features" in supervisor.needs and (features := batch.features) is not None:
            # Enlarging hundreds of feature maps would take gigabytes, so the scores are enlarged.
            logits = resized(batch.logits, features.shape[2:])  # type: ignore[arg-type]
        rows, more = _rows(logits.detach()), None if features is None else _rows(features.detach())
        if is_exporting():
            scores = supervisor.score(Batch(rows, more), {}).float()
        else:
            step = _VALUES_AT_ONCE // (rows.shape[1] if more is None else more.shape[1]) + 1
            parts = (slice(start, start + step) for start in range(0, len(rows), step))
            batches = (Batch(rows[at], None if more is None else more[at]) for at in parts)
            scores = torch.cat([supervisor.score(one, {}).float() for one in batches])
        maps = scores.reshape(logits.shape[2], logits.shape[3], -1)
        if features is not None:
            maps = self._frame.enlarged(maps.permute(2, 0, 1)[None])[0].permute(1, 2, 0)
        return maps if scores.ndim == 2 else maps[:, :, 0]

    def at(self, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor | None]:
        """The logits and the nearest features of some pixels."""
        logits, features = self._logits[0][:, rows, columns].T, self._batch.features
        if features is not None:
            sides = zip((rows, columns), features.shape[2:], self._frame.padded, strict=True)
            down, across = ((2 * at + 1) * cells // (2 * whole) for at, cells, whole in sides)
            features = features[0][:, down, across].T
        return logits, features

    def sketch(self, supervisor: FittedSupervisor) -> tuple[Tensor, Tensor]:
        """Some logits and some scores, by which the same parts are known again."""
        both = self._logits.detach().flatten(), self.values(supervisor).flatten()
        logits, scores = (
            one[torch.arange(_SKETCHED) * (len(one) - 1) // _SKETCHED] for one in both
        )
        return logits, scores


def _rows(maps: Tensor) -> Tensor:
    return maps[0].flatten(1).T
