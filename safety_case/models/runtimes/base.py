"""What every runtime offers, and what those for model files share: the form of their input."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from safety_case.case import Input, Model
from safety_case.errors import MeasurementError
from safety_case.models import rounding
from safety_case.models.devices import instruction_sets, with_float64
from safety_case.models.identity import ModelFile
from safety_case.models.returned import each_tensor, named_outputs
from safety_case.supervisors import Head


class Raw(NamedTuple):
    """What one pass through a network gave."""

    returned: Any
    """Exactly what the network returned: a tensor, or any nest of them."""
    features: Tensor | None = None
    """The input of the layer that was tapped, if one was."""


Read = Callable[[Raw], tuple[Tensor, Tensor | None]]
"""Finds the logits and the features in a pass."""


@dataclass(frozen=True)
class Interior:
    """What a trial pass showed of a network that gives logits."""

    outputs: dict[str, Tensor]
    """The tensors that it returned, by name."""
    inputs: dict[str, Tensor]
    """The input of each layer that can be tapped."""
    heads: dict[str, Head]
    """The weights of each linear layer, in the order in which they ran."""
    features_at: str | None
    """The layer whose input is the features, where the case or the kind of file settles that."""


def unheard(images: int) -> None:
    """Ignores a pass. It is no lambda, since that would keep a guard from being pickled."""


class Runtime(ABC):
    """Turns batches of normalised images into raw outputs, and knows which weights it runs."""

    description: str | None = None
    """What runs the model, with its options. None for a factory's module."""
    is_coarse = False
    """Whether it computes in fewer bits than float32 has."""
    is_quantised = False
    channels_last = False
    """Whether it is a faster copy, which holds its activations with the channels last."""
    features_advice = ""
    """How the case can name the features, as the end of a sentence."""
    no_gradients: str | None = None
    """Why no gradient passes through it, if none does."""
    computes_on: torch.device
    """Where the network itself runs."""

    def __init__(self, weights_digest: str | None, *, tf32: bool) -> None:
        self.weights_digest, self.tf32 = weights_digest, tf32
        self.external: Mapping[str, str] = {}
        """The SHA-256 of each file that goes with the model's own, by its path from there."""
        self.on_pass: Callable[[int], None] = unheard
        """Hears the size of every batch that goes through, forwards or backwards."""
        self.rounding = rounding.TF32 if tf32 else rounding.SAME_DEVICE
        """How far two passes over one image may differ, as a share of the largest output."""

    @property
    def device(self) -> torch.device:
        """Where its inputs are prepared and its outputs scored, which takes float64."""
        return with_float64(self.computes_on)

    @abstractmethod
    def run(self, images: Tensor) -> Raw:
        """One pass over a batch of N x C x H x W."""

    @abstractmethod
    def look_inside(self, probe: Tensor, axes: int) -> Interior:
        """A trial pass that looks for logits with so many axes, and for the layers before them."""

    @abstractmethod
    def tap(self, layer: str | None) -> None:
        """From now on, give the input of this layer of the `Interior` as the features."""

    @abstractmethod
    def move(self, device: torch.device) -> None: ...

    @abstractmethod
    def private_copy(self) -> Self:
        """A copy that a user's supervisor may do anything to."""

    def require_input(self, probe: Tensor) -> None:  # noqa: B027
        """Raise `MeasurementError` if it cannot take such images."""

    def passing(self) -> AbstractContextManager[None]:
        """Held while the gate sends many batches through it."""
        return nullcontext()

    def code(self) -> set[type]:
        """The classes whose source decides its outputs."""
        return set()

    def condition(self) -> object:
        """A value that compares unequal once its mode or its weights have been changed."""
        return None

    def current_digest(self) -> str | None:
        """The digest of its weights and buffers as they are now. Far slower than `condition`."""
        return self.weights_digest

    def counted(self, images: Tensor) -> Tensor:
        """Reports a forward pass of the images now, and each backward pass when it comes."""
        on_pass, count = self.on_pass, images.shape[0]
        on_pass(count)
        if images.requires_grad and torch.is_grad_enabled():
            # On a view, or the hooks of several passes would pile up on the caller's tensor.
            images = images.view_as(images)
            images.register_hook(lambda _: on_pass(count))  # type: ignore[no-untyped-call]
        return images


_FEWEST_LEVELS = 16
_FEATURES = "features"
_HALF_STEPS = 5
"""So many steps of its type are rounding for a file in 16 bits."""


@dataclass(frozen=True)
class InputForm:
    """A file's batch size, the place of its channels, and its type of number."""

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


class FileRuntime(Runtime):
    """Feeds a file in its own form, in as many pieces as it needs."""

    form: InputForm

    def __init__(self, file: ModelFile, spec: Model, *, tf32: bool) -> None:
        super().__init__(file.identity, tf32=tf32)
        self.external, self._path, self._spec = file.external, file.path, spec
        self._gives_features = False

    @abstractmethod
    def run_fed(self, fed: Tensor) -> Raw:
        """One pass over a batch that has the file's form."""

    def run(self, images: Tensor) -> Raw:
        images, size = self.counted(images), self.form.batch
        batches = [images] if size is None else torch.split(images, size)
        parts = [self.trimmed(self.run_fed(self.form.fed(one)), one.shape[0]) for one in batches]
        return parts[0] if len(parts) == 1 else each_tensor(lambda *x: torch.cat(x), *parts)

    def trimmed(self, raw: Raw, images: int) -> Raw:
        """Without the copies that filled a short batch, and without features that nobody tapped."""
        raw, filled = raw if self._gives_features else Raw(raw.returned), self.form.shape[0]
        if filled in (None, 1):
            return raw
        short: Raw = each_tensor(lambda one: one[:images] if len(one) == filled else one, raw)
        return short

    def tap(self, layer: str | None) -> None:
        self._gives_features = layer is not None

    def require_input(self, probe: Tensor) -> None:
        self.form.require(self._spec.input, probe)

    def _interior(self, probe: Tensor, head: Head | None) -> Interior:
        """A file shows only one layer: the last linear one, or the tensor that the case names."""
        self.tap(_FEATURES)
        returned, features = self.run(probe)
        inputs = {} if features is None else {_FEATURES: features}
        heads = {_FEATURES: head} if head and inputs else {}
        return Interior(named_outputs(returned), inputs, heads, _FEATURES)

    def _note_arithmetic(self, description: str, dtype: torch.dtype, *, quantised: bool) -> None:
        """Sets what follows from the numbers that the file computes with."""
        has_halves = dtype in (torch.float16, torch.bfloat16)
        if has_halves:
            self.rounding = _HALF_STEPS * torch.finfo(dtype).eps
        self.is_coarse, self.is_quantised = has_halves or quantised, quantised
        # Integer kernels saturate on some processors and not on others.
        self.description = f"{description}, on {instruction_sets()}" if quantised else description
